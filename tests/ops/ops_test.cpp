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

namespace polywell::test {
namespace {

using frontend::GraphFile;
using reference::HostTensor;

/// Expressions over the same inputs, checked in one graph.
class Batch {
 public:
  explicit Batch(std::string inputs) : inputs_(std::move(inputs)) {}

  /// Leaves out an expression that is not defined for the inputs' dtypes. Where terms cancel, the
  /// error is measured against 1 as well as against the result.
  void add(PyTorchCase entry, bool cancels) {
    const std::string prefix = fmt::format("o{}", entries_.size());
    const std::string statements = entry.statements(prefix);
    if (!error_of([&] { GraphFile::parse(inputs_ + statements).trace(); }).empty()) return;
    statements_ += statements;
    entries_[prefix] = {entry.expression, cancels};
  }

  size_t size() const { return entries_.size(); }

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
  std::string statements_;
  std::map<std::string, std::pair<std::string, bool>> entries_;
};

std::string edge_values(DType dtype) {
  if (dtype == boolean) return "[false, true]";
  if (is_floating(dtype)) {
    return "[0.0, -0.0, 1e-40, 1e-6, 0.3, 0.5, -0.999, 1, -1, 1.5, -2.5, 3, 7.25, -13, 25, 88, "
           "-100, "
           "448, 60000, 1e18, inf, -inf, nan]";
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

class EveryOp : public testing::TestWithParam<DType> {};
class LongEveryOp : public EveryOp {};

TEST_P(EveryOp, PointwiseMatchesOnEdgeValues) {
  const std::set<std::string> cancelling = {"gelu",      "gelu_backward", "silu_backward",
                                            "lerp",      "addcmul",       "tanh_backward",
                                            "logaddexp", "tanhshrink",    "logit"};
  Batch batch(edge_inputs(GetParam()));
  const auto add = [&](const std::string& expression) {
    batch.add({.expression = expression},
              cancelling.contains(expression.substr(0, expression.find('('))));
  };
  for (const OpDescription& op : list_ops()) {
    if (op.category == "pointwise") add(plain_call(op));
  }
  for (const char* expression :
       {"div(x, y, rounding_mode='trunc')", "gelu(x, approximate='tanh')", "clamp(x, y, z)",
        "gelu_backward(x, y, approximate='tanh')", "masked_fill(x, x < y, 3)", "x ** 3", "x ** -2",
        "x // 3", "x % -5", "x / 7", "x * 0.1", "x + 1", "x >= 0.3", "x >> 2"}) {
    add(expression);
  }
  for (const DType dtype : kAllDTypes) {
    add(fmt::format("cast(x, {})", name_of(dtype)));
    if (size_of(dtype) == size_of(GetParam())) add(fmt::format("bitcast(x, {})", name_of(dtype)));
  }
  EXPECT_GT(batch.size(), 80);
  batch.check();
}

TEST_P(EveryOp, ReductionsMatchOnEdgeValues) {
  Batch batch(edge_inputs(GetParam()) + "pairs = stack([x, y], -1)\n");
  for (const OpDescription& op : list_ops()) {
    const bool gives_two = op.name.ends_with("_mean") || op.name == "max" || op.name == "min";
    if (op.category == "reduction" && !gives_two) {
      batch.add({.expression = op.name + "(pairs, 2)"}, /*cancels=*/op.name == "logsumexp");
    }
  }
  EXPECT_GE(batch.size(), 9);
  batch.check();
}

TEST_P(EveryOp, RandomDrawsTheSameNumbers) {
  Batch batch(fmt::format("input x: {}[3, 67] = ones([3, 67])\n", name_of(GetParam())));
  for (const char* call :
       {"rand([3, 67], dtype={})", "randn([3, 67], dtype={})", "dropout(x, 0.3)",
        "randint(2, [3, 67], dtype={})", "randint(-2 ** 40, 9, [3, 67], dtype={})"}) {
    batch.add({.expression = fmt::format(fmt::runtime(call), name_of(GetParam()))}, true);
  }
  EXPECT_GE(batch.size(), 2);
  batch.check();
}

/// Of the cases whose values are held to PyTorch's, every `stride`th, with their float operands in
/// this dtype.
void check_recorded_cases(DType dtype, int stride) {
  std::string inputs = operands_text();
  for (size_t at = 0; (at = inputs.find(": f32[", at)) != std::string::npos; ++at) {
    inputs.replace(at + 2, 3, name_of(dtype));
  }
  Batch batch(inputs);
  int position = static_cast<int>(dtype);
  for (const PyTorchCase& entry : pytorch_cases()) {
    const bool only_returns = entry.outputs > 0 && entry.outputs == std::ssize(entry.results);
    if (only_returns && entry.section != "# Pointwise." && position++ % stride == 0) {
      batch.add(entry, /*cancels=*/true);
    }
  }
  EXPECT_GT(batch.size(), 80 / stride);
  batch.check();
}

TEST_P(EveryOp, OthersMatchOnOneDTypeEach) {
  check_recorded_cases(GetParam(), std::size(kAllDTypes));
}
TEST_P(LongEveryOp, OthersMatchOnEveryDType) { check_recorded_cases(GetParam(), 1); }

std::string dtype_name(const testing::TestParamInfo<DType>& info) {
  return std::string(name_of(info.param));
}

INSTANTIATE_TEST_SUITE_P(, EveryOp, testing::ValuesIn(kAllDTypes), dtype_name);
INSTANTIATE_TEST_SUITE_P(, LongEveryOp, testing::ValuesIn(kAllDTypes), dtype_name);

TEST(RunningStatistics, AreUpdatedInPlace) {
  for (const PyTorchCase& entry : pytorch_cases()) {
    if (entry.outputs < std::ssize(entry.results))
      check_text(operands_text() + entry.statements("o"));
  }
}

}  // namespace
}  // namespace polywell::test
