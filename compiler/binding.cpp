#include "compiler/binding.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "runtime/plan/call.h"
#include "runtime/plan/view_bytes.h"
#include "support/error.h"

namespace polywell::compiler {
namespace {

using ir::Expr;

std::vector<int> axes_from_outermost(const View& view) {
  std::vector<int> axes(view.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, std::greater(), [&](int axis) {
    return view.sizes[axis] == 1 ? 0 : std::abs(view.strides[axis]);
  });
  return axes;
}

int checked_alignment(const View& view, const std::string& label) {
  const int alignment = view.elements() == 0 ? 16 : runtime::alignment_of(view.data);
  if (alignment < size_of(view.dtype)) {
    fail("the address of {} is aligned to {} bytes, but an element of {} needs {}", label,
         alignment, name_of(view.dtype), size_of(view.dtype));
  }
  return alignment;
}

std::vector<Expr> symbolic_strides(const View& view, const ir::Node& node, ir::Sizes& sizes) {
  std::vector<Expr> strides(view.rank());
  std::vector<int> axes = axes_from_outermost(view);
  std::ranges::reverse(axes);
  Expr dense = 1;
  for (const int axis : axes) {
    const int64_t step = view.sizes[axis] == 1 ? 0 : std::abs(view.strides[axis]);
    if (step == 0) continue;
    Expr stride = dense;
    if (step != sizes.example(dense)) {
      stride = sizes.symbol(fmt::format("{}_stride{}", node.name, axis), step);
      if (sizes.varies(dense)) sizes.let_vary(stride);
      sizes.prefer_at_most(dense + 1, stride, node.name + " has gaps between its elements");
    }
    strides[axis] = view.strides[axis] < 0 ? -stride : stride;
    dense = stride * node.shape[axis];
  }
  return strides;
}

/// The example shape of a node, as a row-major view.
View example_of(const ir::Graph& graph, const ir::Node& node) {
  Dims sizes;
  for (const Expr& size : node.shape) sizes.push_back(graph.sizes.example(size));
  return spec(node.dtype, sizes);
}

void require_type(const ir::Graph& graph, const ir::Node& node, const View& view,
                  const std::string& label) {
  const View expected = example_of(graph, node);
  if (view.dtype == expected.dtype && view.sizes == expected.sizes) return;
  const char* what = view.dtype != expected.dtype     ? "dtype"
                     : view.rank() != expected.rank() ? "rank"
                                                      : "shape";
  fail("{} has the wrong {}: it is {}, but must be {}", label, what, to_string(view),
       to_string(expected));
}

bool is_dense(const View& view, const std::vector<int>& order) {
  int64_t dense = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (view.sizes[*axis] != 1 && view.strides[*axis] != dense) return false;
    dense *= view.sizes[*axis];
  }
  return true;
}

}  // namespace

void bind_arguments(ir::Graph& graph, Arguments arguments, std::span<const ArgumentAxis> varying) {
  if (arguments.size() != graph.arguments.size()) {
    fail("{} takes {} arguments, but got {}", graph.name, graph.arguments.size(), arguments.size());
  }
  for (const auto& [argument, axis] : varying) {
    const ir::Shape& shape = graph[graph.arguments[argument].node].shape;
    if (axis < std::ssize(shape)) graph.sizes.let_vary(shape[axis]);
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    ir::Argument& bound = graph.arguments[i];
    const ir::Node& node = graph[bound.node];
    const View& view = arguments[i].view;
    const std::string label = runtime::argument_label(i, node.name) + " of " + graph.name;
    if (node.as<ir::ScalarInput>() != nullptr) {
      if (arguments[i].is_tensor()) fail("{} must be a number, but is a tensor", label);
      if (node.dtype == i64 && arguments[i].kind == Argument::Kind::Float) {
        fail("{} must be an integer, but is the float {}", label, arguments[i].real);
      }
      continue;
    }
    if (!arguments[i].is_tensor()) fail("{} must be a tensor, but is a number", label);
    require_type(graph, node, view, label);
    for (int axis = 0; axis < view.rank(); ++axis) {
      // A size such as N - 1 may come to 0 or 1, and the strides below rely on that.
      if (view.sizes[axis] <= 1) {
        graph.sizes.pin(node.shape[axis], "an axis is empty or has size 1");
      }
    }
    bound.alignment = checked_alignment(view, label);
    bound.strides = view.elements() == 0 ? ir::row_major_strides(node.shape)
                                         : symbolic_strides(view, node, graph.sizes);
  }
}

bool bind_outputs(ir::Graph& graph, Views outputs) {
  if (outputs.size() != graph.outputs.size()) {
    fail("{} has {} outputs, but got {}", graph.name, graph.outputs.size(), outputs.size());
  }
  bool changed = false;
  for (size_t i = 0; i < outputs.size(); ++i) {
    ir::Output& output = graph.outputs[i];
    const View& view = outputs[i];
    const std::string label = runtime::output_label(i, output.name) + " of " + graph.name;
    require_type(graph, graph[output.node], view, label);
    std::vector<int> order;
    if (!runtime::is_row_major(view)) order = axes_from_outermost(view);
    if (!is_dense(view, order)) {
      fail(
          "{} is {}, but its strides must be positive, with no gaps or overlaps; to write a "
          "strided view, pass it as an argument and `update` it",
          label, to_string(view));
    }
    const int alignment = checked_alignment(view, label);
    changed |= output.may_alias || order != output.order || alignment != output.alignment;
    output.may_alias = false;
    output.order = order;
    output.alignment = alignment;
  }
  return changed;
}

}  // namespace polywell::compiler
