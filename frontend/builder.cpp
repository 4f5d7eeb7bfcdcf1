#include "frontend/builder.h"

#include <algorithm>
#include <numeric>

#include "frontend/gradient/gradient.h"
#include "frontend/limits.h"
#include "support/error.h"

namespace polywell::frontend {

using ir::Expr;
using ir::ScalarOp;

namespace {

Val add_node(ir::Operation operation, DType dtype, const ir::Shape& shape,
             std::vector<ir::NodeId> operands = {}) {
  return Trace::current().add(std::move(operation), dtype, shape, std::move(operands));
}

ir::Shape shape_of(const Factor& factor) {
  return factor.value ? factor.value.shape() : ir::Shape{};
}

DType dtype_of(const Factor& a, const Factor& b) { return (a.value ? a : b).value.dtype(); }

ir::NodeId spread(const Factor& factor, DType dtype, const ir::Shape& shape) {
  return (factor.value ? broadcast(factor.value, shape) : constant(dtype, factor.number, shape))
      .node;
}

}  // namespace

ir::Sizes& sizes() { return Trace::current().sizes(); }

int64_t example(const Expr& expr) {
  const auto value = expr.constant();
  return value ? *value : sizes().example(expr);
}

bool equal(const Expr& a, const Expr& b, std::string_view reason) {
  if (a.constant() && b.constant()) return a == b;
  return a == b || sizes().equal(a, b, reason);
}

bool at_most(const Expr& a, const Expr& b, std::string_view reason) {
  if (a.constant() && b.constant()) return a.offset() <= b.offset();
  return sizes().at_most(a, b, reason);
}

bool same_shape(const ir::Shape& a, const ir::Shape& b) {
  return std::ranges::equal(
      a, b, [](const Expr& x, const Expr& y) { return equal(x, y, "two shapes are the same"); });
}

ir::Shape settle(ir::Shape shape) {
  check_shape(shape);
  for (Expr& extent : shape) {
    if (example(extent) > 0) {
      at_most(1, extent, "an axis is not empty");
    } else {
      equal(extent, 0, "an axis is empty");
      extent = 0;
    }
  }
  return sizes().resolve(shape);
}

bool is_empty(const ir::Shape& shape) { return std::ranges::find(shape, Expr(0)) != shape.end(); }

int wrap_axis(int64_t axis, int rank) {
  const int count = std::max(rank, 1);
  if (axis < -count || axis >= count) {
    fail("axis {} is out of range: expected {} to {}", axis, -count, count - 1);
  }
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

AxisList axis_range(int first, int end) {
  AxisList axes(std::max(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Val constant(DType dtype, double value, const ir::Shape& shape) {
  return constant(ir::Number::of(dtype, value), shape);
}

Val constant(const ir::Number& value, const ir::Shape& shape) {
  return add_node(ir::Constant{{value}}, value.dtype, shape);
}

Val iota(const Expr& value, DType dtype, const ir::Shape& shape) {
  const auto known = is_empty(shape) ? 0 : value.constant();
  if (!known) return add_node(ir::Iota{value}, dtype, shape);
  return constant(ir::Number::of_integer(dtype, dtype == boolean ? *known >= 0 : *known), shape);
}

Val positions_along(int axis, const ir::Shape& shape) {
  return iota(ir::identity_index(shape)[axis], i64, shape);
}

std::optional<double> constant_value(Val x) {
  const auto* known = Trace::current().graph()[x.node].as<ir::Constant>();
  if (known == nullptr || known->elements.size() != 1) return std::nullopt;
  return known->elements[0].value();
}

Val convert(Val x, DType dtype) {
  if (x.dtype() == dtype) return {x.node};
  return add_node(ir::Map{ScalarOp::Cast}, dtype, x.shape(), {x.node});
}

Val reinterpret(Val x, DType dtype) {
  if (x.dtype() == dtype) return {x.node};
  return add_node(ir::Map{ScalarOp::Bitcast}, dtype, x.shape(), {x.node});
}

Val twin_of(Val x) {
  return {add_node(ir::Map{ScalarOp::Cast}, x.dtype(), x.shape(), {x.node}).node, x.is_scalar};
}

Val map(ScalarOp op, Val x) { return add_node(ir::Map{op}, x.dtype(), x.shape(), {x.node}); }

Val map(ScalarOp op, Factor a, Factor b) {
  const DType dtype = dtype_of(a, b);
  const ir::Shape shape = broadcast_shapes(shape_of(a), shape_of(b));
  return add_node(ir::Map{op}, ir::info(op).is(ir::kCompares) ? boolean : dtype, shape,
                  {spread(a, dtype, shape), spread(b, dtype, shape)});
}

Val choose(Val condition, Factor a, Factor b) {
  const DType dtype = dtype_of(a, b);
  const ir::Shape shape =
      broadcast_shapes(condition.shape(), broadcast_shapes(shape_of(a), shape_of(b)));
  return add_node(
      ir::Map{ScalarOp::Where}, dtype, shape,
      {broadcast(condition, shape).node, spread(a, dtype, shape), spread(b, dtype, shape)});
}

Val clamp(Val x, Val low, Val high) {
  const Val raised = low ? max(x, low) : x;
  return differentiated_as(high ? min(raised, high) : raised, [=] {
    const Val above = low ? choose(x > low, x, low) : x;
    return high ? choose(above < high, above, high) : above;
  });
}

Val reindex(Val x, const ir::Shape& shape, const ir::Index& index, std::vector<Expr> valid,
            Val otherwise) {
  if (is_empty(shape)) return constant(x.dtype(), 0, shape);
  if (is_empty(x.shape())) return broadcast(otherwise, shape);
  std::erase_if(valid, ir::provably_nonnegative);
  std::vector<ir::NodeId> operands = {x.node};
  if (!valid.empty()) operands.push_back(broadcast(otherwise, shape).node);
  return add_node(ir::Reindex{index, std::move(valid)}, x.dtype(), shape, std::move(operands));
}

bool stretches(const Expr& from, const Expr& to) {
  if (from == 1) return true;
  return from != to && example(from) == 1 && example(to) != 1 &&
         equal(from, 1, "an axis broadcasts");
}

ir::Shape broadcast_shapes(const ir::Shape& a, const ir::Shape& b) {
  if (a == b || b.empty()) return a;
  const bool a_is_longer = a.size() >= b.size();
  ir::Shape result = a_is_longer ? a : b;
  auto extent = result.rbegin();
  for (auto x = a.rbegin(), y = b.rbegin(); x != a.rend() && y != b.rend(); ++x, ++y, ++extent) {
    if (stretches(*x, *y)) {
      *extent = *y;
    } else if (stretches(*y, *x) || equal(*x, *y, "two operands have the same size")) {
      *extent = *x;
    } else {
      fail("the shapes {} and {} do not broadcast: sizes {} and {} differ", describe(a),
           describe(b), example(*x), example(*y));
    }
  }
  check_shape(result);
  return sizes().resolve(result);
}

Val broadcast(Val x, const ir::Shape& shape) {
  const ir::Shape from = x.shape();
  const ir::Shape to = sizes().resolve(shape);
  if (from == to) return {x.node};
  const auto refuse = [&] {
    fail("the shape {} does not broadcast to {}", describe(from), describe(to));
  };
  if (from.size() > to.size()) refuse();
  ir::Index index;
  for (const Expr& extent : from) {
    const int axis = static_cast<int>(to.size() - from.size() + index.size());
    const bool repeats = stretches(extent, to[axis]);
    if (!repeats && !equal(extent, to[axis], "two operands have the same size")) refuse();
    index.push_back(repeats ? 0 : Expr::axis(axis, to[axis]));
  }
  return reindex(x, to, index);
}

Val broadcast_from(Val x, int first_axis, const ir::Shape& shape) {
  const int rank = static_cast<int>(shape.size()) - first_axis;
  return broadcast(insert_axes(x, axis_range(x.rank(), rank)), shape);
}

Val insert_axes(Val x, const AxisList& axes) {
  if (axes.empty()) return x;
  ir::Shape shape = x.shape();
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  check_shape(shape);
  ir::Index index = ir::identity_index(shape);
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) index.erase(index.begin() + *axis);
  return reindex(x, shape, index);
}

Val drop_axes(Val x, const AxisList& axes) {
  if (axes.empty()) return x;
  ir::Shape shape = x.shape();
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) shape.erase(shape.begin() + *axis);
  ir::Index index = ir::identity_index(shape);
  for (const int axis : axes) index.insert(index.begin() + axis, 0);
  return reindex(x, shape, index);
}

Val split_axis(Val x, int axis, const Expr& outer, const Expr& inner) {
  ir::Shape shape = x.shape();
  shape[axis] = inner;
  shape.insert(shape.begin() + axis, outer);
  shape = settle(shape);
  ir::Index index = ir::identity_index(shape);
  index[axis] = index[axis] * shape[axis + 1] + index[axis + 1];
  index.erase(index.begin() + axis + 1);
  return reindex(x, shape, index);
}

Val join_axes(Val x, int axis) {
  ir::Shape shape = x.shape();
  const Expr inner = shape[axis + 1];
  shape[axis] = shape[axis] * inner;
  shape.erase(shape.begin() + axis + 1);
  if (is_empty(shape)) return constant(x.dtype(), 0, shape);
  ir::Index index = ir::identity_index(shape);
  const Expr position = index[axis];
  index[axis] = position % inner;
  index.insert(index.begin() + axis, position / inner);
  return with_gradient(reindex(x, shape, index), x, [=](Val gradient, Val) {
    return split_axis(gradient, axis, x.shape()[axis], x.shape()[axis + 1]);
  });
}

Val permute_axes(Val x, const AxisList& order) {
  const ir::Shape from = x.shape();
  ir::Shape shape;
  ir::Index index(from.size());
  for (const int axis : order) {
    index[axis] = Expr::axis(static_cast<int>(shape.size()), from[axis]);
    shape.push_back(from[axis]);
  }
  return reindex(x, shape, index);
}

Val swap_axes(Val x, int a, int b) {
  if (a == b) return x;
  AxisList order = axis_range(0, x.rank());
  std::swap(order[a], order[b]);
  return permute_axes(x, order);
}

Val flip_axes(Val x, const AxisList& axes) {
  const ir::Shape shape = x.shape();
  ir::Index index = ir::identity_index(shape);
  for (const int axis : axes) index[axis] = shape[axis] - 1 - index[axis];
  return reindex(x, shape, index);
}

Val narrow(Val x, int axis, const Expr& start, const Expr& length, const Expr& step) {
  ir::Shape shape = x.shape();
  shape[axis] = length;
  shape = settle(shape);
  ir::Index index = ir::identity_index(shape);
  index[axis] = start + index[axis] * step;
  return reindex(x, shape, index);
}

Val concatenate(std::span<const Val> parts, int axis) {
  // Halving keeps the tests for one element few, and lets a kernel that is too large be cut into
  // pieces that each hold only their own elements.
  constexpr size_t kMostInAChain = 4;
  if (parts.size() > kMostInAChain) {
    const Val halves[] = {concatenate(parts.first(parts.size() / 2), axis),
                          concatenate(parts.subspan(parts.size() / 2), axis)};
    return concatenate(halves, axis);
  }
  ir::Shape shape = parts[0].shape();
  for (const Val& part : parts.subspan(1)) shape[axis] = shape[axis] + part.shape()[axis];
  shape = settle(shape);
  const ir::Index at = ir::identity_index(shape);

  Val rest = constant(parts[0].dtype(), 0, shape);
  Expr end = shape[axis];
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    const Expr start = end - part->shape()[axis];
    ir::Index index = at;
    index[axis] = at[axis] - start;
    rest = reindex(*part, shape, index, {index[axis], end - 1 - at[axis]}, rest);
    end = start;
  }
  // Plain slices, where the derived gradient would mask each by all parts before it.
  return with_rule(rest, [axis, all = std::vector(parts.begin(), parts.end())](Val gradient, Val) {
    Flows flows;
    Expr start = 0;
    for (const Val& part : all) {
      flows.push_back({part, narrow(gradient, axis, start, part.shape()[axis])});
      start = start + part.shape()[axis];
    }
    return flows;
  });
}

Val gather_along(Val x, int axis, Val index, ir::Bounds bounds) {
  const ir::Shape shape = index.shape();
  if (is_empty(shape)) return constant(x.dtype(), 0, shape);
  if (is_empty(x.shape())) fail("every index is outside the empty axis {}", axis);
  return add_node(ir::Gather{axis, bounds}, x.dtype(), shape, {x.node, index.node});
}

Val scatter(Val base, Val source, ir::Scatter how, const std::vector<Val>& positions, Val mask) {
  if (is_empty(source.shape())) return base;
  for (const int axis : how.axes) {
    if (base.shape()[axis] == 0) fail("every index is outside the empty axis {}", axis);
  }
  const DType dtype = base.dtype();
  if (dtype == boolean && how.combiner == ir::Combiner::Sum) how.combiner = ir::Combiner::Max;
  if (dtype == boolean && how.combiner == ir::Combiner::Product) how.combiner = ir::Combiner::Min;
  std::vector operands = {base.node,
                          convert(source, how.combiner ? compute_dtype(dtype) : dtype).node};
  for (const Val& each : positions) operands.push_back(each.node);
  if (mask) operands.push_back(mask.node);
  return add_node(std::move(how), dtype, base.shape(), std::move(operands));
}

Val scan(ir::Recurrence recurrence, Val x, int axis, Val factors) {
  if (x.rank() == 0 || is_empty(x.shape())) return x;
  std::vector operands = {x.node};
  if (factors) operands.push_back(factors.node);
  return add_node(ir::Scan{recurrence, axis}, x.dtype(), x.shape(), std::move(operands));
}

Val order(Val x, ir::Order how, const Expr& length) {
  ir::Shape shape = x.shape();
  shape[how.axis] = length;
  shape = settle(shape);
  const DType dtype = how.gives_positions ? i64 : x.dtype();
  return is_empty(shape) ? constant(dtype, 0, shape) : add_node(how, dtype, shape, {x.node});
}

Val sums_of_products(Val a, Val b, ir::Dot how, DType dtype) {
  const ir::Shape left = a.shape(), right = b.shape();
  ir::Shape shape(left.begin(), left.end() - how.depth);
  shape.insert(shape.end(), right.begin() + how.batch, right.end() - how.depth);
  check_shape(shape);
  if (is_empty(left) || is_empty(right)) return constant(dtype, 0, shape);
  if (const int axes = static_cast<int>(shape.size()) + how.depth; axes > kMaxRank) {
    fail("the {} axes of a product, kept and summed, pass the limit of {}", axes, kMaxRank);
  }
  return add_node(how, dtype, shape, {a.node, b.node});
}

Val reduce(ir::Combiner combiner, Val x, const AxisList& axes) {
  const bool finds_position = combiner == ir::Combiner::ArgMax || combiner == ir::Combiner::ArgMin;
  ir::Shape shape = x.shape();
  if (axes.empty()) return finds_position ? constant(i64, 0, shape) : x;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) shape.erase(shape.begin() + *axis);
  const DType dtype = finds_position ? i64 : x.dtype();
  return insert_axes(add_node(ir::Reduce{combiner, axes}, dtype, shape, {x.node}), axes);
}

Expr count_over(Val x, const AxisList& axes) {
  const ir::Shape shape = x.shape();
  Expr count = 1;
  for (const int axis : axes) count = count * shape[axis];
  return count;
}

Val mean_over(Val x, const AxisList& axes) {
  return sum_over(x, axes) / convert(iota(count_over(x, axes)), x.dtype());
}

Moments::Moments(Val x, const AxisList& axes)
    : count(count_over(x, axes)),
      mean(mean_over(x, axes)),
      centred(x - mean),
      // The squares are least around the mean, so nothing flows through that.
      squares(with_gradient(
          sum_over(centred * centred, axes), x,
          [deviations = centred](Val gradient, Val) { return 2 * gradient * deviations; })) {}

Val Moments::variance(double correction) const {
  const Val freedom = correction == 0 || correction == 1
                          ? iota(ir::max(count - static_cast<int64_t>(correction), 0))
                          : max(convert(iota(count), f64) - correction, 0);
  return squares / convert(freedom, squares.dtype());
}

}  // namespace polywell::frontend
