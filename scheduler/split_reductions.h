#pragma once

#include "ir/target.h"
#include "scheduler/tuning.h"

namespace polywell::scheduler {

/// For a CPU, whose tasks cannot wait for each other: a large reduction with too few rows for the
/// threads, or one that would stride through memory, first reduces chunks and then their results.
ir::Graph split_reductions(const ir::Graph& graph, const ir::Target& target, const Tuning& tuning);

}  // namespace polywell::scheduler
