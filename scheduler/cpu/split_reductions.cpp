#include "scheduler/cpu/split_reductions.h"

#include <algorithm>
#include <bit>

#include "passes/graph/rewrite.h"
#include "scheduler/fusion/anchors.h"
#include "scheduler/fusion/memory_order.h"

namespace polywell::scheduler {
namespace {

using namespace ir;

/// The operand with `axis` cut into chunks of `length`, and the last one padded with the identity.
NodeId add_chunked_view(Graph& graph, const Node& reduction, int axis, int64_t length) {
  const NodeId operand = reduction.operands[0];
  Shape shape = graph[operand].shape;
  const Expr extent = shape[axis];
  const bool is_even =
      graph.sizes.prefer_divisible(extent, length, "a reduction splits into whole chunks");
  shape[axis] = ceil_div(graph.sizes.resolve(extent), length);
  shape.insert(shape.begin() + axis + 1, length);

  Reindex view{identity_index(shape)};
  view.index[axis] = view.index[axis] * length + view.index[axis + 1];
  view.index.erase(view.index.begin() + axis + 1);
  Node node{view, reduction.dtype, shape, {operand}, reduction.origin};
  if (!is_even) {
    const Number identity = identity_of(reduction.as<Reduce>()->combiner, reduction.dtype);
    std::get<Reindex>(node.operation).valid = {extent - 1 - view.index[axis]};
    node.operands.push_back(graph.add({Constant{{identity}}, reduction.dtype, shape}));
  }
  return graph.add(std::move(node));
}

NodeId add_split(Graph& graph, Node node, int axis, int64_t length) {
  Reduce first = *node.as<Reduce>();
  const NodeId chunked = add_chunked_view(graph, node, axis, length);
  const int chunk_axis =
      axis - static_cast<int>(std::ranges::find(first.axes, axis) - first.axes.begin());
  for (int& reduced : first.axes) reduced += reduced >= axis;
  Shape shape = node.shape;
  shape.insert(shape.begin() + chunk_axis, graph[chunked].shape[axis]);

  node.operation = Reduce{first.combiner, {chunk_axis}};
  node.operands = {
      graph.add({std::move(first), node.dtype, std::move(shape), {chunked}, node.origin})};
  return graph.add(std::move(node));
}

}  // namespace

Graph split_reductions(const Graph& graph, const Target& target, const Tuning& tuning) {
  const int64_t chunk_elements = tuning.held_bytes;
  const MemoryOrder order(graph);
  Graph split = passes::rewrite(graph, [&](Graph& result, Node node, NodeId id) {
    const Reduce* reduce = node.as<Reduce>();
    if (reduce == nullptr || reduce->combiner >= Combiner::ArgMax) {
      return result.add(std::move(node));
    }
    const NodeId operand = graph[id].operands[0];
    const Shape& shape = graph[operand].shape;
    const auto is_reduced = [&](int axis) {
      return shape[axis] != 1 && std::ranges::count(reduce->axes, axis) > 0;
    };
    if (!is_reduced(order.fastest_axis(operand))) return result.add(std::move(node));
    const std::vector<int> axes = order.order_of(operand);
    const int axis = *std::ranges::find_if(axes, is_reduced);

    const int64_t rows = example_elements(graph, id);
    const int64_t others =
        example_elements(graph, operand) / rows / graph.sizes.example(shape[axis]);

    const auto length = static_cast<int64_t>(
        std::bit_floor<uint64_t>(std::max<int64_t>(chunk_elements / others, 1)));
    Sizes& sizes = result.sizes;
    if (sizes.prefer_at_most(target.processors, product(node.shape), "rows fill the threads") ||
        sizes.prefer_at_most(product(shape), 4 * chunk_elements, "a reduction is small") ||
        sizes.prefer_at_most(shape[axis], 2 * length, "a reduction is short")) {
      return result.add(std::move(node));
    }
    return add_split(result, std::move(node), axis, length);
  });
  return passes::resolve_sizes(std::move(split));
}

void walk_by_rows(const Graph& graph, Partition& partition, const Tuning& tuning) {
  // A hardware prefetcher follows this many strided rows at once.
  constexpr int kFewRows = 16;
  for (Group& group : partition.groups) {
    if (group.has_contiguous_rows ||
        graph.sizes.example(extent_of(group.space, Span::Column)) <= kFewRows ||
        graph.sizes.example(extent_of(group.space, Span::Full)) <= tuning.held_bytes) {
      continue;
    }
    std::set<NodeId> reductions;
    std::ranges::copy_if(group.inside, std::inserter(reductions, reductions.end()),
                         [&](NodeId id) { return graph[id].as<Reduce>() != nullptr; });
    const auto finds_position = [&](NodeId id) {
      return graph[id].as<Reduce>()->combiner >= Combiner::ArgMax;
    };
    const auto placement_of = [&](NodeId id) {
      return group.members.contains(id) ? &group.members.at(id) : nullptr;
    };
    if (std::ranges::any_of(reductions, finds_position) ||
        escapes_span(graph, group.inside, placement_of, partition.sources, reductions, Span::Row)) {
      continue;
    }
    for (LoopNest::Axis& axis : group.space) axis.reduced = !axis.reduced;
    for (auto& [id, placement] : group.members) {
      if (placement.span == Span::Row) placement.span = Span::Column;
    }
  }
}

}  // namespace polywell::scheduler
