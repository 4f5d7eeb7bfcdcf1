#pragma once

// The two passes that change how single float ops round. They run once, on the graph, so that a
// value has the same bits however often, and in whichever kernel, it is computed.

#include "ir/graph.h"

namespace polywell::passes {

/// Marks as Precision::Fast the f32 ops whose results only ever reach memory through a cast to a
/// narrow float. Among those, a division by a broadcast value becomes a product with its
/// reciprocal.
ir::Graph relax_precision(const ir::Graph& graph);

/// Turns a sum or difference with a product that has no other use into a fused multiply-add, and
/// marks a reduction that sums such products as one that `contracts`.
ir::Graph contract_products(const ir::Graph& graph);

}  // namespace polywell::passes
