#pragma once

// What a schedule implies for its nest: which work there is, in which layout and in which loops.

#include <vector>

#include "ir/nest/schedule.h"

namespace polywell::ir {

/// One bit for each loop of a phase, the outermost being bit 0.
using LoopSet = uint64_t;

/// One bit for each of a layout's `block_digits`.
using BlockDigitSet = uint64_t;

/// Work that visits each point of some axes. All other values are computed on its demand.
struct Job {
  enum class Kind : uint8_t {
    Store,
    Reduce,
    Collect,  ///< Merges the shares that an earlier phase left in the workspace.
  };

  Kind kind;
  int id;  ///< Of the store, or of the Reduction value.
  int layout;
  DimensionSet kept = 0;
  DimensionSet over = 0;
  LoopSet loops = 0;  ///< Those of both.
  /// The loops around the place where it begins and ends: those outside any that it reduces.
  LoopSet scope = 0;
  /// Whether a loop within its scope steps from one of its results to another, so that their
  /// running states cannot stay in registers.
  bool outgrows_registers = false;
  bool leaves_shares = false;  ///< For a later phase, in place of finishing.
  std::vector<int> values;     ///< All that it needs, in order, as far back as other jobs.
  std::vector<int> needs;      ///< Those jobs.

  DimensionSet dimensions() const { return kept | over; }
};

/// Jobs whose layouts have the same blocks and loops. A phase starts once all blocks have finished
/// the one before.
struct Phase {
  std::vector<int> layouts;
  std::vector<Job> jobs;  ///< Each after those that it needs.
  /// For each value, one bit for each layout that uses it.
  std::vector<uint64_t> used_in;
};

std::vector<Phase> phases_of(const LoopNest& nest, const Schedule& schedule);

/// The Serial digits, outermost first.
std::vector<PlacedDigit> loops_of(const Layout& layout);

/// The positions of the digits that belong to these dimensions.
uint64_t digits_in(const std::vector<PlacedDigit>& digits, DimensionSet dimensions);

}  // namespace polywell::ir
