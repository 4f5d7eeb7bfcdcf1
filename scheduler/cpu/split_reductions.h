#pragma once

#include "ir/target.h"
#include "scheduler/fusion/planner.h"

namespace polywell::scheduler {

/// For a CPU, whose tasks cannot wait for each other: a large reduction with too few rows for the
/// threads first reduces chunks, and then their results.
ir::Graph split_reductions(const ir::Graph& graph, const ir::Target& target, const Tuning& tuning);

/// For a CPU, which streams only what it reads in order: a large group that reduces its outer axes
/// in one sweep swaps its rows and columns, and so becomes a reduction down the columns.
void walk_by_rows(const ir::Graph& graph, Partition& partition, const Tuning& tuning);

}  // namespace polywell::scheduler
