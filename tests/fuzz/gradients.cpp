#include "tests/fuzz/gradients.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <regex>
#include <sstream>

#include "passes/graph/formula.h"
#include "passes/graph/rewrite.h"
#include "polywell/error.h"
#include "reference/evaluate.h"
#include "tools/execution.h"

namespace polywell::test {
namespace {

using reference::HostTensor;

std::vector<HostTensor> evaluate(const ir::Graph& graph, const std::vector<HostTensor>& inputs) {
  std::vector<reference::HostView> views;
  for (const HostTensor& input : inputs) views.push_back(input.view());
  return reference::evaluate(graph, views).outputs;
}

std::vector<size_t> float_tensors_of(const ir::Graph& graph) {
  std::vector<size_t> positions;
  for (size_t k = 0; k < graph.arguments.size(); ++k) {
    const ir::Node& node = graph[graph.arguments[k].node];
    if (node.as<ir::Input>() != nullptr && node.dtype == f64) positions.push_back(k);
  }
  return positions;
}

/// Differences mean nothing behind a rounding or a bitcast. An element that a scatter overwrites
/// has PyTorch's gradient, and not its true one.
bool has_differences(const ir::Graph& graph) {
  std::vector<bool> moves;
  for (const ir::Node& node : graph.nodes) {
    const bool follows =
        std::ranges::any_of(node.operands, [&](int id) { return bool{moves[id]}; });
    const auto* scatter = node.as<ir::Scatter>();
    const bool overwrites = scatter != nullptr && !scatter->combiner && !scatter->axes.empty() &&
                            moves[node.operands[1]];
    const bool rounds = is_floating(node.dtype) && node.dtype != f64;
    if (follows && (rounds || overwrites || node.is(ir::ScalarOp::Bitcast))) return false;
    moves.push_back(node.dtype == f64 && (follows || node.as<ir::Input>() != nullptr));
  }
  return true;
}

constexpr int64_t kLastBits = int64_t{1} << 47;

/// Each sum is off in its last bits, as another order of its terms may leave it.
ir::Graph with_sums_disturbed(const ir::Graph& graph) {
  return passes::rewrite(graph, [](ir::Graph& result, const ir::Node& node, ir::NodeId) {
    const passes::Formula value{&result, result.add(node), node.origin};
    const auto* reduce = node.as<ir::Reduce>();
    const bool is_sum = reduce != nullptr && reduce->combiner == ir::Combiner::Sum;
    if (!is_sum || node.dtype != f64) return value.id;
    return (value + map(ir::ScalarOp::Div, value, value.like(kLastBits))).id;
  });
}

bool is_fit(const std::string& text) try {
  const tools::Workload workload = tools::Workload::parse(text, "fuzz.pw");
  const ir::Graph graph = workload.graph();
  if (!has_differences(graph)) return false;
  // Well conditioned: a change in the last bits of inputs and sums stays within the tolerance.
  std::vector<HostTensor> inputs = workload.inputs({}, 0);
  const std::vector<HostTensor> results = evaluate(graph, inputs);
  for (const size_t position : float_tensors_of(graph)) {
    std::vector<double> values = inputs[position].values();
    for (double& value : values) value *= 1 + 1.0 / kLastBits;
    inputs[position] = HostTensor::of(f64, inputs[position].sizes, values);
  }
  const auto agree = [](const HostTensor& a, const HostTensor& b) {
    return std::ranges::all_of(a.values(), [](double x) { return std::abs(x) < 1e7; }) &&
           reference::compare(a.view(), b.view(), reference::tolerance_of(f64)).passed();
  };
  return std::ranges::equal(results, evaluate(with_sums_disturbed(graph), inputs), agree);
} catch (const InternalError& error) {
  throw InternalError(fmt::format("{}\n{}", error.what(), text));
} catch (const Error&) {
  return false;
}

/// Empty if it has no input to differentiate.
std::string with_gradients(const std::string& original, bool is_second_order) {
  const std::regex drawn(R"(input (v\d+): (\w+)(\[.*?\]) = randint\((-3|0, 5|1, 17).*)");
  const std::regex result(R"((?:output|update v\d+ =) (\w+))");
  std::string text, loss = "0.0";
  std::vector<std::string> inputs;
  std::istringstream lines(
      std::regex_replace(original, std::regex(R"(\b(bf16|f16|f32|f8e\w+)\b)"), "f64"));
  std::smatch match;
  for (std::string line; std::getline(lines, line);) {
    if (std::regex_match(line, match, result)) {
      loss += fmt::format(" + sum(sin(cast({}, f64) + 1))", match.str(1));
    } else if (std::regex_match(line, match, drawn)) {
      text +=
          fmt::format("input {0}: f64{1} = randn({1}, dtype=f64)\n", match.str(1), match.str(3));
      inputs.push_back(match.str(1));
      // No gradient is then all rounding errors.
      loss += fmt::format(" + sum(square({}))", match.str(1));
    } else if (std::regex_search(line, std::regex(R"(^input \w+: f64\[)"))) {
      return "";
    } else {
      text += line + "\n";
    }
  }
  if (inputs.empty()) return "";
  const std::string names = fmt::format("{}", fmt::join(inputs, ", "));
  const std::string gradients = fmt::format("d_{}", fmt::join(inputs, ", d_"));
  if (is_second_order) {
    text += fmt::format("first = grad({}, [{}])\n", loss, names);
    loss = "0.0";
    for (size_t k = 0; k < inputs.size(); ++k) loss += fmt::format(" + sum(asinh(first[{}]))", k);
  }
  return text + fmt::format("loss = {}\n{}, = grad(loss, [{}])\noutput loss, {}\n", loss, gradients,
                            names, gradients);
}

}  // namespace

Case generate_with_gradients(uint64_t seed) {
  for (Dice dice(seed);;) {
    const uint64_t drawn = dice.below(1 << 30);
    Case subject = dice.one_in(4) ? generate_with_products(drawn) : generate(drawn);
    subject.text = with_gradients(subject.text, dice.one_in(5));
    if (subject.text.empty() || !is_fit(subject.text)) continue;
    subject.other_sizes.clear();
    subject.is_exact = false;
    return subject;
  }
}

std::string check_against_differences(const Case& subject, uint64_t seed) {
  const tools::Workload workload = tools::Workload::parse(subject.text, "fuzz.pw");
  const ir::Graph graph = workload.graph();
  const std::vector<size_t> positions = float_tensors_of(graph);
  std::string problem;
  // A step may cross a kink or a jump. Smaller ones, from other points, will not all do so.
  for (const int attempt : {0, 1, 2}) {
    const double step = std::pow(10, -6 - attempt);
    const std::vector<HostTensor> inputs = workload.inputs({}, attempt);
    const std::vector<HostTensor> results = evaluate(graph, inputs);
    Dice dice(seed + attempt);
    std::vector<HostTensor> above = inputs, below = inputs;
    double slope = 0, scale = 0;
    for (size_t k = 0; k < positions.size(); ++k) {
      const HostTensor& input = inputs[positions[k]];
      std::vector<double> up = input.values(), down = up;
      const std::vector<double> gradient = results[k + 1].values();
      for (size_t i = 0; i < up.size(); ++i) {
        const double direction = (dice.below(2001) - 1000) / 1000.0;
        up[i] += step * direction;
        down[i] -= step * direction;
        slope += gradient[i] * direction;
        scale += std::abs(gradient[i] * direction);
      }
      above[positions[k]] = HostTensor::of(f64, input.sizes, up);
      below[positions[k]] = HostTensor::of(f64, input.sizes, down);
    }
    const auto loss_at = [&](const auto& point) { return evaluate(graph, point)[0].values()[0]; };
    const double difference = (loss_at(above) - loss_at(below)) / (2 * step);
    const double noise = 1e-14 * (std::abs(results[0].values()[0]) + 1) / step;
    if (std::abs(difference - slope) <= 1e-6 * scale + noise) return "";
    problem += fmt::format("the slope is {}, but a step of {} gives {}; ", slope, step, difference);
  }
  return problem;
}

std::string check_as_pair(const Case& subject) {
  const tools::Workload joint = tools::Workload::parse(subject.text, "fuzz.pw");
  const std::vector<HostTensor> inputs = joint.inputs({}, 0);
  const std::vector<HostTensor> expected = evaluate(joint.graph(), inputs);
  const std::string text = subject.text.substr(0, subject.text.rfind("output ")) + "output loss\n";

  const tools::DeviceInputs given(joint, inputs, Device::cpu());
  const FusionPair pair = Fusion::parse(text).differentiate(given.arguments);
  RunOptions options(Device::cpu());
  options.random = RandomKey{};
  const std::vector<Array> results = pair.forward(given.arguments, options);
  double one = 1;
  const std::vector<Argument> weights(pair.differentiable_outputs.size(), View(&one, f64, {}));
  const std::vector<Array> gradients =
      pair.backward(pair.backward_arguments(given.arguments, results, weights), options);
  for (size_t k = 0; k < expected.size(); ++k) {
    const HostTensor got = tools::download(k == 0 ? results[0] : gradients[k - 1]);
    const reference::Comparison comparison =
        reference::compare(got.view(), expected[k].view(), reference::tolerance_of(f64));
    if (!comparison.passed()) return fmt::format("result {} of a pair: {}", k, comparison.problem);
  }
  return "";
}

}  // namespace polywell::test
