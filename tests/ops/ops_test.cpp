// Every op on each of its dtypes, compiled and run on the test device against the reference
// evaluator. Compiling is the cost, so each graph holds many ops.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "polywell/call.h"
#include "reference/compare.h"
#include "tests/frontend/evaluation.h"
#include "tests/frontend/pytorch_cases.h"
#include "tests/harness/harness.h"
#include "tests/ops/refusals.h"

namespace polywell::test {
namespace {

using frontend::GraphFile;
using reference::HostTensor;

/// A dtype, and the share of the ops that are run on it: every `stride`th.
struct Sample {
  DType dtype;
  int stride;
};

void PrintTo(const Sample& sample, std::ostream* out) { *out << name_of(sample.dtype); }

/// Expressions over the same inputs, checked in one graph.
class Batch {
 public:
  Batch(std::string inputs, Sample sample) : inputs_(std::move(inputs)), sample_(sample) {}

  /// An expression must trace unless refusals.h lists it, and then it must not. Where terms cancel,
  /// the error is measured against 1 as well as against the result.
  void add(const PyTorchCase& entry, bool cancels) {
    const std::string prefix = fmt::format("o{}", entries_.size());
    const std::string statements = entry.statements(prefix);
    const std::string error = error_of([&] { GraphFile::parse(inputs_ + statements).trace(); });
    EXPECT_EQ(!error.empty(), is_refused(entry.expression, sample_.dtype))
        << entry.expression << ": " << (error.empty() ? "it traces" : error);
    if (!error.empty()) return;
    // Each dtype starts elsewhere, so that together they leave no op out.
    if ((defined_++ + static_cast<int>(sample_.dtype)) % sample_.stride != 0) return;
    statements_ += statements;
    entries_[prefix] = {entry.expression, cancels};
  }

  int defined() const { return defined_; }

  void check() const {
    const GraphFile file = GraphFile::parse(inputs_ + statements_);
    const ir::Graph graph = file.trace().graph;
    const HostTensors want = results_of(graph, examples_of(file));
    const Outcome outcome = run_text(inputs_ + statements_);
    for (size_t k = 0; k < graph.outputs.size(); ++k) {
      const std::string& name = graph.outputs[k].name;
      const auto& [expression, cancels] = entries_.at(name.substr(0, name.find('_')));
      // Not relative to the typical value, which one huge edge value would make meaningless.
      const double relative = reference::tolerance_of(graph, graph.outputs[k].node).relative;
      const reference::Tolerance tolerance{.relative = relative,
                                           .absolute = cancels ? relative / 8 : 0};
      EXPECT_EQ(compare(outcome.results.at(name).view(), want[k].view(), tolerance).problem, "")
          << expression;
    }
  }

