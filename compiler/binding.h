#pragma once

#include "compiler/compile.h"
#include "ir/graph/graph.h"
#include "polywell/view.h"

namespace polywell::compiler {

/// Describes the arguments' strides and alignment in the graph, in a form that serves other sizes.
/// A dense stride is a product of sizes, in whatever order the axes lie; 0 and 1 are constants; any
/// other is a new symbol, negated if need be.
void bind_arguments(ir::Graph& graph, Arguments arguments, std::span<const ArgumentAxis> varying);

/// Has the graph write these outputs, or throws if it cannot. Returns whether the graph changed.
bool bind_outputs(ir::Graph& graph, Views outputs);

}  // namespace polywell::compiler
