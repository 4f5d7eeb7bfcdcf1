#include "scheduler/fusion/round_order.h"

#include <algorithm>
#include <limits>

namespace polywell::scheduler {

RoundOrder::RoundOrder(const ir::Graph& graph) {
  for (const ir::Node& node : graph.nodes) {
    int last = node.round;
    for (const ir::NodeId operand : node.operands) last = std::max(last, last_needed_[operand]);
    last_needed_.push_back(last);
    first_fed_.push_back(node.round != 0 ? node.round : std::numeric_limits<int>::max());
  }
  for (ir::NodeId id = graph.size(); id-- > 0;) {
    for (const ir::NodeId operand : graph[id].operands) {
      first_fed_[operand] = std::min(first_fed_[operand], first_fed_[id]);
    }
  }
}

bool RoundOrder::would_wait(const Group& early, const Group& late) const {
  int needed = 0;
  for (const auto& [id, placement] : late.members) needed = std::max(needed, last_needed_[id]);
  return needed > 0 && std::ranges::any_of(early.members, [&](const auto& member) {
           return first_fed_[member.first] < needed;
         });
}

bool RoundOrder::allow_merging(const Group& a, const Group& b) const {
  if (a.round != 0 && b.round != 0) return a.round == b.round;
  return !would_wait(a, b) && !would_wait(b, a);
}

}  // namespace polywell::scheduler