 private:
  std::string inputs_;
  Sample sample_;
  int defined_ = 0;
  std::string statements_;
  std::map<std::string, std::pair<std::string, bool>> entries_;
};

std::string edge_values(DType dtype) {
  if (dtype == boolean) return "[false, true]";
  if (is_floating(dtype)) {
    // In f8e4m3, -inf would be a NaN with a sign, which no op promises to keep.
    return fmt::format(
        "[0.0, -0.0, 1e-40, 1e-6, 0.3, 0.5, -0.999, 1, -1, 1.5, -2.5, 3, 7.25, -13, 25, 88, -100, "
        "448, 60000, 1e18, inf, {}, nan]",
        dtype == f8e4m3 ? "-448" : "-inf");
  }
  const int bits = 8 * size_of(dtype) - 1;
  return fmt::format("[0, 1, 2, 3, 7, 8, 31, 64, 100, -1, -2, -7, -1 << {0}, -((-1 << {0}) + 1)]",
                     bits);
}

/// x and y hold every pair of edge values.
std::string edge_inputs(DType dtype) {
  const std::string list = edge_values(dtype);
  const std::string edges = fmt::format("tensor({}, dtype={})", list, name_of(dtype));
  return fmt::format(
      "size N = {0}\ninput x: {1}[N, N] = {2}[:, None]\ninput y: {1}[N, N] = {2}\n"
      "input z: {1}[N, N] = roll({2}, 5)\n",
      std::ranges::count(list, ',') + 1, name_of(dtype), edges);
}

/// The op's call with tensors for the parameters that have no default.
std::string plain_call(const OpDescription& op) {
  std::string arguments;
  char next = 'x';
  for (const OpDescription::Parameter& parameter : op.parameters) {
    if (parameter.default_value) break;
    arguments += parameter.name == "condition" ? "x < y, " : std::string{next++, ',', ' '};
  }
  return fmt::format("{}({})", op.name, arguments);
}

class EveryOp : public testing::TestWithParam<Sample> {};

TEST_P(EveryOp, PointwiseMatchesOnEdgeValues) {
  const std::set<std::string> cancelling = {"gelu",      "gelu_backward", "silu_backward",
                                            "lerp",      "addcmul",       "tanh_backward",
                                            "logaddexp", "tanhshrink",    "logit"};
  const DType dtype = GetParam().dtype;
  Batch batch(edge_inputs(dtype), GetParam());
  const auto add = [&](const std::string& expression) {
    batch.add({.expression = expression},
              cancelling.contains(expression.substr(0, expression.find('('))));
  };
  const std::set<std::string> needs_more_than_tensors = {"clamp", "masked_fill", "cast", "bitcast"};
  for (const OpDescription& op : list_ops()) {
    if (op.category == "pointwise" && !needs_more_than_tensors.contains(op.name))
      add(plain_call(op));
  }
  for (const char* expression :
       {"div(x, y, rounding_mode='trunc')", "gelu(x, approximate='tanh')", "clamp(x, y, z)",
        "gelu_backward(x, y, approximate='tanh')", "masked_fill(x, x < y, 3)", "x ** 3", "x ** -2",
        "x // 3", "x % -5", "x / 7", "x * 0.1", "x + 1", "x >= 0.3", "x >> 2", "dropout(x, 0.3)"}) {
    add(expression);
  }
  for (const DType other : kAllDTypes) {
    add(fmt::format("cast(x, {})", name_of(other)));
    if (size_of(other) == size_of(dtype)) add(fmt::format("bitcast(x, {})", name_of(other)));
  }
  for (const char* draw : {"rand(N, N", "randn(N, N", "randint(2, [N, N]"}) {
    add(fmt::format("{}, dtype={})", draw, name_of(dtype)));
  }
  if (dtype == i64 || dtype >= bf16) {
    add(fmt::format("randint(-2 ** 40, 9, [N, N], dtype={})", name_of(dtype)));
  }
  EXPECT_GT(batch.defined(), 80);
  batch.check();
}

TEST_P(EveryOp, ReductionsMatchOnEdgeValues) {
  const DType dtype = GetParam().dtype;
  Batch batch(edge_inputs(dtype) + "pairs = stack([x, y], -1)\n", {dtype, 1});
  for (const OpDescription& op : list_ops()) {
    const bool gives_two = op.name.ends_with("_mean") || op.name == "max" || op.name == "min";
    if (op.category == "reduction" && !gives_two) {
      batch.add({.expression = op.name + "(pairs, 2)"}, /*cancels=*/op.name == "logsumexp");
    }
  }
  EXPECT_GE(batch.defined(), 9);
  batch.check();
}

/// The cases whose values are held to PyTorch's, with their float operands in the dtype.
TEST_P(EveryOp, OthersMatch) {
  std::string inputs = operands_text();
  for (size_t at = 0; (at = inputs.find(": f32[", at)) != std::string::npos; ++at) {
    inputs.replace(at + 2, 3, name_of(GetParam().dtype));
  }
  Batch batch(inputs, GetParam());
  for (const PyTorchCase& entry : pytorch_cases()) {
    const bool only_returns = entry.outputs > 0 && entry.outputs == std::ssize(entry.results);
    if (only_returns && entry.section != "# Pointwise.") batch.add(entry, /*cancels=*/true);
  }
  EXPECT_GT(batch.defined(), 80);
  batch.check();
}

/// The quick suite runs all ops on f32 and bf16, and a share on each other dtype.
std::vector<Sample> samples(bool is_long) {
  std::vector<Sample> list;
  for (const DType dtype : kAllDTypes) {
    const bool is_common = dtype == f32 || dtype == bf16;
    if (!is_long || !is_common) list.push_back({dtype, is_long || is_common ? 1 : 10});
  }
  return list;
}

INSTANTIATE_TEST_SUITE_P(, EveryOp, testing::ValuesIn(samples(false)),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Long, EveryOp, testing::ValuesIn(samples(true)),
                         testing::PrintToStringParamName());

TEST(RunningStatistics, AreUpdatedInPlace) {
  for (const PyTorchCase& entry : pytorch_cases()) {
    if (entry.outputs < std::ssize(entry.results))
      check_text(operands_text() + entry.statements("o"));
  }
}

}  // namespace
}  // namespace polywell::test
