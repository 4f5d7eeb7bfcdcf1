#pragma once

// A schedule says which thread visits which point of a loop nest, and when. Axes are flattened into
// dimensions, and a position along a dimension is written as a mixed-radix number. A row of 4096
// columns with the digits {vector 8, thread 128, unroll 4} puts column
//
//     lane + 8 * thread + 1024 * copy
//
// in that lane of that unrolled copy in that thread. Positions past the end are masked off.

#include <optional>
#include <string>
#include <vector>

#include "ir/nest/loop_nest.h"

namespace polywell::ir {

enum class Level : uint8_t {
  Vector,   ///< Lanes of one value. Only the first digit of the first dimension.
  Unroll,   ///< Copies of the code.
  Thread,   ///< Threads of a block, a power of two: lanes of a warp first, then warps.
  Cluster,  ///< Blocks of a cluster; on a CPU, consecutive tasks.
  Grid,     ///< Blocks, or clusters.
  Serial,   ///< Iterations of a loop. The only level that may repeat within a dimension.
};

struct Digit {
  Level level;
  Expr extent;  ///< A constant, except at Grid and Serial.
};

struct Dimension {
  std::vector<int> axes;      ///< Outermost first; all kept or all reduced.
  std::vector<Digit> digits;  ///< Least significant first.
  bool reduced = false;
  /// How many positions come before the first element, in terms of the kept axes. It lets rows that
  /// start anywhere be read with aligned vectors.
  Expr shift;
  /// The distance between neighbours in the shared tile of a Transposition.
  int tile_stride = 0;

  /// The product of the digits at a level.
  Expr extent(Level level) const;
  int count(Level level) const { return static_cast<int>(extent(level).offset()); }
  /// The positions that one block covers at one time.
  int tile() const;
  /// Appends a digit, unless its extent is 1.
  Dimension& then(Level level, const Expr& digit_extent);
};

/// Earlier dimensions take the lower digits of the thread's and the block's number. At most one is
/// reduced.
struct Layout {
  std::vector<Dimension> dimensions;
  /// Numbers blocks from the last dimension to the first, to agree with a transposed layout.
  bool reversed_blocks = false;

  Expr extent(Level level) const;
  int count(Level level) const { return static_cast<int>(extent(level).offset()); }
  Expr blocks() const { return extent(Level::Cluster) * extent(Level::Grid); }
};

/// Accesses that are contiguous in a second layout of the same tile, and that reach the first
/// through shared memory.
struct Transposition {
  Layout layout;
  std::vector<int> loads;   ///< Values of the nest.
  std::vector<int> stores;  ///< Positions in its stores.
};

/// Memory that a CPU will soon need. Each vector asks for that at `offset`, which is in terms of
/// the nest's axes.
struct Lookahead {
  BufferId buffer;
  Expr offset;
  bool is_transposed = false;  ///< Whether its vectors are those of the Transposition.
};

struct Schedule {
  std::string strategy;
  Layout layout;
  /// Values that wait in shared memory between sweeps, and the most iterations there is room for.
  /// Without a Serial reduced digit all values stay in registers; with one, others are read again.
  std::vector<int> held;
  int held_iterations = 0;

  /// Loads each row during the row before it.
  bool prefetch = false;

  std::vector<Lookahead> lookaheads;
  /// Written past a CPU's caches, which saves reading each line first.
  std::vector<BufferId> uncached;
  /// Whether vectors along a reduced dimension accumulate lane by lane and fold only at the end,
  /// which suits a machine whose lanes run in parallel.
  bool fold_late = false;

  std::optional<Transposition> transposition;

  /// For the reductions down the columns, after a grid barrier. Its reduced dimension lists no
  /// axis: it runs over the blocks of the first layout.
  std::optional<Layout> column_finish;
};

Expr extent_of(const LoopNest& nest, const Dimension& dimension);

/// Checks the rules above, and that each layout visits every point for the example sizes.
void verify(const Schedule& schedule, const LoopNest& nest, const Sizes& sizes);

std::string to_string(const Schedule& schedule, const LoopNest& nest, const Sizes& sizes);

}  // namespace polywell::ir
