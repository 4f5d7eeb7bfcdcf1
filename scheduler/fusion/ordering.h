#pragma once

#include <vector>

#include "scheduler/fusion/planner.h"

namespace polywell::scheduler {

/// Sorts the groups into waves: a group needs only those of earlier waves.
///
/// An input is overwritten only once nothing needs its old value. The group that computes an update
/// stores it directly if it reads that input just where it writes, and if every other reader can go
/// first. Otherwise the value goes to the workspace, and a copy is added to run after the readers.
std::vector<std::vector<int>> order_groups(ir::Graph& graph, Anchors& anchors,
                                           Partition& partition);

}  // namespace polywell::scheduler
