#pragma once

#include "ir/graph/graph.h"

namespace polywell::passes {

/// Folds constants, merges common subexpressions, composes views, shortens cast chains, and removes
/// trivial reductions and dead code. No result changes by a bit.
///
/// Afterwards all sizes are resolved, a size is 0 or 1 only if it is that constant, and no node
/// with elements reads a node without, except an external call.
ir::Graph simplify(const ir::Graph& graph);

}  // namespace polywell::passes
