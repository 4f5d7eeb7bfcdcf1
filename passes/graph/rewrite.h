#pragma once

#include <functional>
#include <vector>

#include "ir/graph/graph.h"

namespace polywell::passes {

/// Builds a new graph from the nodes that an output or update needs, and from all arguments.
/// `rewrite` gets each with its operands already translated, adds what it likes to the new graph,
/// and returns the node that takes its place.
using NodeRewrite = std::function<ir::NodeId(ir::Graph& result, ir::Node node, ir::NodeId old_id)>;
ir::Graph rewrite(const ir::Graph& graph, const NodeRewrite& rewrite_node);
/// Likewise, where `rewrite_node` looks up in `translated` what took the place of any earlier node.
ir::Graph rewrite(const ir::Graph& graph, const NodeRewrite& rewrite_node,
                  std::vector<ir::NodeId>& translated);

ir::Graph remove_dead_nodes(const ir::Graph& graph);

/// Applies what has been assumed of the sizes to every shape, index and stride.
ir::Graph resolve_sizes(ir::Graph graph);

/// For each node, how many operands, outputs and updates refer to it.
std::vector<int> count_uses(const ir::Graph& graph);

}  // namespace polywell::passes
