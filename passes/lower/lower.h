#pragma once

#include "ir/nest/schedule.h"
#include "ir/target.h"
#include "passes/kernel/builder.h"

namespace polywell::passes {

struct Lowered {
  BoundKernel bound;
  /// Work that the kernel leaves for a launch after it, where its blocks cannot wait for each
  /// other.
  std::optional<ir::LoopNest> sequel;
};

/// The one lowering: turns any loop nest, under any schedule, into a kernel. Adds to the program
/// the workspace that the kernel needs, and to its sizes the guard under which indices fit 32 bits.
Lowered lower(ir::Program& program, const ir::LoopNest& nest, const ir::Schedule& schedule,
              const ir::Target& target);

}  // namespace polywell::passes
