#pragma once

// Large tensors that are contiguous along different axes take two layouts of one tile.

#include <optional>
#include <vector>

#include "scheduler/draft.h"

namespace polywell::scheduler {

/// The large transfers that are contiguous along one axis.
struct Side {
  int axis;
  std::vector<Transfer> transfers;
  ir::Dimension run;  ///< The axis, after as many of the next in memory as make it long enough.
  bool is_short = false;

  int narrowest() const;
};

struct Sides {
  Side main;  ///< That of the lead.
  Side other;
};

/// Nothing where one layout serves all.
std::optional<Sides> find_sides(Draft& draft);

/// Gives the other side's transfers to a second layout, by way of shared memory. False if that has
/// no room for them.
bool stage_other_side(const Problem& problem, ir::Schedule& schedule, const Side& other,
                      ir::Layout layout);

/// Tiles that are long in both directions. Nothing for a nest that needs whole rows.
std::optional<Candidate> transpose(Draft draft, const Sides& sides);

}  // namespace polywell::scheduler
