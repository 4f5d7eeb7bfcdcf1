#pragma once

// Where functions may take their Precision::Fast form. It is decided once, on the graph, so that a
// value has the same bits however often, and in whichever kernel, it is computed.

#include "ir/graph/graph.h"

namespace polywell::passes {

/// Approximates only where the error provably stays below the rounding of a narrow float: the way
/// there, and on to the results, leads through ops that do not magnify a relative error. A value
/// that is approximate already may then be divided by way of a reciprocal.
ir::Graph approximate_below_rounding(const ir::Graph& graph);

/// Approximates every f32 function that has a fast form, and every division by a broadcast value.
ir::Graph approximate_everywhere(const ir::Graph& graph);

}  // namespace polywell::passes
