#include "passes/graph/slices.h"

#include <algorithm>
#include <bit>

#include "ir/index/axis_set.h"
#include "passes/graph/rewrite.h"
#include "passes/nest/access.h"

namespace polywell::passes {
namespace {

using namespace ir;

bool is_slice_write(const Node& node) {
  const Scatter* scatter = node.as<Scatter>();
  return scatter != nullptr && scatter->axes.empty() && !scatter->combiner;
}

std::optional<Node> scatter_to_whole(const Graph& graph, const Node& outer) {
  Node inner = graph[outer.operands[1]];
  Scatter* scatter = std::get_if<Scatter>(&inner.operation);
  if (scatter == nullptr) return std::nullopt;
  const Index& slice = outer.as<Scatter>()->index;
  const Node& taken = graph[inner.operands[0]];
  if (taken.as<Reindex>() == nullptr || taken.operands != std::vector{outer.operands[0]} ||
      taken.as<Reindex>()->index != slice) {
    return std::nullopt;
  }
  // A position that is data has to mean the same in both.
  for (int& axis : scatter->axes) {
    const Expr extent = inner.shape[axis];
    axis = std::ranges::find(slice, Expr::axis(axis, extent)) - slice.begin();
    if (extent == 1 || axis == std::ssize(slice) || outer.shape[axis] != extent)
      return std::nullopt;
  }
  scatter->index = composed(slice, scatter->index);
  inner.operands[0] = outer.operands[0];
  inner.shape = outer.shape;
  inner.name = outer.name;
  return inner;
}

/// Each of the index's entries is a start, or a start and a step along one axis.
Node as_view(const Graph& graph, Node node) {
  const Index& slice = node.as<Scatter>()->index;
  const Shape& source = graph[node.operands[1]].shape;
  Reindex view{Index(source.size())};
  for (int k = 0; k < std::ssize(slice); ++k) {
    const Expr distance =
        Expr::axis(k, node.shape[k]) - substitute_axes(slice[k], Index(source.size()));
    view.valid.push_back(distance);
    if (!slice[k].has_axes()) {
      view.valid.push_back(-distance);
      continue;
    }
    const int axis = std::countr_zero(axes_in(slice[k]));
    const Expr step = stride_along(slice[k], axis).value();
    view.index[axis] = distance / step;
    view.valid.push_back((source[axis] - 1) * step - distance);
    view.valid.push_back(-(distance % step));
  }
  node.operands = {node.operands[1], node.operands[0]};
  if (view.valid.empty()) node.operands.pop_back();
  node.operation = std::move(view);
  return node;
}

}  // namespace

std::vector<bool> find_scatters_in_place(const Graph& graph) {
  std::vector<bool> in_place(graph.nodes.size());
  for (const Update& update : graph.updates) {
    std::vector<NodeId> scatters;
    NodeId id = update.node;
    for (; graph[id].as<Scatter>() != nullptr || is_copy(graph, graph[id]);
         id = graph[id].operands[0]) {
      scatters.push_back(id);
    }
    if (id != graph.arguments[update.argument].node) continue;
    for (const NodeId scatter : scatters) in_place[scatter] = true;
  }
  return in_place;
}

Graph simplify_slice_writes(const Graph& graph) {
  const Graph direct = rewrite(graph, [](Graph& result, Node node, NodeId) {
    if (!is_slice_write(node)) return result.add(std::move(node));
    return result.add(scatter_to_whole(result, node).value_or(node));
  });
  const std::vector<bool> in_place = find_scatters_in_place(direct);
  return rewrite(direct, [&](Graph& result, Node node, NodeId id) {
    const bool stays = in_place[id] || !is_slice_write(node);
    return result.add(stays ? std::move(node) : as_view(result, std::move(node)));
  });
}

}  // namespace polywell::passes
