// Values are checked by the fuzzer, and against PyTorch by tests/python/test_gradients.py.

#include <gmock/gmock.h>

#include "polywell/error.h"
#include "tests/harness/harness.h"

namespace polywell::test {
namespace {

using testing::HasSubstr;

TEST(Grad, NamesWhatItCannotDo) {
  const std::pair<const char*, const char*> cases[] = {
      {"y = external('my.fft', [x], [[4]], [f32])[0]\nd = grad(sum(y), [x])[0]",
       "'my.fft' at test.pw:2 has no derivative"},
      {"d = grad(x * 2, [x])[0]", "needs a 'grad_output'"},
      {"d = grad(x * 2, [x], x[:2])[0]", "the output's shape [4]"},
      {"d = grad(sum(x), [x > 0])[0]", "a tensor of floats"},
      {"d = grad([x, x], [x], [x])[0]", "one for each of 2 outputs"}};
  for (const auto& [lines, cause] : cases) {
    const std::string text = std::string("input x: f32[4]\n") + lines + "\noutput d";
    EXPECT_THAT(
        [&] { Fusion::parse(text, {}, {}, "test.pw").compile({spec(f32, {4})}, Target("sm_90")); },
        testing::ThrowsMessage<Error>(HasSubstr(cause)));
  }
}

TEST(Grad, ReachesAnyValueAndStopsAtDetach) {
  const Outcome outcome = check_text(R"(input x: f32[2] = tensor([1.0, 2.0])
input unused: f32[1]
input rate: float = 3.0
c = clone(x)
y = c * x * detach(x) * rate
dx, dc, dunused, drate = grad(sum(y), [x, c, unused, rate])
ddx = grad(sum(dx), [x])[0]
output dx, dc, dunused, drate, ddx)");
  const std::map<std::string, std::vector<double>> expected = {
      {"dx", {6, 24}}, {"dc", {3, 12}}, {"dunused", {0}}, {"drate", {9}}, {"ddx", {6, 12}}};
  for (const auto& [name, values] : expected)
    EXPECT_EQ(outcome.results.at(name).values(), values) << name;
}

TEST(Grad, CostsWhatTheWrittenFormulaDoes) {
  const std::string inputs = "input x: f32[256, 1024]\ninput dy: f32[256, 1024]\noutput dx\n";
  const std::pair<const char*, const char*> cases[] = {
      {"dx = grad(softmax(x, 1), [x], dy)[0]", "dx = softmax_backward(dy, softmax(x, 1), 1)"},
      {"e = exp(x - amax(x, 1, true))\ndx = grad(e / sum(e, 1, true), [x], dy)[0]",
       "e = exp(x - amax(x, 1, true))\ns = sum(e, 1, true)\ndx = e * (dy / s - sum(dy / s * (e / "
       "s), 1, true))"},
      {"dx = grad(silu(x), [x], dy)[0]", "s = sigmoid(x)\ndx = dy * s * (1 + x * (1 - s))"},
      {"dx = grad(gelu(x), [x], dy)[0]",
       "dx = dy * addcmul(0.5 * erf(x * 0.7071) + 0.5, x, 0.3989 * exp(-0.5 * (x * x)))"},
      {"dx = grad(roll(flip(x, [0]), 4, 1), [x], dy)[0]", "dx = flip(roll(dy, -4, 1), [0])"},
      {"dx = grad(cumsum(x, 1), [x], dy)[0]", "dx = flip(cumsum(flip(dy, [1]), 1), [1])"},
      {"dx = grad(x[:, ::2] * x[:, 1::2], [x], dy[:, :512])[0]",
       "dx = flatten(stack([dy[:, :512] * x[:, 1::2], dy[:, :512] * x[:, ::2]], -1), 1)"}};
  for (const auto& [derived, written] : cases) {
    const Outcome ours = run_text(inputs + derived, {.arch = "sm_90"});
    const Outcome model = run_text(inputs + written, {.arch = "sm_90"});
    EXPECT_EQ(ours.launches.size(), model.launches.size()) << derived;
    EXPECT_EQ(ours.counters.footprint_bytes, model.counters.footprint_bytes) << derived;
    EXPECT_LE(ours.counters.warp_instructions, 1.15 * model.counters.warp_instructions) << derived;
  }
}

TEST(Grad, LeavesAProductsGradientsInTheOrderOfItsFactors) {
  for (const char* product : {"x @ w", "linear(x, w)", "einsum('km,kn->nm', x, w)"}) {
    const Explanation plan =
        explain_text(std::string("input x: f32[256, 256]\ninput w: f32[256, 256]\ninput dy: "
                                 "f32[256, 256]\noutput dx, dw\ndx, dw = grad(") +
                         product + ", [x, w], dy)",
                     {.arch = "cpu"});
    EXPECT_THAT(plan.launches, testing::IsEmpty()) << product;
  }
}

}  // namespace
}  // namespace polywell::test
