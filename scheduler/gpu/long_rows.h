#pragma once

// Rows that are longer than a tile, whichever way they lie in memory. One sweep streams them, with
// several blocks to a row where rows are few. More sweeps hold them in shared memory if they fit:
// in one block, in a cluster, or in the whole grid.

#include "scheduler/problem.h"

namespace polywell::scheduler {

/// Whether rows are so few and so long that each should have several blocks.
bool rows_need_sharing(const Problem& problem, const ir::Expr& row_bytes, const ir::Expr& blocks);

/// `kept` is complete, and `reduced` has at most its Vector digit.
ir::Schedule schedule_long_rows(Problem& problem, const ir::Dimension& kept, ir::Dimension reduced,
                                bool is_outer);

}  // namespace polywell::scheduler
