#pragma once

#include "frontend/graph_file.h"

namespace polywell::frontend {

/// An axis as declared, and its size as given.
using Equation = std::pair<ir::Expr, int64_t>;

/// Adds to `known` the sizes that the equations determine. The caller checks that all then hold.
void solve_all(const std::vector<Equation>& equations, const SizeValues& defaults,
               SizeValues& known);

}  // namespace polywell::frontend
