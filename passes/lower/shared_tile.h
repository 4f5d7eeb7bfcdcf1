#pragma once

#include <vector>

#include "passes/lower/coordinates.h"

namespace polywell::passes {

/// Shared memory through which a block's tile of one value passes from one layout to another.
///
/// Each thread moves its elements in the longest runs that are consecutive in the tile, up to 16
/// bytes, whichever vectors they come from. The 16-byte chunks are permuted by an XOR of their
/// higher address bits, chosen so that neither layout meets a bank conflict.
class SharedTile {
 public:
  SharedTile(Context& context, DType dtype, const Coordinates& writer, const Coordinates& reader);

  /// One vector for each copy of the layout.
  void write(const std::vector<ir::ValueId>& vectors);
  std::vector<ir::ValueId> read();

 private:
  struct Element {
    int offset;  ///< From the thread's base.
    Copy copy;
    int lane;
  };

  /// How the threads of one layout reach the tile.
  struct Side {
    ir::Expr base;
    std::vector<Element> elements;  ///< By offset.
    int run;
    int lanes;
    std::vector<int> bases_in_warp;
  };

  /// Chunk c moves to c ^ (((c >> first) ^ (c >> second)) & mask); a shift of 0 is left out.
  struct Swizzle {
    int first = 0;
    int second = 0;
    int mask = 0;
  };

  Side side_of(const Coordinates& at) const;
  int conflicts(const Side& side, Swizzle swizzle) const;
  Swizzle choose_swizzle() const;
  ir::ValueId offset_of(const ir::Expr& slot);

  Context& context_;
  DType dtype_;
  int chunk_;  ///< Elements in 16 bytes.
  Side writer_;
  Side reader_;
  Swizzle swizzle_;
  ir::ValueId array_;
};

}  // namespace polywell::passes
