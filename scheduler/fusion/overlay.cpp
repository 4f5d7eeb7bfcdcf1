#include "scheduler/fusion/overlay.h"

#include <algorithm>
#include <utility>

#include "passes/nest/access.h"
#include "passes/nest/axes.h"

namespace polywell::scheduler {
namespace {

using namespace ir;

Shape extents_of(const Space& space, AxisSet axes = ~AxisSet{0}) {
  Shape extents;
  for (size_t k = 0; k < space.size(); ++k) {
    extents.push_back((axes >> k & 1) != 0 ? space[k].extent : 1);
  }
  return extents;
}

/// The axes that a value of this span varies along, without those of extent 1.
AxisSet axes_of(const Space& space, Span span) {
  AxisSet axes = 0;
  for (size_t k = 0; k < space.size(); ++k) {
    const bool is_in = span == Span::Full || space[k].reduced == (span == Span::Column);
    axes |= AxisSet{is_in && space[k].extent != 1} << k;
  }
  return axes;
}

Expr position_within(const Space& space, AxisSet axes) {
  const Shape extents = extents_of(space, axes);
  return flatten(identity_index(extents), extents);
}

/// A position that counts through a whole tensor, as a mixed-radix number.
struct Numeral {
  passes::Refinement refinement;
  std::vector<int> digits;  ///< Refined axes, most significant first.
};

std::optional<Numeral> as_numeral(const Space& space, const Expr& position, const Expr& elements,
                                  const Sizes& sizes) {
  Numeral numeral{passes::refine(extents_of(space), {position})};
  const Shape& extents = numeral.refinement.extents;
  const Expr refined = numeral.refinement.apply(position);
  const AxisSet used = axes_in(refined);
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    if ((used >> axis & 1) != 0) numeral.digits.push_back(axis);
  }
  std::ranges::sort(numeral.digits, std::greater(),
                    [&](int axis) { return passes::example_stride(refined, axis, sizes); });
  Expr expected = 0;
  Expr count = 1;
  for (const int axis : numeral.digits) {
    expected = expected * extents[axis] + Expr::axis(axis, extents[axis]);
    count = count * extents[axis];
  }
  if (expected != refined || count != elements) return std::nullopt;
  return numeral;
}

/// Finds what the guest spans, and refuses an overlay that mixes rows with columns.
std::optional<Overlay> classify(const Space& host, const Space& guest, Index axes, Mask mask) {
  AxisSet kept = 0;
  AxisSet reduced = 0;
  for (size_t k = 0; k < guest.size(); ++k) (guest[k].reduced ? reduced : kept) |= axes_in(axes[k]);
  const AxisSet rows = axes_of(host, Span::Row);
  const AxisSet columns = axes_of(host, Span::Column);
  const bool reduces = has_reduced_axes(guest);
  const auto as = [&](Span span) { return Overlay{std::move(axes), std::move(mask), span}; };
  if (!reduces && kept == (rows | columns)) return as(Span::Full);
  if (!mask.empty() || columns == 0) return std::nullopt;
  if (kept == rows && reduced == (reduces ? columns : 0)) return as(Span::Row);
  if (kept == columns && reduced == (reduces ? rows : 0)) return as(Span::Column);
  return std::nullopt;
}

}  // namespace

bool has_reduced_axes(const Space& space) {
  return std::ranges::any_of(space, &LoopNest::Axis::reduced);
}

Expr extent_of(const Space& space, Span span) {
  return product(extents_of(space, axes_of(space, span)));
}

std::optional<Overlay> overlay_through(const Space& host, const Expr& host_position,
                                       const Space& guest, const Expr& guest_position,
                                       const Expr& elements, const Sizes& sizes) {
  const std::optional<Numeral> numeral = as_numeral(guest, guest_position, elements, sizes);
  const AxisSet linked = axes_in(host_position);
  if (!numeral || product(extents_of(host, linked)) != elements ||
      !as_numeral(host, host_position, elements, sizes)) {
    return std::nullopt;
  }

  // The tensor fixes some of the guest's axes. The others pair off, in order, with the host's.
  Shape others = numeral->refinement.extents;
  Shape radices;
  for (const int axis : numeral->digits) radices.push_back(std::exchange(others[axis], 1));
  const Expr wanted = product(others);
  const Expr available = product(extents_of(host, ~linked));
  const Expr rest = position_within(host, ~linked);
  Mask mask;
  if (wanted != available && wanted != 1) {
    if (linked != axes_of(host, Span::Row) || !provably_nonnegative(available - wanted)) return {};
    mask = {wanted - 1 - rest};
  }
  Index refined = unflatten(rest, others);
  const Index digits = unflatten(host_position, radices);
  for (size_t k = 0; k < digits.size(); ++k) refined[numeral->digits[k]] = digits[k];

  Index axes;
  for (const Expr& axis : numeral->refinement.old_axes) {
    axes.push_back(substitute_axes(axis, refined));
  }
  return classify(host, guest, std::move(axes), std::move(mask));
}

std::vector<Overlay> overlay_in_order(const Space& host, const Space& guest) {
  std::vector<Overlay> overlays;
  for (const Span span : {Span::Full, Span::Row, Span::Column}) {
    const Span across = span == Span::Row ? Span::Column : Span::Row;
    const bool reduces = has_reduced_axes(guest);
    if (extent_of(guest, Span::Row) != extent_of(host, span) ||
        (reduces && extent_of(guest, Span::Column) != extent_of(host, across))) {
      continue;
    }
    const auto spread = [&](Span from, Span over) {
      return unflatten(position_within(host, axes_of(host, from)),
                       extents_of(guest, axes_of(guest, over)));
    };
    Index axes = spread(span, Span::Row);
    const Index columns = spread(across, Span::Column);
    for (size_t k = 0; k < axes.size(); ++k) axes[k] = axes[k] + columns[k];
    if (auto overlay = classify(host, guest, std::move(axes), {})) {
      overlays.push_back(*overlay);
    }
  }
  return overlays;
}

}  // namespace polywell::scheduler
