#pragma once

#include "scheduler/fusion/planner.h"

namespace polywell::scheduler {

/// Judges a merge that would compute the right values: can a scheduler take the result, and would
/// it be faster than two kernels?
struct MergeRules {
  const ir::Graph& graph;
  const Anchors& anchors;
  const MemoryOrder& order;
  const ir::Target& target;
  const Tuning& tuning;
  const std::vector<std::vector<ir::NodeId>>& sources;

  std::optional<Refusal> check(const Group& host, const Group& guest, const Growth& growth) const;
};

}  // namespace polywell::scheduler
