#pragma once

#include <optional>
#include <vector>

#include "ir/nest/loop_nest.h"

namespace polywell::scheduler {

using Space = std::vector<ir::LoopNest::Axis>;

/// How one iteration space, the guest, lies within another, the host: each of the guest's points is
/// exactly one of the host's points, rows or columns.
struct Overlay {
  ir::Index axes;  ///< Each axis of the guest, in terms of the host's.
  ir::Mask mask;   ///< Where the guest's rows are shorter than the host's.
  /// What the guest's kept axes span. For a guest with reductions, Column means that its rows are
  /// the host's columns.
  ir::Span span;
};

/// The overlay under which both spaces visit the same element of a tensor at the same point.
/// The positions are row-major ones in that tensor; each space must visit all of it.
std::optional<Overlay> overlay_through(const Space& host, const ir::Expr& host_position,
                                       const Space& guest, const ir::Expr& guest_position,
                                       const ir::Expr& elements, const ir::Sizes& sizes);

/// Those that pair points off in row-major order.
std::vector<Overlay> overlay_in_order(const Space& host, const Space& guest);

bool has_reduced_axes(const Space& space);

/// The number of points, rows or columns.
ir::Expr extent_of(const Space& space, ir::Span span);

}  // namespace polywell::scheduler
