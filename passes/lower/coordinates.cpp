#include "passes/lower/coordinates.h"

#include <algorithm>
#include <bit>

namespace polywell::passes {

using namespace ir;

Coordinates::Coordinates(Context& context, const LoopNest& nest, const Layout& layout)
    : nest_(nest), layout_(layout), axes_(layout.count(Level::Unroll)) {
  KernelBuilder& b = context.builder;
  const Type index{b.index_type()};
  thread_ = context.indices.variable(b.emit(Opcode::ThreadId, index), layout.extent(Level::Thread));
  block_ = context.indices.variable(b.emit(Opcode::BlockId, index), layout.blocks());
  for (const Dimension& dimension : layout.dimensions) {
    digits_.emplace_back(dimension.digits.size());
  }

  // Each digit gets its own variable, so that the algebra knows its range and sees no division.
  const auto take_digits = [&](Level level, Expr& number, Expr& remaining, bool reversed) {
    const int count = std::ssize(layout.dimensions);
    for (int step = 0; step < count; ++step) {
      const int d = reversed ? count - 1 - step : step;
      for (size_t k = 0; k < digits_[d].size(); ++k) {
        const Digit& digit = layout.dimensions[d].digits[k];
        if (digit.level != level) continue;
        const bool is_last = remaining == digit.extent;
        const ValueId value = context.indices.lower(is_last ? number : number % digit.extent);
        if (b[value].opcode == Opcode::Index) {
          b.label(value, std::string(level == Level::Thread ? "thread_" : "block_") + "xyzw"[d]);
        }
        digits_[d][k] = context.indices.variable(value, digit.extent);
        number = is_last ? 0 : number / digit.extent;
        remaining = remaining / digit.extent;
      }
    }
  };
  Expr number = thread_;
  Expr remaining = layout.extent(Level::Thread);
  take_digits(Level::Thread, number, remaining, false);
  number = block_;
  remaining = layout.blocks();
  take_digits(Level::Cluster, number, remaining, layout.reversed_blocks);
  take_digits(Level::Grid, number, remaining, layout.reversed_blocks);
  if (lanes() > 1) digits_[0][0] = lane_variable(lanes());
}

Coordinates::Threads Coordinates::threads_along(int dimension) const {
  int stride = 1;
  for (int d = 0; d < dimension; ++d) stride *= layout_.dimensions[d].count(Level::Thread);
  return {stride, layout_.dimensions[dimension].count(Level::Thread)};
}

DimensionSet Coordinates::dimensions_of(AxisSet axes) const {
  DimensionSet set = 0;
  for (size_t d = 0; d < layout_.dimensions.size(); ++d) {
    for (const int axis : layout_.dimensions[d].axes) set |= (axes >> axis & 1) << d;
    // Which columns a thread has depends on its row, if rows are shifted.
    if ((set >> d & 1) != 0) axes |= axes_in(layout_.dimensions[d].shift);
  }
  return set;
}

DimensionSet Coordinates::dimensions_of(Span span) const {
  DimensionSet set = 0;
  for (size_t d = 0; d < layout_.dimensions.size(); ++d) {
    if (span == Span::Full || layout_.dimensions[d].reduced == (span == Span::Column)) {
      set |= 1U << d;
    }
  }
  return set;
}

int Coordinates::unrolled(int dimension, Copy copy) const {
  for (int d = 0; d < dimension; ++d) copy /= layout_.dimensions[d].count(Level::Unroll);
  return copy % layout_.dimensions[dimension].count(Level::Unroll);
}

Copy Coordinates::restrict(Copy copy, DimensionSet dimensions) const {
  Copy result = 0;
  int stride = 1;
  for (size_t d = 0; d < layout_.dimensions.size(); ++d) {
    const int count = layout_.dimensions[d].count(Level::Unroll);
    if ((dimensions >> d & 1) != 0) result += copy / stride % count * stride;
    stride *= count;
  }
  return result;
}

std::vector<Copy> Coordinates::copies(DimensionSet dimensions) const {
  std::vector<Copy> result;
  for (Copy copy = 0; copy < std::ssize(axes_); ++copy) {
    if (restrict(copy, dimensions) == copy) result.push_back(copy);
  }
  return result;
}

Expr Coordinates::digit(int dimension, Level level) const {
  const std::vector<Digit>& digits = layout_.dimensions[dimension].digits;
  const auto found = std::ranges::find(digits, level, &Digit::level);
  return found == digits.end() ? 0 : digits_[dimension][found - digits.begin()];
}

void Coordinates::set_iteration(int dimension, int digit, const Expr& iteration) {
  digits_[dimension][digit] = iteration;
  for (auto& axes : axes_) axes.clear();
}

Expr Coordinates::position(int d, Copy copy, bool within_tile) const {
  const Dimension& dimension = layout_.dimensions[d];
  Expr position = 0;
  for (size_t k = dimension.digits.size(); k-- > 0;) {
    const Digit& digit = dimension.digits[k];
    if (within_tile && digit.level > Level::Thread) continue;
    position = position * digit.extent +
               (digit.level == Level::Unroll ? unrolled(d, copy) : digits_[d][k]);
  }
  return position - substitute(dimension.shift, [&](const Atom& variable) -> std::optional<Expr> {
           if (variable.kind != Atom::Kind::Axis) return std::nullopt;
           return axis(variable.number, copy);
         });
}

Mask Coordinates::bounds(DimensionSet dimensions, Copy copy) const {
  Mask mask;
  for (int d = 0; d < std::ssize(layout_.dimensions); ++d) {
    if ((dimensions >> d & 1) == 0) continue;
    const Expr at = position(d, copy);
    for (const Expr& condition : {at, extent_of(nest_, layout_.dimensions[d]) - 1 - at}) {
      if (!provably_nonnegative(condition)) mask.push_back(condition);
    }
  }
  return mask;
}

Expr Coordinates::axis(int axis, Copy copy) const {
  axes_[copy].resize(nest_.axes.size());
  if (!axes_[copy][axis]) {
    const int d = std::countr_zero(dimensions_of(AxisSet{1} << axis));
    const std::vector<int>& members = layout_.dimensions[d].axes;
    Shape extents;
    for (const int member : members) extents.push_back(nest_.axes[member].extent);
    const Index index = unflatten(position(d, copy), extents);
    for (size_t k = 0; k < members.size(); ++k) axes_[copy][members[k]] = index[k];
  }
  return *axes_[copy][axis];
}

}  // namespace polywell::passes
