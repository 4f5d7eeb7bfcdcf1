#pragma once

// The order of a phase's jobs. A job runs inside the loops of its own dimensions, and jobs share a
// loop unless one needs a reduction that the loop has yet to finish.

#include <optional>
#include <vector>

#include "ir/nest/phases.h"

namespace polywell::passes {

/// Blocks merge their shares of some reductions.
struct Meeting {
  ir::BlockDigitSet across;  ///< Blocks that differ only in these meet.
  ir::BlockDigitSet apart;   ///< These tell one such set of blocks from another.
  std::vector<int> jobs;
  std::vector<int> finished;  ///< Those that need no further meeting.
  /// If not, the last block to arrive goes on, and the others are done.
  bool waits;
};

/// One visit to all points of some jobs: a loop, or the tile at hand.
struct Sweep {
  std::vector<int> jobs;
  std::optional<int> loop;
  std::vector<Sweep> body;  ///< Of the loop.

  /// The reductions that have seen all of the block's points by its end.
  std::vector<int> ending;
  std::vector<int> across_cluster;  ///< Those that are then merged within the cluster.
  std::vector<int> finished;        ///< Those that need no meeting.
  std::vector<Meeting> meetings;    ///< They follow it.
};

/// With `is_last`, nothing in the launch comes after the phase.
std::vector<Sweep> plan_sweeps(const ir::LoopNest& nest, const ir::Schedule& schedule,
                               const ir::Phase& phase, bool is_last);

/// Whether a store leaves out some of its layout's axes, so that only some threads make it.
bool is_made_by_few(const ir::Schedule& schedule, const ir::Job& job);

}  // namespace polywell::passes
