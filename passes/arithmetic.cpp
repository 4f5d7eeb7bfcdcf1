#include "passes/arithmetic.h"

#include "passes/rewrite.h"

namespace polywell::passes {
namespace {

using namespace ir;

/// Whether a small error in operand `k` of a node that tolerates one stays small.
bool passes_error_on(const Node& node, size_t k) {
  if (const Map* map = node.as<Map>()) {
    return info(map->op).is(kSmooth) || (map->op == ScalarOp::Where && k > 0);
  }
  if (const Reduce* reduce = node.as<Reduce>()) {
    return reduce->combiner != Combiner::Product && reduce->combiner < Combiner::ArgMax;
  }
  return node.as<Reindex>() != nullptr || node.as<Gather>() != nullptr;
}

std::vector<bool> find_tolerant_nodes(const Graph& graph) {
  std::vector<bool> tolerant(graph.nodes.size(), true);
  for (const Output& output : graph.outputs) tolerant[output.node] = false;
  for (const Update& update : graph.updates) tolerant[update.node] = false;
  for (NodeId id = graph.size(); id-- > 0;) {
    const Node& node = graph[id];
    if (node.dtype != f32) tolerant[id] = false;
    const bool narrows = node.as<Map>() != nullptr && node.as<Map>()->op == ScalarOp::Cast &&
                         is_narrow_float(node.dtype);
    for (size_t k = 0; k < node.operands.size(); ++k) {
      if (!narrows && !(tolerant[id] && passes_error_on(node, k))) {
        tolerant[node.operands[k]] = false;
      }
    }
  }
  return tolerant;
}

bool has_fast_form(ScalarOp op) {
  return op == ScalarOp::Exp || op == ScalarOp::Exp2 || op == ScalarOp::Sigmoid ||
         op == ScalarOp::Tanh || op == ScalarOp::Erf || op == ScalarOp::Sqrt ||
         op == ScalarOp::Rsqrt || op == ScalarOp::Reciprocal;
}

bool is_broadcast(const Graph& graph, const Node& node) {
  if (const Constant* constant = node.as<Constant>()) {
    constexpr double kLeastNormal = 0x1p-126;
    return constant->elements.size() == 1 && std::abs(constant->elements[0].real) >= kLeastNormal;
  }
  return node.as<Reindex>() != nullptr && node.operands.size() == 1 &&
         graph.sizes.example(product(graph[node.operands[0]].shape)) <
             graph.sizes.example(product(node.shape));
}

NodeId add_unary(Graph& graph, ScalarOp op, NodeId operand, const Node& user) {
  return graph.add({Map{op}, user.dtype, user.shape, {operand}, user.origin});
}

}  // namespace

Graph relax_precision(const Graph& graph) {
  const std::vector<bool> tolerant = find_tolerant_nodes(graph);
  return rewrite(graph, [&](Graph& result, Node node, NodeId id) {
    if (Map* map = std::get_if<Map>(&node.operation); map != nullptr && tolerant[id]) {
      if (has_fast_form(map->op)) map->precision = Precision::Fast;
      if (map->op == ScalarOp::Div && is_broadcast(result, result[node.operands[1]])) {
        map->op = ScalarOp::Mul;
        node.operands[1] = add_unary(result, ScalarOp::Reciprocal, node.operands[1], node);
      }
    }
    return result.add(std::move(node));
  });
}

Graph contract_products(const Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  const auto is_op = [&](NodeId id, ScalarOp op) {
    return graph[id].as<Map>() != nullptr && graph[id].as<Map>()->op == op;
  };
  return remove_dead_nodes(rewrite(graph, [&](Graph& result, Node node, NodeId id) {
    if (Reduce* reduce = std::get_if<Reduce>(&node.operation)) {
      const NodeId term = graph[id].operands[0];
      reduce->contracts =
          reduce->combiner == Combiner::Sum && is_op(term, ScalarOp::Mul) && uses[term] == 1;
    }
    const bool subtracts = is_op(id, ScalarOp::Sub);
    // The host rounds each step, as Python would.
    const bool on_device = is_floating(node.dtype) && !is_host_value(graph, graph[id]);
    for (int side = 0; side < 2 && on_device && (subtracts || is_op(id, ScalarOp::Add)); ++side) {
      const NodeId product = graph[id].operands[side];
      if (!is_op(product, ScalarOp::Mul) || uses[product] > 1) continue;
      std::vector<NodeId> operands = result[node.operands[side]].operands;
      operands.push_back(node.operands[1 - side]);
      if (subtracts) {
        NodeId& negated = operands[side == 0 ? 2 : 0];
        negated = add_unary(result, ScalarOp::Neg, negated, node);
      }
      node.operation = Map{ScalarOp::Fma};
      node.operands = std::move(operands);
      break;
    }
    return result.add(std::move(node));
  }));
}

}  // namespace polywell::passes
