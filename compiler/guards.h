#pragma once

// From a call's sizes and strides to the graph's symbols, and the conditions on both.
//
// Each size and stride of an argument is an equation, such as `size = 8 * H_8`. One that is linear
// in its only unknown symbol gives that symbol; the others, and the graph's assumptions, are
// checks.

#include <vector>

#include "compiler/host_code.h"
#include "runtime/plan/program.h"

namespace polywell::compiler {

/// Pins the symbols that the arguments do not determine, such as G and K in x[N, G * K].
void pin_undetermined(ir::Graph& graph);

/// The symbols that would be pinned first.
std::vector<ir::Expr> undetermined_sizes(const ir::Graph& graph);

/// Gives `sizes`, a copy of the graph's, the examples at which the graph takes these arguments. If
/// there are none it says why. The graph must have no undetermined sizes.
std::optional<std::string> take_sizes(const ir::Graph& graph, Arguments arguments,
                                      ir::Sizes& sizes);

/// Defines every free symbol in `code`, and returns the guards in the order to check them.
std::vector<runtime::Guard> solve_and_guard(const ir::Graph& graph, HostCode& code);

}  // namespace polywell::compiler
