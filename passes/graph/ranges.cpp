#include "passes/graph/ranges.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace polywell::passes {
namespace {

using namespace ir;

bool gives_nonnegative(const Node& node, const std::vector<bool>& known) {
  const auto holds = [&](NodeId operand) { return bool{known[operand]}; };
  const std::span<const NodeId> operands = node.operands;
  if (const Constant* constant = node.as<Constant>()) {
    return std::ranges::all_of(constant->elements, [](const Number& x) { return x.real >= 0; });
  }
  if (node.as<Gather>() != nullptr) return holds(operands[0]);
  if (node.as<Reindex>() != nullptr || node.as<Reduce>() != nullptr) {
    return std::ranges::all_of(operands, holds);
  }
  if (node.as<Map>() == nullptr) return false;
  using enum ScalarOp;
  switch (node.as<Map>()->op) {
    case Abs:
    case Sqrt:
    case Hypot:
    case Exp:
    case Exp2:
    case Sigmoid: return true;
    case Max: return std::ranges::any_of(operands, holds);
    case Where: return std::ranges::all_of(operands.subspan(1), holds);
    case Mul:
    case Fma:
      return (operands[0] == operands[1] || std::ranges::all_of(operands.first(2), holds)) &&
             std::ranges::all_of(operands.subspan(2), holds);
    case Cast:
    case Add:
    case Min:
    case Log1p:
    case Tanh: return std::ranges::all_of(operands, holds);
    // A division by -0 gives -inf.
    default: return false;
  }
}

/// The operand of the reduction that `id` broadcasts back along its `axes`, if it is such a view.
std::optional<NodeId> reduced_along(const Graph& graph, NodeId id, Combiner combiner,
                                    const std::vector<int>& axes) {
  const Node& view = graph[id];
  if (view.as<Reindex>() == nullptr || view.operands.size() != 1) return std::nullopt;
  const Node& source = graph[view.operands[0]];
  const Reduce* reduce = source.as<Reduce>();
  if (reduce == nullptr || reduce->combiner != combiner || reduce->axes != axes ||
      graph[source.operands[0]].shape != view.shape) {
    return std::nullopt;
  }
  Index kept = identity_index(view.shape);
  for (size_t k = axes.size(); k-- > 0;) kept.erase(kept.begin() + axes[k]);
  return view.as<Reindex>()->index == kept ? std::optional(source.operands[0]) : std::nullopt;
}

/// sum(exp(x - max(x))), one of whose terms is 1.
bool is_softmax_total(const Graph& graph, const Node& node) {
  const Reduce* sum = node.as<Reduce>();
  if (sum == nullptr || sum->combiner != Combiner::Sum) return false;
  const Node& term = graph[node.operands[0]];
  if (!term.is(ScalarOp::Exp)) return false;
  const Node& difference = graph[term.operands[0]];
  return difference.is(ScalarOp::Sub) && reduced_along(graph, difference.operands[1], Combiner::Max,
                                                       sum->axes) == difference.operands[0];
}

}  // namespace

std::vector<bool> find_nonnegative_nodes(const Graph& graph) {
  std::vector<bool> known;
  for (const Node& node : graph.nodes) {
    known.push_back(is_floating(node.dtype) && gives_nonnegative(node, known));
  }
  return known;
}

bool has_finite_reciprocal(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (const Constant* constant = node.as<Constant>()) {
    return std::ranges::all_of(constant->elements, [](const Number& x) {
      return std::abs(x.real) >= std::numeric_limits<float>::min();
    });
  }
  return node.as<Reindex>() != nullptr && node.operands.size() == 1 &&
         is_softmax_total(graph, graph[node.operands[0]]);
}

}  // namespace polywell::passes
