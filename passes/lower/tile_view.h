#pragma once

#include <vector>

#include "passes/lower/coordinates.h"

namespace polywell::passes {

/// Which elements of a numbered tile the threads of one layout hold. An element's number is the
/// sum of what the thread, the copy and the lane each contribute.
class TileView {
 public:
  /// `strides` are the layout's, from an ir::TileNumbering.
  TileView(const Coordinates& at, const std::vector<int>& strides);

  /// A numbering for a value that never leaves its thread, with neighbouring threads' pieces side
  /// by side.
  static TileView per_thread(const Coordinates& at, ir::DimensionSet dimensions, int piece);

  struct Weighted {
    ir::PlacedDigit digit;
    int weight;  ///< What one step of the digit adds to the element's number.
  };

  const Coordinates& coordinates() const { return *at_; }
  const std::vector<Copy>& copies() const { return copies_; }
  int lanes() const { return lanes_; }
  /// The digits within the tile, but for those along which the value is replicated.
  const std::vector<Weighted>& digits() const { return digits_; }
  /// The bits of the thread's number along which it is.
  int replicas() const;
  int size() const;

  /// What a thread, a copy or a lane contributes.
  int offset(ir::Level level, int number) const;
  /// What this thread does.
  ir::Expr base() const;

 private:
  TileView(const Coordinates& at, ir::DimensionSet dimensions);

  const Coordinates* at_;
  std::vector<Copy> copies_;
  int lanes_;
  std::vector<Weighted> digits_;
};

}  // namespace polywell::passes
