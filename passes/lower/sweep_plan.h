#pragma once

#include <vector>

#include "ir/nest/loop_nest.h"

namespace polywell::passes {

/// One visit to every column of a row. It makes the stores and feeds the reductions whose inputs
/// are known by then.
struct Sweep {
  /// Each lists the values that are parts of one state.
  std::vector<std::vector<int>> reductions;
  std::vector<int> column_reductions;
  std::vector<const ir::LoopNest::Store*> stores;
  std::vector<int> values;  ///< All that it needs, in order.
  std::vector<int> loads;   ///< Those of them that are loads.
};

std::vector<Sweep> plan_sweeps(const ir::LoopNest& nest);

}  // namespace polywell::passes
