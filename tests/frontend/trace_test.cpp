#include <gmock/gmock.h>

#include <cmath>

#include <algorithm>
#include "polywell/call.h"
#include "polywell/ops.h"
#include "tests/frontend/evaluation.h"

namespace polywell::test {
namespace {

using frontend::GraphFile;
using frontend::Parameter;
using frontend::TracedGraph;
using reference::HostTensor;
using testing::ElementsAre;
using testing::HasSubstr;
using Tensors = std::vector<Tensor>;

TracedGraph traced_at(const Function& function, const std::vector<std::vector<int64_t>>& shapes) {
  std::vector<Parameter> parameters;
  for (const auto& sizes : shapes) parameters.push_back({.sizes = sizes});
  return frontend::trace(function, parameters);
}

HostTensor counting(const std::vector<int64_t>& sizes) {
  std::vector<double> values(HostTensor::zeros(f32, sizes).count());
  for (size_t k = 0; k < values.size(); ++k) values[k] = static_cast<double>(k * 7 % 31);
  return HostTensor::of(f32, sizes, values);
}

/// Functions of [rows, 12].
std::vector<Function> row_functions() {
  return {
      [](Tensor x) { return layer_norm(x, {x.size(1)}); },
      [](Tensor x) { return var_mean(x, 0); },
      [](Tensor x) { return softmax(reshape(x, {x.size(0), 3, -1}), -1); },
      [](Tensor x) { return reshape(x, {x.size(0), 4, x.size(1) / 4}); },
      [](Tensor x) { return reshape(x, {-1, 2}); },
      [](Tensor x) { return reshape(x, {-1, 12}); },
      [](Tensor x) { return reshape(x, {x.size(1), x.size(0)}); },
      [](Tensor x) { return reshape(flatten(transpose(x, 0, 1)), x.shape()); },
      [](Tensor x) { return group_norm(unsqueeze(x, 2), 3); },
      [](Tensor x) { return cat({chunk(x, 2, 1)[1], squeeze(x) / x.size(0)}, 1); },
      [](Tensor x) { return pad(slice(x, 0, 1), {1, 1, 2, 0}); },
      [](Tensor x) { return tril(x) + unsqueeze(arange(x.size(0)), 1); },
      [](Tensor x) { return matmul(x, transpose(x, 0, 1)); },
  };
}

TEST(Trace, GivesOneGraphForEveryNumberOfRows) {
  for (const Function& function : row_functions()) {
    const TracedGraph first = traced_at(function, {{5, 12}});
    SCOPED_TRACE(first.text);
    for (const int64_t rows : {2, 3, 4, 12, 24, 10000}) {
      const TracedGraph other = traced_at(function, {{rows, 12}});
      EXPECT_EQ(ir::to_string(other.graph), ir::to_string(first.graph)) << rows;
      for (const ir::Guard& guard : other.graph.sizes.guards()) {
        EXPECT_THAT(ir::to_string(guard.value), testing::Not(HasSubstr("input0_0")))
            << guard.reason;
      }
    }
  }
}

TEST(Trace, HoldsAtOtherSizesOrRefusesThem) {
  std::vector<Function> functions = row_functions();
  functions.insert(
      functions.end(),
      {[](Tensor x) { return slice(x, 1, -9, 8, 3); }, [](Tensor x) { return chunk(x, 5, 1); },
       [](Tensor x) { return split(x, 5, 1); }, [](Tensor x) { return roll(x, {7, -3}, {1, 0}); },
       [](Tensor x) { return pad(x, {7, -2}, "reflect"); },
       [](Tensor x) { return slice(x, 0, 4) + x; },
       [](Tensor x) { return squeeze(slice(x, 0, 3)); },
       [](Tensor x) { return x.size(0) < x.size(1) ? x : -x; },
       [](Tensor x) { return x * x.size(0).value(); }});
  int held = 0;
  for (const Function& function : functions) {
    const TracedGraph first = traced_at(function, {{5, 12}});
    SCOPED_TRACE(first.text);
    for (const int64_t rows : {2, 3, 4, 5, 13}) {
      for (const int64_t width : {2, 6, 7, 12, 13, 24}) {
        const HostTensors arguments = {counting({rows, width})};
        HostTensors got;
        if (!error_of([&] { got = results_of(first.graph, arguments); }).empty()) continue;
        const HostTensors want = results_of(traced_at(function, {{rows, width}}).graph, arguments);
        ASSERT_EQ(got.size(), want.size());
        for (size_t k = 0; k < got.size(); ++k) {
          EXPECT_EQ(got[k].sizes, want[k].sizes);
          EXPECT_EQ(got[k].bytes, want[k].bytes) << rows << " by " << width;
        }
        ++held;
      }
    }
  }
  EXPECT_GT(held, 300);
}

TEST(Trace, ReshapesDivideOnlyWithinARunOfAxes) {
  const auto file = GraphFile::parse(R"(size N = 4
size G = 4
size K = 4
input x: f32[N, G * K, 1, 6]
y = reshape(x, [N, G, -1, 2, 3])
output y)");
  const ir::Graph graph = file.trace().graph;
  const auto view = std::ranges::find_if(
      graph.nodes, [](const ir::Node& node) { return node.as<ir::Reindex>() != nullptr; });
  ASSERT_NE(view, graph.nodes.end());
  EXPECT_EQ(ir::to_string(view->as<ir::Reindex>()->index), "[i0, i1 * K + i2, 0, 3 * i3 + i4]");
}

TEST(Trace, TakesFunctionsOfAnyForm) {
  const auto outputs = [](const Function& function, size_t arguments) {
    return traced_at(function, {arguments, {3}}).graph.outputs.size();
  };
  EXPECT_EQ(outputs([] { return ones({2}); }, 0), 1);
  EXPECT_EQ(outputs([](auto x, const auto& y) { return std::pair(x + y, x); }, 2), 2);
  EXPECT_EQ(outputs([](const Tensors& all) { return std::tuple(all, all[0]); }, 40), 41);
  EXPECT_EQ(outputs([](Tensor x) { update(x, 0); }, 1), 0);
  EXPECT_THAT(error_of([&] { outputs([](Tensor x) { return x; }, 2); }),
              HasSubstr("takes 1 arguments, but was given 2"));
}

TEST(Trace, DescribesItsArguments) {
  const Parameter parameters[] = {
      {.name = "x", .dtype = bf16, .sizes = {4, 1, 8}, .static_axes = {-1}},
      {.dtype = f64, .is_scalar = true}};
  const TracedGraph traced = frontend::trace(
      [](Tensor x, Tensor rate) {
        const Tensor decay = 1 - sqrt(rate) / x.size(0);
        EXPECT_TRUE(decay.is_scalar());
        EXPECT_EQ(decay.dtype(), f64);
        return x * decay;
      },
      parameters);
  EXPECT_THAT(traced.text, HasSubstr("input x: bf16[x_0, 1, 8]\ninput input1: float\n"));
  EXPECT_EQ(traced.graph[traced.graph.outputs[0].node].dtype, bf16);
}

TEST(Trace, KnowsTheLineOfEachCall) {
  int line = 0;
  const ir::Graph graph = traced_at([&](Tensor x) { return line = __LINE__, 2 * x; }, {{3}}).graph;
  const ir::Origin& origin = *graph[graph.outputs[0].node].origin;
  EXPECT_EQ(std::tie(origin.op, origin.file, origin.line), std::tuple("mul", __FILE__, line));

  const std::string error =
      error_of([&] { traced_at([&](Tensor x) { return line = __LINE__, cat({x}, 1); }, {{3}}); });
  EXPECT_THAT(error, testing::StartsWith(__FILE__ ":" + std::to_string(line) + ": cat: axis 1"));
}

TEST(Trace, RefusesValuesFromOutside) {
  Tensor leaked;
  const Function leak = [&](Tensor x) { return leaked = x; };
  const Function use = [&](Tensor x) { return x + leaked; };
  EXPECT_THAT(error_of([&] { traced_at(use, {{3}}); }), HasSubstr("never given a value"));
  traced_at(leak, {{3}});
  EXPECT_THAT(error_of([&] { traced_at(use, {{3}}); }), HasSubstr("from another trace"));
  EXPECT_THAT(error_of([&] { exp(leaked); }), HasSubstr("no function is being traced"));
}

TEST(Trace, UpdatesReturnTheirArgumentsAndReadsSeeTheOldValues) {
  const TracedGraph traced = traced_at(
      [](const Tensors& lists) {
        const Tensors doubled = update(lists, foreach ([](Tensor x) { return x * 2; }, lists));
        return std::tuple(doubled, lists[0] + doubled[0]);
      },
      {{2}, {3}});
  ASSERT_EQ(traced.results.size(), 3);
  EXPECT_TRUE(traced.results[1].is_argument && traced.results[1].position == 1);
  EXPECT_TRUE(!traced.results[2].is_argument && traced.results[2].position == 0);
  for (const ir::Graph& graph : {traced.graph, GraphFile::parse(traced.text).trace().graph}) {
    const HostTensors results = results_of(graph, {counting({2}), counting({3})});
    EXPECT_THAT(results[0].values(), ElementsAre(0, 21));
    EXPECT_THAT(results[2].values(), ElementsAre(0, 14, 28));
  }
}

TEST(Trace, PrintsAnyNamesAndStorageRequests) {
  const TracedGraph traced = traced_at(
      [](Tensor x, Tensor y) {
        named(x, "inf");
        named(y, "a \"b\"\n");
        const Tensor twice = named(x + y, "t1");
        return Tensors{twice,
                       twice,
                       x,
                       named(with_memory_order(-y * -INFINITY, {1, 0}), "2nd"),
                       allow_alias(flip(y, 0)),
                       external("a \"b\"\n", {x}, {{2}}, {f32})[0]};
      },
      {{2, 2}, {2, 2}});
  const ir::Graph parsed = GraphFile::parse(traced.text).trace().graph;
  ASSERT_EQ(parsed.outputs.size(), 6) << traced.text;
  EXPECT_EQ(traced.graph.outputs[3].name, "2nd");
  EXPECT_NE(traced.graph.outputs[0].name, traced.graph.outputs[1].name);
  EXPECT_THAT(parsed.outputs[3].order, ElementsAre(1, 0));
  EXPECT_TRUE(parsed.outputs[4].may_alias && !parsed.outputs[2].may_alias);
  EXPECT_EQ(parsed[parsed.outputs[5].node].as<ir::External>()->callee->name, "a \"b\"\n");
  for (size_t k = 0; k < 6; ++k) EXPECT_EQ(parsed.outputs[k].node, traced.graph.outputs[k].node);
}

/// The functions of ops.h whose parameters are not simply those of the table, in order.
TEST(Trace, PassesEachParameterUnderItsName) {
  const std::string text =
      traced_at(
          [](Tensor x, Tensor w) {
            const Tensor labels = named(argmax(x, 1), "labels");
            stddev(x, 1, 0, keepdim);
            div(x, 2, "floor");
            any(x);
            arange(3, f16);
            tensor({1, 2.5});
            index(x, {{}, labels});
            embedding_bag(labels, x, labels, "max", {}, true, 1);
            const Tensor batch = named(unsqueeze(x, 0), "batch");
            interpolate(batch, {}, {1.5}, "linear", true);
            conv1d(batch, batch, {}, {1}, "same");
            conv1d(batch, batch, {}, {2}, {1});
            cross_entropy(x, labels, w, "sum", 2, 0.5);
            cross_entropy_backward(sum(w), x, labels, w, "sum", 2, 0.5);
            const auto [y, mean, rstd] = native_group_norm(x, 2, w);
            group_norm_backward(named(y, "y"), x, 2, named(mean, "mean"), named(rstd, "rstd"), w);
            batch_norm_backward(y, x, named(-w, "m"), named(1 * w, "r"), w);
            named(x, "x");
            return named(w, "w");
          },
          {{3, 4}, {4}})
          .text;
  for (const char* line : {
           "std(x, dim=[1], keepdim=true, correction=0.0)",
           "div(x, 2, rounding_mode=\"floor\")",
           "any(x)",
           "arange(start=0, end=3, dtype=f16)",
           "tensor([1, 2.5])",
           "index(x, [None, labels])",
           "(labels, x, offsets=labels, mode=\"max\", include_last_offset=true, padding_idx=1)",
           "(batch, scale_factor=[1.5], mode=\"linear\", align_corners=true)",
           "conv1d(batch, batch, stride=[1], padding=\"same\"",
           "conv1d(batch, batch, stride=[2], padding=[1]",
           "(x, labels, weight=w, ignore_index=2, reduction=\"sum\", label_smoothing=0.5)",
           ", x, labels, weight=w, ignore_index=2, reduction=\"sum\", label_smoothing=0.5)",
           "native_group_norm(x, w, None, None, None, None, 2)",
           "native_group_norm_backward(y, x, mean, rstd, w, None, None, None, 2)",
           "native_batch_norm_backward(y, x, w, None, None, m, r)",
       }) {
    EXPECT_THAT(text, HasSubstr(line));
  }
}

TEST(Trace, CallsAndListsOpsByName) {
  const TracedGraph traced = traced_at(
      [](Tensor x) {
        const Value arguments[] = {x};
        const Keyword keywords[] = {{"axis", 0}, {"keepdim", true}};
        return *call("sum", arguments, keywords, {"model.py", 7}).as<Tensor>();
      },
      {{3}});
  EXPECT_THAT(results_of(traced.graph, {counting({3})})[0].values(), ElementsAre(21));
  EXPECT_EQ(traced.graph[traced.graph.outputs[0].node].origin->file, "model.py");

  const OpDescription& clamp = *std::ranges::find(list_ops(), "clamp", &OpDescription::name);
  EXPECT_EQ(clamp.signature, "clamp(input, min=None, max=None)");
  EXPECT_THAT(clamp.aliases, ElementsAre("clip"));
  EXPECT_EQ(clamp.parameters[1].default_value, "None");
}

}  // namespace
}  // namespace polywell::test
