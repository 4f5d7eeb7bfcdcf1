#pragma once

#include "passes/tile.h"

namespace polywell::passes {

/// Lowers a nest as sweeps over its rows. A sweep visits every column once, makes the stores and
/// feeds the reductions whose inputs are known by then, and ends in one exchange for all of those
/// reductions. A pointwise nest is a single sweep that feeds none.
void lower_sweeps(Lowering& lowering, const ir::LoopNest& nest, const ir::Schedule& schedule);

}  // namespace polywell::passes
