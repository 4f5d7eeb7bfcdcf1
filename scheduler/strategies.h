#pragma once

// A strategy is one way to lay a nest over a machine: a function from a draft to a candidate. It
// changes nothing else.

#include "polywell/error.h"
#include "scheduler/draft.h"

namespace polywell::scheduler {

/// Thrown for a nest whose reductions no strategy can combine. The fusion planner judges a group by
/// the same roles, but before it knows which of the group's values are dead.
class NoSchedule : public Error {
 public:
  NoSchedule() : Error("no strategy takes a kernel's reductions") {}
};

/// The best candidate. With `any_extent` it assumes nothing of a pointwise nest's size, so that
/// many nests share it.
Candidate choose_schedule(const ir::Program& program, ir::LoopNest nest, const ir::Target& target,
                          const Tuning& tuning, bool any_extent);

}  // namespace polywell::scheduler
