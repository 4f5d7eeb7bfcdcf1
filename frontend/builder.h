#pragma once

// The vocabulary in which ops are defined: each function adds a few nodes to the current trace.
// Operands broadcast, but nothing here promotes: dtypes must already agree.

#include <span>
#include <vector>

#include "frontend/trace_state.h"

namespace polywell::frontend {

using AxisList = std::vector<int>;

// Sizes. An answer that is not certain becomes a guard, so ask only what matters.

ir::Sizes& sizes();
int64_t example(const ir::Expr& expr);
bool equal(const ir::Expr& a, const ir::Expr& b, std::string_view reason);
bool at_most(const ir::Expr& a, const ir::Expr& b, std::string_view reason);
bool same_shape(const ir::Shape& a, const ir::Shape& b);

/// Makes a computed shape fit for a node: within the limits, each size positive or a constant 0.
ir::Shape settle(ir::Shape shape);
bool is_empty(const ir::Shape& shape);

/// Counts a negative axis from the end. As in PyTorch, a 0-dim tensor has the axis 0.
int wrap_axis(int64_t axis, int rank);
/// first, first + 1, ... up to but without `end`.
AxisList axis_range(int first, int end);

// Sources.

Val constant(DType dtype, double value, const ir::Shape& shape = {});
Val constant(const ir::Number& value, const ir::Shape& shape = {});
/// An expression over the axes of the shape: its value as i64, or `value >= 0` as bool.
Val iota(const ir::Expr& value, DType dtype = i64, const ir::Shape& shape = {});
/// Each element's position along an axis, as i64.
Val positions_along(int axis, const ir::Shape& shape);
/// The number, if the value is one constant element.
std::optional<double> constant_value(Val x);

// Arithmetic.

/// The dtype in which arithmetic on this one runs.
constexpr DType compute_dtype(DType dtype) { return is_narrow_float(dtype) ? f32 : dtype; }

Val convert(Val x, DType dtype);
inline Val widen(Val x) { return convert(x, compute_dtype(x.dtype())); }
Val reinterpret(Val x, DType dtype);
/// The same elements in a node of their own, which a gradient can tell from x. It costs nothing.
Val twin_of(Val x);

/// An operand of a formula. A number takes the dtype of the other operands.
struct Factor {
  Factor(Val value) : value(value) {}
  Factor(double number) : number(number) {}

