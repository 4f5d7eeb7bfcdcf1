#pragma once

#include <map>
#include <set>
#include <unordered_set>
#include <variant>
#include <vector>

#include "passes/nest/axes.h"
#include "passes/nest/build.h"
#include "scheduler/fusion/anchors.h"
#include "scheduler/fusion/overlay.h"
#include "scheduler/fusion/refusals.h"

namespace polywell::scheduler {

/// Anchors that share one kernel, or the results of one external call.
struct Group {
  bool is_call = false;
  bool has_product = false;  ///< Or a weighted sum.
  int round = 0;             ///< That of any of its members that has one.
  ir::Shape space;
  /// Of the reduction or the sequence that founded it, if any: what it is over, and how its operand
  /// lies in memory.
  ir::AxisSet reduced = 0;
  int fastest_axis = 0;
  std::map<ir::NodeId, passes::Placement> members;
  /// The anchors that it computes: its members, and those of other groups that it recomputes.
  std::set<ir::NodeId> inside;
  std::map<ir::NodeId, std::vector<passes::Access>> reads;
  std::unordered_set<Fingerprint> visited;  ///< Each node, at each index where it is needed.
  std::unordered_set<ir::NodeId> computed;
  int code = 0;  ///< The `code_size` of all that is visited.
};

/// What a group would gain by taking in another.
struct Growth {
  std::map<ir::NodeId, passes::Placement> members;
  std::vector<passes::Access> reads;
  std::unordered_set<Fingerprint> visited;
  std::unordered_set<ir::NodeId> computed;
  int code = 0;
  int64_t bytes_shared = 0;  ///< Of reads that both made and that would now be made once.
};

/// Follows accesses from anchors back to memory, as the lowering will, to see what a merge costs.
class GroupBuilder {
 public:
  GroupBuilder(const ir::Graph& graph, const Anchors& anchors) : graph_(graph), anchors_(anchors) {}

  /// A group of one anchor, whose axes are those of its `iterated_node`.
  Group start(ir::NodeId anchor) const;

  /// With an overlay the guest's members move in. Without, the host recomputes what it needs.
  /// Gives up after `budget` new accesses.
  std::variant<Growth, Refusal> try_merge(const Group& host, const Group& guest,
                                          const Overlay* overlay, int64_t budget) const;

  /// The same group, over axes that are cut finer.
  Group refined(const Group& group, const passes::Refinement& refinement) const;

  static void commit(Group& host, const Group& guest, Growth growth);

 private:
  std::optional<Refusal> follow(const Group& host, const Group& guest,
                                std::vector<passes::Access> pending, int64_t budget,
                                Growth& growth) const;

  const ir::Graph& graph_;
  const Anchors& anchors_;
};

/// Whether the axis sets of the guest's members become sets of whole axes of the host.
bool keeps_axis_sets(const ir::Shape& whole_host, const Group& guest, const Overlay& overlay);

}  // namespace polywell::scheduler
