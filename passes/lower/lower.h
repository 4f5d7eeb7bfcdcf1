#pragma once

#include "ir/nest/schedule.h"
#include "ir/target.h"
#include "passes/kernel/builder.h"

namespace polywell::passes {

/// The one lowering: turns any loop nest, under any schedule that `verify` accepts, into kernels to
/// launch in order. Phases share a launch, with a grid barrier between them, where they have the
/// same blocks and the target can run all of those at once.
///
/// Adds to the program the workspace that the kernels need, and to its sizes their guards.
std::vector<BoundKernel> lower(ir::Program& program, const ir::LoopNest& nest,
                               const ir::Schedule& schedule, const ir::Target& target);

}  // namespace polywell::passes
