#pragma once

// Parts a graph that has gradients into a forward and a backward one. What the backward one needs
// of the forward pass is saved or computed again, whichever moves fewer bytes in all: a minimum cut
// between what must not be repeated and what waits for a gradient.

#include <vector>

#include "ir/graph/graph.h"

namespace polywell::passes {

struct Parted {
  ir::Graph forward;   ///< Its further outputs are saved values.
  ir::Graph backward;  ///< Takes the saved arguments, the saved outputs, and then the gradients.
  std::vector<int> saved_arguments;
  std::vector<int> saved_outputs;
};

/// The joint graph is simplified, with its dots expanded. It has so many arguments and outputs of
/// the forward pass, and after them those that are gradients.
Parted part_at_minimum_cut(ir::Graph joint, int arguments, int outputs);

}  // namespace polywell::passes
