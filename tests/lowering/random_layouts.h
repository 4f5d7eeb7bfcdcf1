#pragma once

// Layouts that keep the rules and follow no strategy.

#include <vector>

#include "ir/nest/schedule.h"
#include "polywell/device.h"
#include "tests/lowering/dice.h"

namespace polywell::test {

/// A nest's axes, in the groups that its layouts flatten into dimensions.
struct Space {
  ir::Shape extents;
  std::vector<std::vector<int>> groups;

  ir::AxisSet all_axes() const { return ir::only(static_cast<int>(extents.size())) - 1; }
};

Space draw_space(Dice& dice);

/// Some whole groups from `among`, and at least one.
ir::AxisSet draw_axes(Dice& dice, const Space& space, ir::AxisSet among);

/// A chip with clusters and asynchronous copies, one without, or the CPU.
Device draw_device(Dice& dice);

/// Its first dimensions are the space's groups, and the device can run all of its blocks at once.
ir::Layout draw_layout(Dice& dice, const Space& space, Device device);

/// Starts each row of the first dimension up to three positions late. It needs a second one.
void shift_rows(ir::Layout& layout, const ir::LoopNest& nest);

/// Moves the digits of the tile below all others, as a conversion needs them.
ir::Layout without_gaps(ir::Layout layout);

/// Another layout of the same tile: a near one, in which elements tend to stay in their thread or
/// their warp, or any.
ir::Layout draw_other_layout(Dice& dice, const ir::Layout& layout);

/// Whether the verifier accepts it.
bool is_legal(const ir::Schedule& schedule, const ir::LoopNest& nest);

}  // namespace polywell::test
