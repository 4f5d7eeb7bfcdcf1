#pragma once

#include <cstdint>
#include <vector>

#include "ir/index/shape.h"

namespace polywell::ir {

/// One bit for each axis.
using AxisSet = uint64_t;

constexpr AxisSet only(int axis) { return AxisSet{1} << axis; }
constexpr bool contains(AxisSet set, int axis) { return (set & only(axis)) != 0; }
constexpr bool includes(AxisSet set, AxisSet subset) { return (subset & ~set) == 0; }

AxisSet set_of(std::span<const int> axes);
/// In rising order.
std::vector<int> members_of(AxisSet set);

AxisSet axes_in(const Expr& expr);

/// What a set becomes when each axis k is replaced by `index[k]`.
AxisSet axes_under(AxisSet axes, const Index& index);

/// Those with more than one element.
AxisSet axes_of(const Shape& shape);

/// The shape with 1 in place of every other axis.
Shape restricted(const Shape& shape, AxisSet axes);

}  // namespace polywell::ir
