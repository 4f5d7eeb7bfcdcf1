#pragma once

// Any legal layout and any legal stage must give the same results. `--schedule-seed` draws some
// that no strategy would choose, to show that they do.

#include "scheduler/draft.h"

namespace polywell::scheduler {

/// A layout with the same tile, threads, blocks and loops, and other digits within the tile.
ir::Layout redraw_tile(const ir::Layout& layout, uint64_t seed);

void add_random_stages(Candidate& candidate);

}  // namespace polywell::scheduler
