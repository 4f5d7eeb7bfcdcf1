#pragma once

#include "passes/lower/tile.h"

namespace polywell::passes {

/// Lowers a nest as sweeps over its rows, each ending in one exchange for all of its reductions. A
/// pointwise nest is a single sweep that feeds none.
void lower_sweeps(Context& context, const ir::LoopNest& nest, const ir::Schedule& schedule);

}  // namespace polywell::passes
