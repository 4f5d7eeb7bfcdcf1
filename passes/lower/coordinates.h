#pragma once

#include <vector>

#include "passes/lower/context.h"

namespace polywell::passes {

/// One bit for each dimension of a layout.
using DimensionSet = unsigned;

/// One of the unrolled copies of a thread's code: a mixed-radix number with a digit per dimension.
using Copy = int;

/// Where a thread is in a layout: each digit as an expression over the thread's number, the block's
/// number, the loop iterations and the lane variable.
class Coordinates {
 public:
  /// The threads of a block that differ in one dimension: `extent` of them, `stride` apart.
  struct Threads {
    int stride;
    int extent;
  };

  Coordinates(Context& context, const ir::LoopNest& nest, const ir::Layout& layout);

  const ir::Layout& layout() const { return layout_; }
  int lanes() const { return layout_.count(ir::Level::Vector); }
  const ir::Expr& thread() const { return thread_; }
  const ir::Expr& block() const { return block_; }
  Threads threads_along(int dimension) const;

  DimensionSet dimensions_of(ir::AxisSet axes) const;
  DimensionSet dimensions_of(ir::Span span) const;

  /// The copies that differ within `dimensions`, and are 0 elsewhere. Adding two for disjoint sets
  /// combines them.
  std::vector<Copy> copies(DimensionSet dimensions) const;
  Copy restrict(Copy copy, DimensionSet dimensions) const;

  /// The value of a dimension's digit at a level other than Serial; 0 if it has none.
  ir::Expr digit(int dimension, ir::Level level) const;
  void set_iteration(int dimension, int digit, const ir::Expr& iteration);

  /// Along a dimension; with `within_tile`, counted from the start of the block's tile.
  ir::Expr position(int dimension, Copy copy, bool within_tile = false) const;

  /// The conditions under which the position lies inside each of the dimensions.
  ir::Mask bounds(DimensionSet dimensions, Copy copy) const;

  /// The value of one axis of the nest.
  ir::Expr axis(int axis, Copy copy) const;

 private:
  int unrolled(int dimension, Copy copy) const;

  const ir::LoopNest& nest_;
  const ir::Layout& layout_;
  ir::Expr thread_;
  ir::Expr block_;
  std::vector<std::vector<ir::Expr>> digits_;
  /// For each copy, the axes worked out since the last change of an iteration.
  mutable std::vector<std::vector<std::optional<ir::Expr>>> axes_;
};

}  // namespace polywell::passes
