#pragma once

#include <vector>

#include "ir/graph/graph.h"

namespace polywell::scheduler {

/// What choosing anchors has to know of the products, for each node.
struct Factors {
  /// It has an element for each multiply-add, or is a multiple of a Weight, and so is never stored.
  std::vector<bool> is_within_product;
  /// It belongs to a round whose scores stay on chip.
  std::vector<bool> is_on_chip;
  /// For what a factor is a view of, how many results use each of its elements.
  std::vector<int64_t> repeats;
};

Factors find_factors(const ir::Graph& graph);

}  // namespace polywell::scheduler
