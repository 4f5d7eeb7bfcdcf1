#pragma once

// What is certain of float values, whatever the inputs. NaN is always possible.

#include <vector>

#include "ir/graph/graph.h"

namespace polywell::passes {

std::vector<bool> find_nonnegative_nodes(const ir::Graph& graph);

/// Whether an f32 node is never so near zero that its reciprocal overflows.
bool has_finite_reciprocal(const ir::Graph& graph, ir::NodeId id);

}  // namespace polywell::passes
