#pragma once

// Rows that are longer than a tile, whichever way they lie in memory. One sweep streams them, with
// several blocks to a row where rows are few. More sweeps hold them in shared memory if they fit:
// in one block, in a cluster, or in the whole grid.

#include "scheduler/draft.h"

namespace polywell::scheduler::gpu {

/// Whether rows are so few and so long that each should have several blocks.
bool rows_need_sharing(Draft& draft, const ir::Expr& row_bytes, const ir::Expr& blocks);

/// The rows' dimensions have their tiles, and `reduced` has at most its Vector digit.
Candidate long_rows(Draft draft, std::vector<ir::Dimension> rows, ir::Dimension reduced,
                    bool is_outer);

}  // namespace polywell::scheduler::gpu
