#pragma once

#include <optional>
#include <vector>

#include "frontend/trace.h"

namespace polywell::frontend {

/// A traced graph with a further argument for the gradient of each differentiable output, and a
/// further output for the gradient with respect to each chosen argument.
struct JointGraph {
  ir::Graph graph;
  std::vector<int> differentiable_outputs;
};

/// By default it chooses all tensors of floats that are not updated.
JointGraph add_gradients(const TracedGraph& traced, std::optional<std::vector<int>> positions);

}  // namespace polywell::frontend
