#include "passes/graph/contraction.h"

#include "passes/graph/rewrite.h"

namespace polywell::passes {
namespace {

using namespace ir;

Graph contract(const Graph& graph, bool crosses_ops) {
  const std::vector<int> uses = count_uses(graph);
  return remove_dead_nodes(rewrite(graph, [&](Graph& result, Node node, NodeId id) {
    const bool subtracts = node.is(ScalarOp::Sub);
    // The host rounds each step, as Python would.
    const bool on_device = is_floating(node.dtype) && !is_host_value(graph, graph[id]);
    for (int side = 0; side < 2 && on_device && (subtracts || node.is(ScalarOp::Add)); ++side) {
      const NodeId product = graph[id].operands[side];
      const bool is_within_op = node.origin && graph[product].origin == node.origin;
      if (!graph[product].is(ScalarOp::Mul) || uses[product] > 1 ||
          !(crosses_ops || is_within_op)) {
        continue;
      }
      std::vector<NodeId> operands = result[node.operands[side]].operands;
      operands.push_back(node.operands[1 - side]);
      if (subtracts) {
        NodeId& negated = operands[side == 0 ? 2 : 0];
        negated = result.add({Map{ScalarOp::Neg}, node.dtype, node.shape, {negated}, node.origin});
      }
      node.operation = Map{ScalarOp::Fma};
      node.operands = std::move(operands);
      break;
    }
    return result.add(std::move(node));
  }));
}

}  // namespace

Graph contract_within_ops(const Graph& graph) {
  return graph.is_as_traced ? contract(graph, false) : graph;
}

Graph contract_everywhere(const Graph& graph) { return contract(graph, true); }

Graph contract_sums(Graph graph) {
  const std::vector<int> uses = count_uses(graph);
  for (Node& node : graph.nodes) {
    if (Reduce* reduce = std::get_if<Reduce>(&node.operation)) {
      const NodeId term = node.operands[0];
      reduce->contracts =
          reduce->combiner == Combiner::Sum && graph[term].is(ScalarOp::Mul) && uses[term] == 1;
    }
  }
  return graph;
}

}  // namespace polywell::passes
