#pragma once

// One function for each way to lay a nest over a machine. Each only chooses: the result is data.

#include <optional>

#include "scheduler/problem.h"

namespace polywell::scheduler {

/// With `any_extent`, the schedule assumes nothing of the nest's size, so that many nests share it.
ir::Schedule schedule_pointwise(const Problem& problem, bool any_extent);

/// Nothing unless large tensors are contiguous along different axes.
std::optional<ir::Schedule> schedule_transpose(const Problem& problem);

/// Lanes run along the reduced axes.
ir::Schedule schedule_rows(Problem& problem);

/// Lanes run along the kept axes.
ir::Schedule schedule_outer(Problem& problem);

/// Reductions along the rows and down the columns.
ir::Schedule schedule_rows_and_columns(const Problem& problem);

// Their counterparts for a CPU, whose blocks are single threads with wide vectors.
ir::Schedule schedule_cpu_pointwise(const Problem& problem, bool any_extent);
ir::Schedule schedule_cpu_rows(Problem& problem, bool with_columns);
ir::Schedule schedule_cpu_outer(const Problem& problem);

/// Adds what a CPU's caches cannot work out: what comes next, and what is too large to keep.
void guide_caches(const Problem& problem, ir::Schedule& schedule);

/// Picks among the above.
ir::Schedule choose_schedule(Problem& problem, bool any_extent);

}  // namespace polywell::scheduler
