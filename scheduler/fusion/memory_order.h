#pragma once

#include <vector>

#include "ir/graph/graph.h"

namespace polywell::scheduler {

/// Which way each node's elements run in the memory that they come from. It guides choices only.
class MemoryOrder {
 public:
  explicit MemoryOrder(const ir::Graph& graph);

  /// The node's axes, outermost first.
  std::vector<int> order_of(ir::NodeId id) const;

  /// The innermost axis with more than one element, or -1.
  int fastest_axis(ir::NodeId id) const;

 private:
  std::vector<int64_t> strides_of(const ir::Node& node) const;

  const ir::Graph& graph_;
  /// For the example sizes; 0 along an axis that walks no memory.
  std::vector<std::vector<int64_t>> strides_;
};

}  // namespace polywell::scheduler
