#include "passes/lower/coordinates.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "passes/lower/vectorize.h"

namespace polywell::passes {

using namespace ir;

Coordinates::Coordinates(KernelContext& context, const Shape& extents, const Layout& layout)
    : extents_(extents),
      layout_(layout),
      lanes_(layout.count(Level::Vector)),
      unrolled_(layout.digits_at(Level::Unroll)),
      axes_(layout.count(Level::Unroll)) {
  KernelBuilder& b = context.builder;
  const Type index{b.index_type()};
  for (const Dimension& dimension : layout.dimensions) {
    digits_.emplace_back(dimension.digits.size());
  }

  // Each digit gets its own variable, so that the algebra knows its range and sees no division.
  const auto take_digits = [&](const std::vector<PlacedDigit>& digits, Expr number,
                               std::string_view name) {
    for (const PlacedDigit& digit : digits) {
      const bool is_last = &digit == &digits.back();
      const ValueId value = context.indices.lower(is_last ? number : number % digit.extent);
      if (b[value].opcode == Opcode::Index) {
        b.label(value, fmt::format("{}_{}", name, "xyzw"[std::min(digit.dimension, 3)]));
      }
      digits_[digit.dimension][digit.position] = context.indices.variable(value, digit.extent);
      if (!is_last) number = number / digit.extent;
    }
  };
  thread_ = context.indices.variable(b.emit(Opcode::ThreadId, index), layout.extent(Level::Thread));
  const Expr block = context.indices.variable(b.emit(Opcode::BlockId, index), layout.blocks());
  take_digits(layout.digits_at(Level::Thread), thread_, "thread");
  take_digits(layout.block_digits(), block, "block");
  for (const PlacedDigit& digit : layout.digits_at(Level::Vector)) {
    digits_[digit.dimension][digit.position] = lane_variable(lanes_) / digit.stride % digit.extent;
    with_lanes_ |= only(digit.dimension);
  }
}

int Coordinates::lanes_along(DimensionSet dimensions) const {
  return (dimensions & with_lanes_) != 0 ? lanes_ : 1;
}

Expr Coordinates::thread_bits(int bits) const {
  Expr number = 0;
  int64_t weight = 1;
  for (auto rest = static_cast<unsigned>(bits & (layout_.count(Level::Thread) - 1)); rest != 0;) {
    const int first = std::countr_zero(rest);
    const int run = 1 << std::countr_one(rest >> first);
    number = number + thread_ / (1 << first) % run * weight;
    weight *= run;
    rest &= ~((run - 1) << first);
  }
  return number;
}

DimensionSet Coordinates::dimensions_of(AxisSet axes) const {
  const DimensionSet own = layout_.dimensions_of(axes);
  // Which columns a thread has depends on its row, if rows are shifted.
  AxisSet shifting = 0;
  for (int d = 0; d < std::ssize(layout_.dimensions); ++d) {
    if (contains(own, d)) shifting |= axes_in(layout_.dimensions[d].shift);
  }
  return shifting == 0 ? own : own | layout_.dimensions_of(shifting);
}

DimensionSet Coordinates::without_axes() const {
  return (only(std::ssize(layout_.dimensions)) - 1) & ~layout_.dimensions_of(~AxisSet{0});
}

Copy Coordinates::restrict(Copy copy, DimensionSet dimensions) const {
  Copy result = 0;
  for (const PlacedDigit& digit : unrolled_) {
    if (contains(dimensions, digit.dimension)) result += digit.of(copy) * digit.stride.offset();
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

Expr Coordinates::digit_at(int dimension, int position, Copy copy) const {
  for (const PlacedDigit& digit : unrolled_) {
    if (digit.dimension == dimension && digit.position == position) return digit.of(copy);
  }
  return digits_[dimension][position];
}

Expr Coordinates::digit(const PlacedDigit& digit, Copy copy) const {
  return digit_at(digit.dimension, digit.position, copy);
}

void Coordinates::set_step(const PlacedDigit& loop, const Expr& step) {
  digits_[loop.dimension][loop.position] = step;
  for (auto& axes : axes_) axes.clear();
}

Mask Coordinates::is_first(Level level, DimensionSet dimensions) const {
  Mask mask;
  for (const PlacedDigit& each : layout_.digits_at(level)) {
    if (contains(dimensions, each.dimension)) mask.push_back(-digit(each));
  }
  return mask;
}

Expr Coordinates::position(int d, Copy copy) const {
  const Dimension& dimension = layout_.dimensions[d];
  Expr position = 0;
  for (int k = std::ssize(dimension.digits); k-- > 0;) {
    position = position * dimension.digits[k].extent + digit_at(d, k, copy);
  }
  return position - substitute(dimension.shift, [&](const Atom& variable) -> std::optional<Expr> {
           if (!variable.is(Variable::Axis)) return std::nullopt;
           return axis(variable.number, copy);
         });
}

Expr Coordinates::origin(int d) const {
  const std::vector<Digit>& digits = layout_.dimensions[d].digits;
  Expr position = 0;
  for (int k = std::ssize(digits); k-- > 0;) {
    const bool counts_blocks = digits[k].level == Level::Cluster || digits[k].level == Level::Grid;
    position = position * digits[k].extent + (counts_blocks ? digits_[d][k] : 0);
  }
  return position;
}

Mask Coordinates::bounds(DimensionSet dimensions, Copy copy) const {
  Mask mask;
  for (int d = 0; d < std::ssize(layout_.dimensions); ++d) {
    if (!contains(dimensions, d)) continue;
    const Expr at = position(d, copy);
    for (const Expr& condition : {at, extent(d) - 1 - at}) {
      if (!provably_nonnegative(condition)) mask.push_back(condition);
    }
  }
  return mask;
}

Index Coordinates::axes_at(int d, const Expr& position) const {
  Shape extents;
  for (const int member : layout_.dimensions.at(d).axes) extents.push_back(extents_[member]);
  return unflatten(position, extents);
}

Expr Coordinates::axis(int axis, Copy copy) const {
  axes_[copy].resize(extents_.size());
  if (!axes_[copy][axis]) {
    const int d = dimension_of(axis);
    const Index index = axes_at(d, position(d, copy));
    for (size_t k = 0; k < index.size(); ++k) axes_[copy][layout_.dimensions[d].axes[k]] = index[k];
  }
  return *axes_[copy][axis];
}

bool Coordinates::has_whole_vectors(int d) const {
  const Dimension& dimension = layout_.dimensions[d];
  const int lanes = dimension.count(Level::Vector);
  return dimension.shift == 0 && (lanes == 1 || dimension.digits[0].level == Level::Vector) &&
         exact_quotient(extent(d), lanes).has_value();
}

Expr Coordinates::clamped_axis(int axis, Copy copy) const {
  const int d = dimension_of(axis);
  const Dimension& dimension = layout_.dimensions[d];
  const int lanes = dimension.count(Level::Vector);
  const Expr at = position(d, copy), first = at_lane(at, 0);
  const Expr clamped = min(first / lanes, extent(d) / lanes - 1) * lanes + (at - first);
  return axes_at(d, clamped)[std::ranges::find(dimension.axes, axis) - dimension.axes.begin()];
}

}  // namespace polywell::passes
