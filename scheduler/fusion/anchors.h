#pragma once

// The first half of fusion decides which nodes may be stored: the anchors. Every other node is
// recomputed wherever it is needed. An anchor reaches memory only if it is a result, or if the
// second half leaves one of its readers in another group.

#include <map>
#include <optional>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/target.h"
#include "scheduler/fusion/operands.h"
#include "scheduler/tuning.h"

namespace polywell::scheduler {

struct Anchors {
  std::vector<bool> is_anchor;
  std::vector<bool> is_host;
  std::vector<bool> is_result;     ///< An output or an update.
  std::vector<bool> is_row_major;  ///< Must lie so in memory, for a call or a product.
  /// For each output that needs no kernel: the argument or the call's result that it is a view of.
  std::vector<std::optional<StridedView>> aliases;

  /// A scatter writes into the memory of its base, which is a copy of its own. These are the copies
  /// that may yet be left out, each with the argument or the scatter that is then overwritten.
  std::map<ir::NodeId, ir::NodeId> overwritten;

  /// Takes note of a node appended to the graph, as an anchor and a result.
  void add_result();
};

/// Adds a copy wherever a value has to reach memory that it would not otherwise be in.
Anchors choose_anchors(ir::Graph& graph, const ir::Target& target, const Tuning& tuning);

/// Appends a node with the same elements.
ir::NodeId add_copy(ir::Graph& graph, ir::NodeId id);

int64_t example_elements(const ir::Graph& graph, ir::NodeId id);
int64_t example_bytes(const ir::Graph& graph, ir::NodeId id);

}  // namespace polywell::scheduler
