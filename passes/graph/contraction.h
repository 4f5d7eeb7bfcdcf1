#pragma once

// Where a product may go unrounded into a sum. A product with any other use never does, so a value
// has the same bits for all of its users.

#include "ir/graph/graph.h"

namespace polywell::passes {

/// Makes fused multiply-adds within the formula of one op, such as `lerp` or `layer_norm`. It
/// changes only a graph that is as traced, in which no node belongs to two ops.
ir::Graph contract_within_ops(const ir::Graph& graph);

/// Makes them across ops too. Equal products may then no longer cancel.
ir::Graph contract_everywhere(const ir::Graph& graph);

/// Marks each reduction that sums products as one that `contracts`.
ir::Graph contract_sums(ir::Graph graph);

}  // namespace polywell::passes
