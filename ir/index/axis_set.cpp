#include "ir/index/axis_set.h"

#include <bit>

namespace polywell::ir {

AxisSet set_of(std::span<const int> axes) {
  AxisSet set = 0;
  for (const int axis : axes) set |= only(axis);
  return set;
}

std::vector<int> members_of(AxisSet set) {
  std::vector<int> axes;
  for (; set != 0; set &= set - 1) axes.push_back(std::countr_zero(set));
  return axes;
}

AxisSet axes_in(const Expr& expr) {
  AxisSet axes = 0;
  for_each_atom(expr, [&](const Atom& atom) {
    if (atom.is(Variable::Axis)) axes |= only(atom.number);
  });
  return axes;
}

AxisSet axes_under(AxisSet axes, const Index& index) {
  AxisSet result = 0;
  for (const int axis : members_of(axes)) result |= axes_in(index[axis]);
  return result;
}

AxisSet axes_of(const Shape& shape) {
  AxisSet axes = 0;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != 1) axes |= only(axis);
  }
  return axes;
}

Shape restricted(const Shape& shape, AxisSet axes) {
  Shape result;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    result.push_back(contains(axes, axis) ? shape[axis] : 1);
  }
  return result;
}

}  // namespace polywell::ir
