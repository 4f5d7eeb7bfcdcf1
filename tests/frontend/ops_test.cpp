#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <set>

#include "polywell/call.h"
#include "reference/compare.h"
#include "tests/frontend/evaluation.h"
#include "tests/frontend/pytorch_cases.h"

namespace polywell::test {
namespace {

using frontend::GraphFile;
using testing::HasSubstr;

TEST(Ops, GiveWhatPyTorchGivesAlsoAfterPrintingAndParsing) {
  const std::string operands = operands_text();
  const HostTensors arguments = examples_of(GraphFile::parse(operands));
  const std::vector<PyTorchCase> cases = pytorch_cases();
  ASSERT_GT(cases.size(), 300);
  for (const PyTorchCase& entry : cases) {
    SCOPED_TRACE(entry.expression);
    HostTensors got, again;
    const std::string error = error_of([&] {
      const frontend::TracedGraph traced =
          GraphFile::parse(operands + entry.statements("o")).trace();
      ir::verify(traced.graph);
      got = results_of(traced.graph, arguments);
      again = results_of(GraphFile::parse(traced.text).trace().graph, arguments);
    });
    EXPECT_EQ(error.empty(), !entry.results.empty()) << error;
    if (!error.empty()) {
      EXPECT_THAT(error, testing::ContainsRegex("^graph.pw:[0-9]+: [a-z_0-9]+: "));
      continue;
    }
    ASSERT_EQ(got.size(), entry.results.size());
    for (size_t k = 0; k < got.size(); ++k) {
      // Narrow floats are rounded from f32 once, here as in PyTorch, and so must be equal.
      const reference::Tolerance tolerance =
          got[k].dtype == f32 ? reference::Tolerance{.relative = 2e-6, .absolute = 1e-6}
                              : reference::Tolerance{};
      EXPECT_EQ(compare(got[k].view(), entry.results[k].view(), tolerance).problem, "");
      EXPECT_EQ(again.at(k).bytes, got[k].bytes);
    }
  }
}

TEST(Ops, AllHaveACaseOrATestOfTheirOwn) {
  const std::set<std::string> tested_apart = {
      "rand",        "randn",    "rand_like",         "randn_like",  "randint", "update",
      "allow_alias", "external", "with_memory_order", "multinomial", "grad"};
  std::string expressions;
  for (const PyTorchCase& entry : pytorch_cases()) expressions += " " + entry.expression;
  for (const OpDescription& op : list_ops()) {
    if (tested_apart.contains(op.name)) continue;
    EXPECT_NE(expressions.find(" " + op.name + "("), std::string::npos) << op.name;
  }
}

TEST(Ops, ASaturatingCastStopsAtTheLargestFiniteValue) {
  const std::pair<const char*, double> cases[] = {
      {"f8e4m3", 448}, {"f8e5m2", 57344}, {"f16", 65504}};
  for (const auto& [dtype, largest] : cases) {
    const std::vector<double> values =
        results_of(std::string("output y\ny = cast(tensor([1e5, -inf, 1.5, nan]), ") + dtype +
                   ", saturate=true)")[0]
            .values();
    EXPECT_THAT(values, testing::ElementsAre(largest, -largest, 1.5, testing::IsNan())) << dtype;
  }
}

struct Distribution {
  const char* expression;
  double mean, deviation, least, most;
};

TEST(RandomOps, HaveTheirDistributions) {
  const double uniform = std::sqrt(1.0 / 12);
  const Distribution cases[] = {
      {"rand([N])", 0.5, uniform, 0, 1 - 0x1p-24},
      {"rand(N, dtype=f64)", 0.5, uniform, 0, 1 - 0x1p-53},
      {"rand_like(ones(N, dtype=bf16))", 0.5 - 0x1p-9, uniform, 0, 1 - 0x1p-8},
      {"randn([N])", 0, 1, -7, 7},
      {"randn_like(ones(N), dtype=f64)", 0, 1, -9, 9},
      {"randint(-3, 4, [N])", 0, 2, -3, 3},
      {"randint(2, [N], dtype=u8)", 0.5, 0.5, 0, 1},
      {"randint(0, 2 ** 40, [N])", 0x1p39, 0x1p40 * uniform, 0, 0x1p40 - 1},
      {"randint(3 * 2 ** 61, [N])", 0x3p60, 0x3p61 * uniform, 0, 0x3p61},
      {"randint(-3 * 2 ** 61, 3 * 2 ** 61, [N])", 0, 0x3p62 * uniform, -0x3p61, 0x3p61},
      {"randint(2 ** 62, 2 ** 62 + 7, [N]) - 2 ** 62", 3, 2, 0, 6},
      {"dropout(ones(N), 0.2)", 1, 0.5, 0, 1.25},
      {"native_dropout(ones(N), 0.2)[1]", 0.8, 0.4, 0, 1},
      {"rand([N]) - rand([N])", 0, std::sqrt(2) * uniform, -1, 1},
      {"multinomial(tensor([1.0, 0, 3, 0]), N, replacement=true)", 1.5, std::sqrt(0.75), 0, 2},
      {"multinomial(expand(tensor([0.0, 1, 3]), [N, 3]), 1)", 1.75, std::sqrt(0.1875), 1, 2},
      {"multinomial(expand(tensor([0.0, 1, 3]), [N, 3]), 2)[:, 1]", 1.25, std::sqrt(0.1875), 1, 2},
      {"x * randn([N])", 0, 1, -49, 49},  // An example and the graph draw apart.
  };
  constexpr int kCount = 40000;
  for (const Distribution& want : cases) {
    SCOPED_TRACE(want.expression);
    const std::vector<double> values =
        results_of(std::string("size N = 40000\ninput x: f32[N]\noutput y\ny = ") +
                   want.expression)[0]
            .values();
    const double mean = std::accumulate(values.begin(), values.end(), 0.0) / kCount;
    double squares = 0;
    for (const double value : values) squares += (value - mean) * (value - mean);
    EXPECT_NEAR(mean, want.mean, 4 * want.deviation / std::sqrt(kCount));
    EXPECT_NEAR(std::sqrt(squares / kCount), want.deviation, 0.03 * want.deviation);
    EXPECT_GE(std::ranges::min(values), want.least);
    EXPECT_LE(std::ranges::max(values), want.most);
  }
}

std::vector<double> values_of(const std::string& inputs, const std::string& expression) {
  return results_of(inputs + "\noutput y\ny = " + expression)[0].values();
}

TEST(RandomOps, TakeTheDrawsThatTheyAreTold) {
  const std::string two = "a = rand([9])\nb = rand([9])";
  EXPECT_EQ(values_of("", "rand([9], first_draw=1)"), values_of(two, "b"));
  EXPECT_EQ(values_of("a = rand([9], first_draw=0)", "rand([9])"), values_of(two, "b"));
  EXPECT_NE(values_of(two, "a"), values_of(two, "b"));
}

TEST(RandomOps, GiveTheSameIntegersForARunTimeBound) {
  for (const std::string high : {"7", "2 ** 24", "2 ** 24 + 1", "2 ** 59 + 3", "2 ** 62 + 5"}) {
    EXPECT_EQ(values_of("input n: int = " + high, "randint(0, n, [64]) % 1000"),
              values_of("", "randint(0, " + high + ", [64]) % 1000"))
        << high;
  }
  for (const char* mistake : {"randint(n, n, [2])", "randint(0, n, [2], u8)"}) {
    EXPECT_THAT(error_of([&] { values_of("input n: int = 300", mistake); }), HasSubstr("randint"));
  }
}

TEST(Ops, KeepLargeIntegersWhole) {
  const std::pair<const char*, std::vector<double>> cases[] = {
      {"clamp(x, max=n)", {-5, 0, 100}},
      {"clamp(x, -1000, 1000)", {-5, 0, 100}},
      {"clamp_min(x, -n)", {-5, 0, 100}},
      {"clamp_min(cast(x + 5, u8), -1)", {0, 5, 105}},
      {"hardtanh(x, -n, n)", {-5, 0, 100}},
      {"minimum(x, n)", {-5, 0, 100}},
      {"maximum(x, n)", {127, 127, 127}},
      {"roll(x, 2 ** 62 + 1, 0)", {0, 100, -5}},
      {"roll(x, -2 ** 62 - 1)", {100, -5, 0}},
      {"arange(2 ** 62, 2 ** 62 + 5, 2) - 2 ** 62", {0, 2, 4}},
      {"arange(2 ** 62, -2 ** 62 - 1, -2 ** 62)", {0x1p62, 0, -0x1p62}},
  };
  for (const auto& [expression, want] : cases) {
    EXPECT_EQ(values_of("input n: int = 1000\nx = tensor([-5, 0, 100], i8)", expression), want)
        << expression;
  }
}

TEST(Ops, ReportABadIndexAsItWasGiven) {
  const std::pair<const char*, const char*> cases[] = {
      {"x[:, j]", "index: index 5 is outside its axis, of size 3"},
      {"x[labels % 2, labels - 4]", "index: index -4 is outside its axis, of size 3"},
      {"x[count]", "select: index 3 is outside its axis, of size 2"},
      {"narrow(e, 0, -count, 4)", "narrow: index -3 is outside its axis, of size 6"},
      {"one_hot(j, 9)", "one_hot: index -2 is outside its axis, of size 9"},
      {"index_put(w, [i], 0)", "index_put: index -7 is outside its axis, of size 3"},
      {"scatter_add(e, 0, j, f)", "scatter_add: index -2 is outside its axis, of size 9"},
      {"multinomial(v, 1)", "multinomial: index -1 is outside its axis, of size 2"},
      {"multinomial(w * 0, 2, true)", "multinomial: index -1 is outside its axis, of size 3"},
  };
  const std::string operands = operands_text() + "output y\ny = ";
  const std::string place = "graph.pw:" + std::to_string(std::ranges::count(operands, '\n') + 1);
  for (const auto& [expression, message] : cases) {
    EXPECT_EQ(error_of([&] { results_of(operands + expression); }), place + ": " + message);
  }
}

TEST(Ops, ThatWriteAreOneScatterOnTheirInput) {
  for (const char* write :
       {"index_put(x, [None, labels], 1)", "index_copy(x, 1, labels[0], x[:, 1:])",
        "index_add(x, 2, labels[0], x, alpha=2)", "index_fill(x, 0, j, 0)",
        "scatter(x, 1, labels[None], x)", "scatter_add(x, 1, labels[None], x)",
        "scatter_reduce(x, 1, labels[None], x, 'amax')", "slice_scatter(x, x[1:], 0, 0, 1)",
        "select_scatter(x, x[0], 0, 1)", "select_scatter(x, x[0], 0, count)"}) {
    const ir::Graph graph =
        GraphFile::parse(std::string("input x: bf16[2, 3, 2]\ninput labels: i64[2, 2]\n"
                                     "input j: i32[6]\ninput count: int\nupdate x = ") +
                         write)
            .trace()
            .graph;
    const ir::Node& result = graph[graph.updates[0].node];
    ASSERT_NE(result.as<ir::Scatter>(), nullptr) << write;
    EXPECT_EQ(result.operands[0], graph.arguments[0].node) << write;
  }
}

TEST(Ops, TracedOnceServeOtherSizes) {
  const auto file = [](int length, const std::string& expression) {
    return GraphFile::parse(
        "size C = 3\nsize T = " + std::to_string(length) +
        "\ninput x: f32[2, C, T]\ninput w: f32[C, 1, 4]\noutput y\ny = " + expression);
  };
  for (const char* expression :
       {"conv1d(x, w, padding=3, groups=C)", "max_pool1d(x, 3, 2, 1, ceil_mode=true)",
        "avg_pool1d(x, 11, 2, 5, count_include_pad=false)", "adaptive_avg_pool1d(x, 3)",
        "interpolate(x, scale_factor=1.5, mode='linear')", "interpolate(x, 17)",
        "searchsorted(sort(x)[0], x)", "cummax(x, 2)[1]", "x[:, [0, -1], [-1, 5]]"}) {
    const GraphFile other = file(59, expression);
    const HostTensors arguments = examples_of(other);
    EXPECT_EQ(results_of(file(47, expression).trace().graph, arguments)[0].values(),
              results_of(other.trace().graph, arguments)[0].values())
        << expression;
  }
}

TEST(Ops, NameTheirMistakes) {
  const std::pair<const char*, const char*> cases[] = {
      {"softmx(x, 1)", "unknown op 'softmx'; did you mean 'softmax'?"},
      {"fft(x)", "PyTorch has 'fft', but Polywell does not"},
      {"softmax(x)", "softmax: 'dim' is missing from the call of softmax(input, dim, dtype=None)"},
      {"relu(x, 1)", "2 arguments are too many for relu(input)"},
      {"sum(x, dims=1)", "there is no parameter 'dims'"},
      {"sum(x, 1, dim=1)", "'dim' is given twice"},
      {"sum(x, 1.5)", "expected an integer for 'dim', got the float 1.5"},
      {"sum(3)", "expected a tensor for 'input', got 3"},
      {"zeros([count])", "got a run-time scalar"},
      {"gelu(x, approximate='fast')", "one of 'none', 'tanh' for 'approximate', got 'fast'"},
      {"x + w", "[2, 3, 2] and [3] do not broadcast"},
      {"gather(x, 0, x)", "i64 or i32 for 'index', got a tensor f32[2, 3, 2]"},
      {"update(x + 1, x)", "only a tensor input can be updated"},
      {"update(w, x)", "[2, 3, 2] does not broadcast to [3]"},
      {"update(w, 1), update(w, 2)", "'w' is already updated"},
      {"batch_norm(x, w + 1, w, training=true)", "only a tensor input can be updated"},
      {"foreach_add([w, v], [w])", "the lists have 2 and 1 items"},
      {"randint(3, 3, [2])", "low, 3, is not below high, 3"},
      {"randint(2 ** 62, 2 ** 62, [2])", "is not below high"},
      {"randint(2 ** 62, [2], dtype=i32)", "does not fit i32"},
      {"randint(rate, [2])", "expected an integer"},
      {"rand([2], first_draw=32768)", "draws are numbered from 0 to 32767, not 32768"},
      {"arange(2 ** 62, 0)", "the step does not lead"},
      {"clamp(cast(x, u8), 0, -1)", "a number that fits u8 for 'max', got -1"},
      {"clamp_min(cast(x, u8), 256)", "a number that fits u8 for 'min', got 256"},
      {"hardtanh(cast(x, i8), 200, 300)", "a number that fits i8 for 'min_val', got 200"},
      {"cast(x, i32) ** 2 ** 32", "a number that fits i32 for 'exponent'"},
      {"where(x > 0, cast(x, i8), 300)", "a number that fits i8 for 'other'"},
      {"masked_fill(cast(x, i64), x > 0, -inf)", "a number that fits i64 for 'value'"},
      {"threshold(cast(x, u8), 1, 300)", "a number that fits u8 for 'value'"},
      {"pad(cast(x, u8), [1, 1], value=300)", "a number that fits u8 for 'value'"},
      {"full([2], 1000 * size(x, 0), i8)", "a number that fits i8 for 'fill_value'"},
      {"full_like(x, 300, u8)", "a number that fits u8 for 'fill_value'"},
      {"tensor([1, 300], u8)", "a number that fits u8 for 'data'"},
      {"randint(250, 257, [2], u8)", "the range from 250 to 257 does not fit u8"},
      {"randint(0, 100000, [2], f16)", "does not fit f16"},
      {"cast(x, i8, saturate=true)", "only a cast to a float can saturate, not one to i8"},
      {"leaky_relu(x, None)", "expected a number for 'negative_slope', got None"},
      {"x[x > 0]", "has a shape that depends on data; use where()"},
      {"x[w]", "i64 or i32 for 'indices', got a tensor f32[3]"},
      {"x[labels, j]", "[2, 2] and [6] do not broadcast"},
      {"x[..., 0, ...]", "only one '...'"},
      {"narrow(x, 1, labels, 1)", "an integer, or a 0-dim tensor of one for 'start'"},
      {"narrow(x, 1, count, 4)", "a length of 4 does not fit axis 1, of size 3"},
      {"one_hot(labels)", "'num_classes' must be given"},
      {"searchsorted(x, w)", "the sequences [2, 3, 2] and the values [3] differ"},
      {"embedding_bag(j, x[0])", "one axis with 'offsets', or two without"},
      {"index_put(x, [x > 0], w)", "differ between the places of a mask"},
      {"index_put(x, [p], 1)", "the mask [4] does not match the input [2, 3, 2]"},
      {"index_put(w, [labels], labels)", "a tensor of f32, as the input is for 'values'"},
      {"index_add(x, 1, labels[0], g)", "the shape [2, 2, 2] for 'source'"},
      {"index_fill(cast(x, u8), 0, j, 300)", "a number that fits u8 for 'value'"},
      {"scatter(w, 0, j, v)", "the index [6] is larger than the source [2] along axis 0"},
      {"scatter(none, 1, labels, 1)", "every index is outside the empty axis 1"},
      {"topk(x, 3)", "a number from 0 to 2 for 'k', got 3"},
      {"multinomial(w, 4)", "4 samples without replacement need as many classes, not 3"},
      {"max_pool2d(w, 2)", "3 or 4 axes for 'input'"},
      {"max_pool2d(image, 2, 0)", "'stride' must be at least 1, not 0"},
      {"avg_pool2d(image, [1, 2, 3])", "one number or 2 for 'kernel_size'"},
      {"avg_pool2d(image, 5)", "a window of 5 does not fit axis 2, of size 4"},
      {"conv1d(x, g, groups=2)", "has 3 channels, but the weight [2, 3, 2] in 2 groups takes 6"},
      {"conv1d(x, g[:, :1], groups=3)", "3 groups cannot share 2 output channels"},
      {"conv1d(x, g, stride=2, padding='same')", "'same' needs a stride of 1"},
      {"unfold(e, 0, 2, 1)", "use unfold_copy(input, dimension, size, step)"},
      {"interpolate(x)", "either 'size' or 'scale_factor'"},
      {"interpolate(x, scale_factor=0.1)", "leaves nothing of 2 elements"},
  };
  for (const auto& [expression, message] : cases) {
    const std::string text = operands_text() + "output y\ny = " + expression;
    EXPECT_THAT(error_of([&] { GraphFile::parse(text).trace(); }), HasSubstr(message));
  }
}

}  // namespace
}  // namespace polywell::test
