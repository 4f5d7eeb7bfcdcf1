#include "passes/graph/precision.h"

#include <algorithm>
#include <cmath>

#include "passes/graph/ranges.h"
#include "passes/graph/rewrite.h"

namespace polywell::passes {
namespace {

using namespace ir;

// Relative errors count in units of what one fast form may add, which is 2^-16.

/// Half of what rounding to f16, the finest of the narrow floats, may add.
constexpr int kHiddenByRounding = 16;
/// The budget of a value in which a small error could become a large one.
constexpr int kIllConditioned = -1;

bool has_fast_form(const Node& node) {
  const Map* map = node.as<Map>();
  return map != nullptr && node.dtype == f32 && info(map->op).is(kApproximable);
}

bool divides_by_broadcast(const Graph& graph, const Node& node) {
  if (!node.is(ScalarOp::Div) || node.dtype != f32) return false;
  const Node& divisor = graph[node.operands[1]];
  if (const Constant* constant = divisor.as<Constant>()) return constant->elements.size() == 1;
  return divisor.as<Reindex>() != nullptr && divisor.operands.size() == 1 &&
         graph.sizes.example(product(graph[divisor.operands[0]].shape)) <
             graph.sizes.example(product(divisor.shape));
}

NodeId add_product_with_reciprocal(Graph& graph, Node quotient) {
  quotient.operands[1] = graph.add(
      {Map{ScalarOp::Reciprocal}, f32, quotient.shape, {quotient.operands[1]}, quotient.origin});
  quotient.operation = Map{ScalarOp::Mul};
  return graph.add(std::move(quotient));
}

/// How much relative error each node may have.
class ErrorBudgets {
 public:
  explicit ErrorBudgets(const Graph& graph)
      : graph_(graph),
        is_nonnegative_(find_nonnegative_nodes(graph)),
        budgets_(graph.nodes.size(), kHiddenByRounding) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      has_function_.push_back(has_fast_form(graph[id]) || count_inexact_operands(id) > 0);
    }
    for (const Output& output : graph.outputs) budgets_[output.node] = 0;
    for (const Update& update : graph.updates) budgets_[update.node] = 0;
    for (NodeId id = graph.size(); id-- > 0;) share_among_operands(id);
  }

  bool allows_error(NodeId id) const { return budgets_[id] > 0; }

  /// Whether a relative error in operand `k` causes no larger one in the node.
  bool is_stable(NodeId id, size_t k) const {
    const Node& node = graph_[id];
    if (!is_floating(node.dtype) || !is_floating(graph_[node.operands[k]].dtype)) return false;
    if (const Map* map = node.as<Map>()) {
      return info(map->op).is(kStable) || (info(map->op).is(kAdds) && is_nonnegative_[id]);
    }
    if (const Reduce* reduce = node.as<Reduce>()) {
      return reduce->combiner == Combiner::Sum ? bool{is_nonnegative_[id]}
                                               : reduce->combiner != Combiner::Product;
    }
    return node.as<Reindex>() != nullptr || node.as<Gather>() != nullptr;
  }

 private:
  int count_inexact_operands(NodeId id) const {
    const std::vector<NodeId>& operands = graph_[id].operands;
    int count = 0;
    for (size_t k = 0; k < operands.size(); ++k) {
      count += is_stable(id, k) && has_function_[operands[k]] ? 1 : 0;
    }
    return count;
  }

  int budget_of_operand(NodeId id, size_t k) const {
    const Node& node = graph_[id];
    // What a call receives is stored, like a result.
    if (node.as<External>() != nullptr) return 0;
    if (budgets_[id] == kIllConditioned || !is_stable(id, k)) return kIllConditioned;
    if (is_narrow_float(node.dtype)) return node.is(ScalarOp::Cast) ? kHiddenByRounding : 0;
    const int own = has_fast_form(node) || node.is(ScalarOp::Div) ? 1 : 0;
    return std::max(budgets_[id] - own, 0) / std::max(count_inexact_operands(id), 1);
  }

  void share_among_operands(NodeId id) {
    const std::vector<NodeId>& operands = graph_[id].operands;
    for (size_t k = 0; k < operands.size(); ++k) {
      budgets_[operands[k]] = std::min(budgets_[operands[k]], budget_of_operand(id, k));
    }
  }

  const Graph& graph_;
  std::vector<bool> is_nonnegative_;
  std::vector<bool> has_function_;  ///< Whether a fast form's error could reach the node.
  std::vector<int> budgets_;
};

}  // namespace

Graph approximate_below_rounding(const Graph& graph) {
  const ErrorBudgets budgets(graph);
  // Only within f32: rounding to a narrow float gives a value that the user can know exactly.
  std::vector<bool> is_approximate(graph.nodes.size());
  return rewrite(graph, [&](Graph& result, Node node, NodeId id) {
    if (node.dtype != f32 || !budgets.allows_error(id)) return result.add(std::move(node));
    const std::vector<NodeId>& operands = graph[id].operands;
    if (has_fast_form(node)) std::get<Map>(node.operation).precision = Precision::Fast;
    is_approximate[id] =
        has_fast_form(node) || ((node.is(ScalarOp::Mul) || node.is(ScalarOp::Div)) &&
                                (is_approximate[operands[0]] || is_approximate[operands[1]]));
    if (divides_by_broadcast(graph, graph[id]) && is_approximate[operands[0]] &&
        has_finite_reciprocal(graph, operands[1])) {
      return add_product_with_reciprocal(result, std::move(node));
    }
    return result.add(std::move(node));
  });
}

Graph approximate_everywhere(const Graph& graph) {
  return rewrite(graph, [&](Graph& result, Node node, NodeId id) {
    if (divides_by_broadcast(graph, graph[id])) {
      return add_product_with_reciprocal(result, std::move(node));
    }
    if (Map* map = std::get_if<Map>(&node.operation); map != nullptr && node.dtype == f32) {
      const bool is_root_or_quotient =
          map->op == ScalarOp::Sqrt || map->op == ScalarOp::Div || map->op == ScalarOp::Reciprocal;
      if (has_fast_form(node) || is_root_or_quotient) map->precision = Precision::Fast;
    }
    return result.add(std::move(node));
  });
}

}  // namespace polywell::passes
