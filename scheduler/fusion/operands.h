#pragma once

// The operands that have to be in memory, as strides: those of external calls, and the factors of a
// product that reads matrices.

#include <optional>
#include <vector>

#include "ir/graph/graph.h"

namespace polywell::scheduler {

/// A node seen as strides into the memory of another.
struct StridedView {
  ir::NodeId base;
  std::vector<ir::Expr> strides;
  ir::Expr offset;
};

/// Looks through one view, if it amounts to strides that are not negative.
std::optional<StridedView> as_strides(const ir::Graph& graph, ir::NodeId id);

/// Gives a copy to each reader that cannot take its operand as it lies.
void copy_unfit_operands(ir::Graph& graph);

/// What the operands are views of, once all are fit. Each is an input, or has to be row-major.
std::vector<ir::NodeId> find_bases_of_operands(const ir::Graph& graph);

/// How a call receives an operand.
StridedView operand_view(const ir::Graph& graph, const ir::Callee& callee, ir::NodeId operand);

}  // namespace polywell::scheduler
