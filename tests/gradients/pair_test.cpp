#include <gmock/gmock.h>

#include <cmath>

#include "polywell/polywell.h"
#include "tests/harness/harness.h"

namespace polywell::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

Array array_of(std::vector<float> elements) {
  return {View(elements.data(), f32, {std::ssize(elements)}), test_device()};
}

/// Of the values that forward gives only for backward's sake.
int64_t saved_bytes(const FusionPair& pair, Arguments specs) {
  const std::vector<View> results =
      pair.forward.compile(specs, Target("sm_90")).output_specs(specs);
  int64_t bytes = 0;
  for (const View& saved : std::span(results).subspan(pair.outputs)) {
    bytes += saved.elements() * size_of(saved.dtype);
  }
  return bytes;
}

TEST(Pair, GivesTheResultsAndThenTheGradients) {
  const Fusion fusion(
      [](Tensor x, Tensor w, Tensor scale) { return std::tuple(argmax(x), x * x * w * scale); });
  const Array x = array_of({1, 3, 2}), w = array_of({4, 5, 6}), dy = array_of({1, 1, -1});
  const FusionPair pair = fusion.differentiate({x, w, 0.5});
  EXPECT_THAT(pair.differentiable_outputs, ElementsAre(1));

  const std::vector<Array> results = pair.forward({x, w, 0.5});
  EXPECT_THAT(results[1].to_vector<float>(), ElementsAre(2, 22.5, 12));
  const std::vector<Array> gradients =
      pair.backward(pair.backward_arguments({x, w, 0.5}, results, {dy}));
  ASSERT_EQ(gradients.size(), 2);
  EXPECT_THAT(gradients[0].to_vector<float>(), ElementsAre(4, 15, -12));
  EXPECT_THAT(gradients[1].to_vector<float>(), ElementsAre(0.5, 4.5, -2));
}

TEST(Pair, ServesOtherSizesEvenWhereBackwardSeesNoTensorOfThem) {
  const Fusion fusion([](Tensor x) { return 2 * narrow(x, 0, 0, 2); });
  const FusionPair pair = fusion.differentiate({spec(f32, {3})});
  EXPECT_THAT(pair.saved_arguments, IsEmpty());
  const Array dy = array_of({1, 2});
  for (const size_t length : {5, 7}) {
    const Array x = array_of(std::vector<float>(length));
    std::vector<float> expected = {2, 4};
    expected.resize(length);
    EXPECT_EQ(
        pair.backward(pair.backward_arguments({x}, pair.forward({x}), {dy}))[0].to_vector<float>(),
        expected);
  }
}

TEST(Pair, RefusesSizesThatItsTraceDoesNotHoldFor) {
  int traces = 0;
  const Fusion fusion([&](Tensor x) { return ++traces, x.size(0) > 2 ? exp(x) : -x; });
  const FusionPair pair = fusion.differentiate({spec(f32, {3})});
  fusion.differentiate({spec(f32, {9})});
  EXPECT_EQ(traces, 1);
  const Array x = array_of({1, 2});
  EXPECT_THAT([&] { pair.forward({x}); },
              ThrowsMessage<Error>(HasSubstr("differentiate the fusion for these")));
  EXPECT_THAT(fusion.differentiate({x}).forward({x})[0].to_vector<float>(), ElementsAre(-1, -2));
}

TEST(Pair, SavesTheOldValueOfWhatItUpdates) {
  const Fusion fusion([](Tensor x, Tensor state) {
    update(state, state + 1);
    return x * state;
  });
  const Array x = array_of({1, 1}), state = array_of({3, 4});
  const FusionPair pair = fusion.differentiate({x, state});
  const std::vector<Array> gradients =
      pair.backward(pair.backward_arguments({x, state}, pair.forward({x, state}), {x}));
  ASSERT_EQ(gradients.size(), 1);
  EXPECT_THAT(gradients[0].to_vector<float>(), ElementsAre(3, 4));
  EXPECT_THAT(state.to_vector<float>(), ElementsAre(4, 5));
}

TEST(Pair, SavesWhatIsCostlyAndRepeatsTheRest) {
  const View rows = spec(bf16, {512, 256}), matrix = spec(bf16, {256, 256}),
             row = spec(bf16, {256});
  const auto bytes = [](Function function, Arguments specs) {
    return saved_bytes(Fusion(std::move(function)).differentiate(specs), specs);
  };
  EXPECT_EQ(bytes([](Tensor x, Tensor b) { return gelu(x + b) * x; }, {rows, row}), 0);
  EXPECT_EQ(bytes([](Tensor x, Tensor w) { return layer_norm(x, {256}, w); }, {rows, row}),
            512 * 8);
  EXPECT_EQ(bytes([](Tensor x) { return softmax(cast(x, f32), 1); }, {rows}), 512 * 8);
  EXPECT_EQ(bytes([](Tensor x, Tensor w) { return linear(gelu(linear(x, w)), w); }, {rows, matrix}),
            512 * 256 * 2);
  const View heads = spec(bf16, {2, 512, 64});
  EXPECT_EQ(
      bytes([](Tensor q, Tensor k, Tensor v) { return scaled_dot_product_attention(q, k, v); },
            {heads, heads, heads}),
      2 * 512 * 8);
  EXPECT_LT(bytes([](Tensor x, Tensor w, Tensor t) { return cross_entropy(linear(x, w), t); },
                  {rows, spec(bf16, {1024, 256}), spec(i64, {512})}),
            512 * 32);
}

TEST(Pair, AsksForOneKeyWhereBackwardDrawsAgain) {
  const Fusion fusion([](Tensor x) { return scaled_dot_product_attention(x, x, x, {}, 0.5); });
  const Array x(f32, {64, 8}, test_device());
  const FusionPair pair = fusion.differentiate({x});
  ASSERT_TRUE(pair.shares_random_key);
  EXPECT_THAT([&] { pair.forward({x}); },
              ThrowsMessage<Error>(HasSubstr("the same RunOptions::random")));
  EXPECT_FALSE(
      Fusion([](Tensor y) { return dropout(y, 0.5); }).differentiate({x}).shares_random_key);
}

TEST(Pair, NamesWhatHasNoGradient) {
  const Fusion fusion([](Tensor x, Tensor ids) { return embedding(ids, x); });
  const std::vector<Argument> specs = {spec(f32, {4, 4}), spec(i64, {3})};
  EXPECT_THAT([&] { fusion.differentiate(specs, {{1}}); },
              ThrowsMessage<Error>(HasSubstr("is of i64")));
  EXPECT_THAT([&] { fusion.differentiate(specs, {{2}}); },
              ThrowsMessage<Error>(HasSubstr("has 2 arguments")));
}

}  // namespace
}  // namespace polywell::test
