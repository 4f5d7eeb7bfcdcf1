#include "scheduler/fusion/operands.h"

#include <algorithm>
#include <map>

#include "passes/graph/formula.h"
#include "passes/graph/products.h"
#include "passes/graph/rewrite.h"
#include "passes/nest/access.h"
#include "scheduler/fusion/anchors.h"

namespace polywell::scheduler {
namespace {

using namespace ir;

std::vector<Expr> memory_strides(const Graph& graph, NodeId id) {
  const Input* input = graph[id].as<Input>();
  return input != nullptr ? graph.arguments[input->position].strides
                          : row_major_strides(graph[id].shape);
}

std::optional<StridedView> acceptable_view(const Graph& graph, const Callee& callee, NodeId id) {
  std::optional<StridedView> view = as_strides(graph, id);
  if (!view || graph[view->base].shape.empty() != graph[id].shape.empty()) return std::nullopt;
  const bool fits = callee.takes_strides || view->strides == row_major_strides(graph[id].shape);
  return fits ? view : std::nullopt;
}

void copy_call_operands(Graph& graph) {
  if (std::ranges::none_of(graph.nodes, [](const Node& node) { return node.as<External>(); })) {
    return;
  }
  std::map<NodeId, NodeId> copies;
  graph = passes::rewrite(graph, [&](Graph& result, Node node, NodeId) {
    for (NodeId& operand : node.operands) {
      const External* call = node.as<External>();
      if (call == nullptr) break;
      if (result[operand].as<ScalarInput>() != nullptr ||
          !acceptable_view(result, *call->callee, operand)) {
        const auto [copy, is_new] = copies.try_emplace(operand);
        if (is_new) copy->second = add_copy(result, operand);
        operand = copy->second;
      }
    }
    return result.add(std::move(node));
  });
}

/// The distance between neighbours along those axes taken as one, if it is always the same.
std::optional<Expr> joint_stride(const StridedView& view, const Shape& shape, AxisSet axes) {
  std::optional<Expr> stride;
  Expr span = 1;
  for (int axis = static_cast<int>(shape.size()); axis-- > 0;) {
    if (!contains(axes, axis) || shape[axis] == 1) continue;
    if (!stride) stride = view.strides[axis];
    if (view.strides[axis] != *stride * span) return std::nullopt;
    span = span * shape[axis];
  }
  return stride;
}

/// Whether it is row-major in memory, but for a gap between rows.
bool lies_as_matrix(const Graph& graph, NodeId factor, AxisSet rows, AxisSet columns) {
  const std::optional<StridedView> view = as_strides(graph, factor);
  const Shape& shape = graph[factor].shape;
  return view && view->base != factor && !graph[view->base].shape.empty() &&
         joint_stride(*view, shape, columns) == Expr(1) &&
         (rows == 0 || joint_stride(*view, shape, rows));
}

/// The same elements, from a copy that has these sets of axes in turn.
NodeId copy_as_matrix(Graph& graph, NodeId factor, const std::array<AxisSet, 3>& sets) {
  const Shape space = graph[factor].shape;
  Shape shape;
  Index inward(space.size()), outward;
  for (const AxisSet set : sets) {
    for (const int axis : members_of(set)) {
      shape.push_back(space[axis]);
      inward[axis] = identity_index(shape).back();
      outward.push_back(identity_index(space)[axis]);
    }
  }
  passes::Formula matrix =
      passes::Formula{&graph, factor, graph[factor].origin, graph[factor].round}.view(shape,
                                                                                      inward);
  matrix.id = add_copy(graph, matrix.id);
  return matrix.view(space, outward).id;
}

void copy_factors(Graph& graph) {
  if (std::ranges::none_of(graph.nodes, reads_matrices)) return;
  const std::vector<AxisSet> varying = varying_axes(graph);
  std::map<std::pair<NodeId, std::array<AxisSet, 3>>, NodeId> copies;
  graph = passes::rewrite(graph, [&](Graph& result, Node node, NodeId id) {
    if (!reads_matrices(node)) return result.add(std::move(node));
    Node term = result[node.operands[0]];
    const auto [batch, first, second, depth] = *passes::axes_of_product(graph, varying, id);
    for (const int side : {0, 1}) {
      // The columns are the result's later axes.
      const AxisSet own = side == 0 ? first : second;
      const bool has_columns = own == std::max(first, second);
      NodeId& factor = term.operands[side];
      // The rows of the left one are found outside the innermost loop, and so may lie anyhow.
      if (has_columns ? lies_as_matrix(result, factor, depth, own)
                      : lies_as_matrix(result, factor, 0, depth))
        continue;
      const auto sets = has_columns ? std::array{batch, depth, own} : std::array{batch, own, depth};
      const auto [copy, is_new] = copies.try_emplace({factor, sets});
      if (is_new) copy->second = copy_as_matrix(result, factor, sets);
      factor = copy->second;
    }
    node.operands[0] = result.add(std::move(term));
    return result.add(std::move(node));
  });
}

}  // namespace

std::optional<StridedView> as_strides(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const Reindex* view = node.as<Reindex>();
  if (view != nullptr && !view->valid.empty()) return std::nullopt;
  StridedView result{view != nullptr ? node.operands[0] : id};
  const Index own = identity_index(node.shape);
  const Expr offset = dot(view != nullptr ? view->index : own, memory_strides(graph, result.base));
  for (int axis = 0; axis < std::ssize(own); ++axis) {
    const std::optional<Expr> stride = passes::stride_along(offset, axis);
    if (!stride || !provably_nonnegative(*stride)) return std::nullopt;
    result.strides.push_back(node.shape[axis] == 1 ? row_major_strides(node.shape)[axis] : *stride);
  }
  result.offset = offset - dot(own, result.strides);
  return result;
}

void copy_unfit_operands(Graph& graph) {
  copy_call_operands(graph);
  copy_factors(graph);
}

std::vector<NodeId> find_bases_of_operands(const Graph& graph) {
  std::vector<NodeId> bases;
  for (const Node& node : graph.nodes) {
    if (const External* call = node.as<External>()) {
      for (const NodeId operand : node.operands)
        bases.push_back(operand_view(graph, *call->callee, operand).base);
    } else if (reads_matrices(node)) {
      for (const NodeId factor : graph[node.operands[0]].operands)
        bases.push_back(as_strides(graph, factor)->base);
    }
  }
  return bases;
}

StridedView operand_view(const Graph& graph, const Callee& callee, NodeId operand) {
  return *acceptable_view(graph, callee, operand);
}

}  // namespace polywell::scheduler