  Val value;
  double number = 0;
};

Val map(ir::ScalarOp op, Val x);
Val map(ir::ScalarOp op, Factor a, Factor b);
Val choose(Val condition, Factor a, Factor b);

inline Val operator+(Factor a, Factor b) { return map(ir::ScalarOp::Add, a, b); }
inline Val operator-(Factor a, Factor b) { return map(ir::ScalarOp::Sub, a, b); }
inline Val operator*(Factor a, Factor b) { return map(ir::ScalarOp::Mul, a, b); }
inline Val operator/(Factor a, Factor b) { return map(ir::ScalarOp::Div, a, b); }
inline Val operator-(Val x) { return map(ir::ScalarOp::Neg, x); }
inline Val operator==(Factor a, Factor b) { return map(ir::ScalarOp::Eq, a, b); }
inline Val operator!=(Factor a, Factor b) { return map(ir::ScalarOp::Ne, a, b); }
inline Val operator<(Factor a, Factor b) { return map(ir::ScalarOp::Lt, a, b); }
inline Val operator<=(Factor a, Factor b) { return map(ir::ScalarOp::Le, a, b); }
inline Val operator>(Factor a, Factor b) { return b < a; }
inline Val operator>=(Factor a, Factor b) { return b <= a; }
inline Val operator&(Factor a, Factor b) { return map(ir::ScalarOp::And, a, b); }
inline Val operator|(Factor a, Factor b) { return map(ir::ScalarOp::Or, a, b); }
inline Val operator~(Val x) { return map(ir::ScalarOp::Not, x); }

inline Val max(Factor a, Factor b) { return map(ir::ScalarOp::Max, a, b); }
inline Val min(Factor a, Factor b) { return map(ir::ScalarOp::Min, a, b); }
inline Val abs(Val x) { return map(ir::ScalarOp::Abs, x); }
inline Val sqrt(Val x) { return map(ir::ScalarOp::Sqrt, x); }
inline Val rsqrt(Val x) { return map(ir::ScalarOp::Rsqrt, x); }
inline Val exp(Val x) { return map(ir::ScalarOp::Exp, x); }
inline Val expm1(Val x) { return map(ir::ScalarOp::Expm1, x); }
inline Val log(Val x) { return map(ir::ScalarOp::Log, x); }
inline Val log1p(Val x) { return map(ir::ScalarOp::Log1p, x); }
inline Val tanh(Val x) { return map(ir::ScalarOp::Tanh, x); }
inline Val sigmoid(Val x) { return map(ir::ScalarOp::Sigmoid, x); }
/// Either bound may be absent. At a bound, the gradient is that bound's.
Val clamp(Val x, Val low, Val high);
/// 0 for NaN.
inline Val sign_of(Val x) { return convert(x > 0, x.dtype()) - convert(x < 0, x.dtype()); }

// Views.

/// x at `index`, where all of `valid` are >= 0, and `otherwise` elsewhere. The shape is settled.
Val reindex(Val x, const ir::Shape& shape, const ir::Index& index, std::vector<ir::Expr> valid = {},
            Val otherwise = {});

/// Whether an axis of size `from` broadcasts to `to` by repeating its one element.
bool stretches(const ir::Expr& from, const ir::Expr& to);
ir::Shape broadcast_shapes(const ir::Shape& a, const ir::Shape& b);
Val broadcast(Val x, const ir::Shape& shape);
/// Likewise, but the axes of x are those of the shape from `first_axis` on, not its last.
Val broadcast_from(Val x, int first_axis, const ir::Shape& shape);

/// Inserts axes of size 1, at these sorted positions of the result; or drops such axes.
Val insert_axes(Val x, const AxisList& axes);
Val drop_axes(Val x, const AxisList& axes);
inline Val with_an_axis(Val x) { return x.rank() == 0 ? insert_axes(x, {0}) : x; }

/// An axis as two, whose product the caller knows it to be; or an axis and the next as one.
Val split_axis(Val x, int axis, const ir::Expr& outer, const ir::Expr& inner);
Val join_axes(Val x, int axis);

Val permute_axes(Val x, const AxisList& order);
Val swap_axes(Val x, int a, int b);
Val flip_axes(Val x, const AxisList& axes);
/// `length` positions of an axis, which the caller knows to exist.
Val narrow(Val x, int axis, const ir::Expr& start, const ir::Expr& length,
           const ir::Expr& step = 1);
/// The parts share their dtype and all other sizes.
Val concatenate(std::span<const Val> parts, int axis);

// Positions that are data.

/// x at the positions that `index` gives along an axis. Their other sizes are the same.
Val gather_along(Val x, int axis, Val index, ir::Bounds bounds = ir::Bounds::Checked);
/// The source is converted as the base needs it. The positions and the mask have its shape.
Val scatter(Val base, Val source, ir::Scatter how, const std::vector<Val>& positions = {},
            Val mask = {});

// Along one axis.

/// x is no narrow float. `factors`, of its shape, are those of a Linear recurrence.
Val scan(ir::Recurrence recurrence, Val x, int axis, Val factors = {});
/// The first `length`, which the caller knows to exist.
Val order(Val x, ir::Order how, const ir::Expr& length);

/// A Dot, whose operands' batch and depth the caller knows to agree.
Val sums_of_products(Val a, Val b, ir::Dot how, DType dtype);

// Reductions. They keep the sorted `axes`, with size 1, so that the result broadcasts against x.

Val reduce(ir::Combiner combiner, Val x, const AxisList& axes);
ir::Expr count_over(Val x, const AxisList& axes);
inline Val sum_over(Val x, const AxisList& axes) { return reduce(ir::Combiner::Sum, x, axes); }
inline Val max_over(Val x, const AxisList& axes) { return reduce(ir::Combiner::Max, x, axes); }
Val mean_over(Val x, const AxisList& axes);

/// In the two-pass form, from which the compiler finds Welford's.
struct Moments {
  Moments(Val x, const AxisList& axes);
  Val variance(double correction = 0) const;

  ir::Expr count;
  Val mean;
  Val centred;
  Val squares;  ///< The sum of those of `centred`.
};

}  // namespace polywell::frontend
