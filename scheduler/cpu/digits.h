#pragma once

// On a CPU a mask costs a branch or a select, so digits divide their extents wherever they can.

#include "scheduler/draft.h"

namespace polywell::scheduler::cpu {

/// Whether the dimension is a multiple of `step`, once that has been assumed where it pays.
bool prefer_whole_steps(Draft& draft, const ir::Dimension& dimension, int64_t step);

/// The most lanes, up to a full vector, that a short axis can use.
int lanes_for(Draft& draft, const ir::Dimension& dimension);

/// Independent copies, as many as divide the extent, hide the latency of an accumulator.
void unroll_evenly(Draft& draft, ir::Dimension& dimension, int most);

/// One loop, or two where a sum is long enough to lose digits.
void add_summing_loops(Draft& draft, ir::Dimension& reduced, int place = 0);

/// Leaves only the innermost axis in `inner`, unless that is too short for a vector.
ir::Dimension split_off_outer_axes(Draft& draft, ir::Dimension& inner);

}  // namespace polywell::scheduler::cpu
