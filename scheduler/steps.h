#pragma once

#include <vector>

#include "scheduler/fusion.h"

namespace polywell::scheduler {

/// Gives the groups memory, then schedules, lowers and packs them, one wave at a time. Fills in the
/// program's buffers, kernels, steps and outputs.
void write_steps(ir::Program& program, const Anchors& anchors, const Fusion& fusion,
                 const MemoryOrder& order, const std::vector<std::vector<int>>& waves,
                 const ir::Target& target, const Tuning& tuning);

}  // namespace polywell::scheduler
