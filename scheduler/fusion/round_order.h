#pragma once

#include <vector>

#include "scheduler/fusion/group.h"

namespace polywell::scheduler {

/// Keeps merges from making a round of scores wait for a later one, which would then need memory of
/// its own.
class RoundOrder {
 public:
  explicit RoundOrder(const ir::Graph& graph);

  bool allow_merging(const Group& a, const Group& b) const;

 private:
  bool would_wait(const Group& early, const Group& late) const;

  std::vector<int> last_needed_;  ///< For each node, the latest round that it needs.
  std::vector<int> first_fed_;    ///< The earliest that needs it.
};

}  // namespace polywell::scheduler
