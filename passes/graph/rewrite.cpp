#include "passes/graph/rewrite.h"

namespace polywell::passes {

using ir::Graph;
using ir::NodeId;

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.nodes.size());
  for (const ir::Output& output : graph.outputs) ++uses[output.node];
  for (const ir::Update& update : graph.updates) ++uses[update.node];
  for (NodeId id = graph.size(); id-- > 0;) {
    if (uses[id] == 0) continue;
    for (const NodeId operand : graph[id].operands) ++uses[operand];
  }
  return uses;
}

Graph rewrite(const Graph& graph, const NodeRewrite& rewrite_node) {
  std::vector<NodeId> translated;
  return rewrite(graph, rewrite_node, translated);
}

Graph rewrite(const Graph& graph, const NodeRewrite& rewrite_node,
              std::vector<NodeId>& translated) {
  std::vector<int> uses = count_uses(graph);
  for (const ir::Argument& argument : graph.arguments) ++uses[argument.node];

  Graph result{graph.name, graph.sizes, {}, graph.arguments, graph.outputs, graph.updates, false};
  translated.assign(graph.nodes.size(), 0);
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (uses[id] == 0) continue;
    ir::Node node = graph[id];
    for (NodeId& operand : node.operands) operand = translated[operand];
    translated[id] = rewrite_node(result, std::move(node), id);
  }
  for (ir::Argument& argument : result.arguments) argument.node = translated[argument.node];
  for (ir::Output& output : result.outputs) output.node = translated[output.node];
  for (ir::Update& update : result.updates) update.node = translated[update.node];
  return result;
}

Graph resolve_sizes(Graph graph) {
  const ir::Sizes& sizes = graph.sizes;
  for (ir::Argument& argument : graph.arguments) argument.strides = sizes.resolve(argument.strides);
  for (ir::Node& node : graph.nodes) {
    node.shape = sizes.resolve(node.shape);
    if (auto* iota = std::get_if<ir::Iota>(&node.operation)) {
      iota->value = sizes.resolve(iota->value);
    }
    if (auto* view = std::get_if<ir::Reindex>(&node.operation)) {
      *view = {sizes.resolve(view->index), sizes.resolve(view->valid)};
    }
    if (auto* scatter = std::get_if<ir::Scatter>(&node.operation)) {
      scatter->index = sizes.resolve(scatter->index);
    }
  }
  return graph;
}

Graph remove_dead_nodes(const Graph& graph) {
  return rewrite(graph, [](Graph& result, ir::Node node, NodeId) {
    result.nodes.push_back(std::move(node));
    return result.size() - 1;
  });
}

}  // namespace polywell::passes
