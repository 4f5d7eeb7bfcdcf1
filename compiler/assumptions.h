#pragma once

// What a plan assumes of its arguments, in the user's terms.

#include <string>
#include <vector>

#include "ir/graph/graph.h"

namespace polywell::compiler {

/// Such as "H <= 4096".
std::string describe(const ir::Guard& guard, const ir::Sizes& sizes);

/// Each assumption once, with its reason: the layouts of the arguments, the sizes that are fixed,
/// equal or multiples, and the ranges of the others.
std::vector<std::string> list_assumptions(const ir::Graph& graph);

}  // namespace polywell::compiler
