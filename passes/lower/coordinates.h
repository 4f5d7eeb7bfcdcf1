#pragma once

#include <vector>

#include <bit>
#include "passes/lower/kernel_context.h"

namespace polywell::passes {

/// One of the unrolled copies of a thread's code: the number that the Unroll digits make up. Adding
/// two that differ from 0 in different dimensions combines them.
using Copy = int;

/// The bits of a thread's number that tell a warp's threads apart.
inline constexpr int kWarpBits = ir::Target::kWarp - 1;

/// How many numbers these bits can make.
constexpr int count_of(int bits) { return 1 << std::popcount(static_cast<unsigned>(bits)); }

/// Where a thread is in a layout: each digit as an expression over the thread's number, the block's
/// number, the steps of the loops and the lane variable.
class Coordinates {
 public:
  Coordinates(KernelContext& context, const ir::Shape& extents, const ir::Layout& layout);

  const ir::Layout& layout() const { return layout_; }
  int lanes() const { return lanes_; }
  /// The lanes of a value that varies along these dimensions: all of them, or one.
  int lanes_along(ir::DimensionSet dimensions) const;
  const ir::Expr& thread() const { return thread_; }
  /// The number that these bits of the thread's make, once the others are left out.
  ir::Expr thread_bits(int bits) const;

  /// Those on whose digits the values of these axes depend.
  ir::DimensionSet dimensions_of(ir::AxisSet axes) const;
  ir::DimensionSet without_axes() const;

  /// The copies that differ within `dimensions`, and are 0 elsewhere.
  std::vector<Copy> copies(ir::DimensionSet dimensions) const;
  Copy restrict(Copy copy, ir::DimensionSet dimensions) const;

  ir::Expr digit(const ir::PlacedDigit& digit, Copy copy = 0) const;
  void set_step(const ir::PlacedDigit& loop, const ir::Expr& step);

  /// The conditions under which a level's digits are 0 in these dimensions.
  ir::Mask is_first(ir::Level level, ir::DimensionSet dimensions) const;

  ir::Expr extent(int dimension) const {
    return extent_of(extents_, layout_.dimensions[dimension]);
  }
  ir::Expr position(int dimension, Copy copy) const;
  /// The block's first position, without any shift.
  ir::Expr origin(int dimension) const;

  /// The conditions under which the position lies inside each of the dimensions.
  ir::Mask bounds(ir::DimensionSet dimensions, Copy copy) const;

  /// The value of one axis of the nest.
  ir::Expr axis(int axis, Copy copy) const;

  /// Whether each vector lies wholly inside the dimension or wholly beyond it.
  bool has_whole_vectors(int dimension) const;
  /// As `axis`, but a vector beyond the end of such a dimension takes the place of the last one.
  ir::Expr clamped_axis(int axis, Copy copy) const;

 private:
  int dimension_of(int axis) const {
    return std::countr_zero(layout_.dimensions_of(ir::only(axis)));
  }
  /// The values of a dimension's axes, in its order.
  ir::Index axes_at(int dimension, const ir::Expr& position) const;
  ir::Expr digit_at(int dimension, int position, Copy copy) const;

  const ir::Shape& extents_;
  const ir::Layout& layout_;
  int lanes_;
  ir::DimensionSet with_lanes_ = 0;
  std::vector<ir::PlacedDigit> unrolled_;
  ir::Expr thread_;
  std::vector<std::vector<ir::Expr>> digits_;
  /// For each copy, the axes worked out since the last change of a step.
  mutable std::vector<std::vector<std::optional<ir::Expr>>> axes_;
};

}  // namespace polywell::passes
