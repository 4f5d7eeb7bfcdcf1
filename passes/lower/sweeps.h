#pragma once

#include "passes/lower/reductions.h"

namespace polywell::passes {

/// Emits one phase, as the sweeps of `plan_sweeps`.
void lower_phase(KernelContext& context, const ir::LoopNest& nest, const ir::Schedule& schedule,
                 const ir::Phase& phase, bool is_last, LeftShares& shares);

}  // namespace polywell::passes
