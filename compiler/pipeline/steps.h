#pragma once

#include <vector>

#include "scheduler/fusion/planner.h"

namespace polywell::compiler {

/// Gives the groups memory, then schedules, lowers and packs them, one wave at a time. Fills in the
/// program's buffers, kernels, steps and outputs.
void write_steps(ir::Program& program, const scheduler::Anchors& anchors,
                 const scheduler::Partition& partition, const scheduler::MemoryOrder& order,
                 const std::vector<std::vector<int>>& waves, const ir::Target& target,
                 const scheduler::Tuning& tuning);

}  // namespace polywell::compiler
