#include "tests/lowering/random_layouts.h"

#include <algorithm>
#include <numeric>

#include "scheduler/random_stages.h"

namespace polywell::test {
namespace {

using namespace ir;
using enum Level;

constexpr int kMostPoints = 6000;
constexpr int kPlaces = 4;

int draw_extent(Dice& dice, Level level) {
  switch (level) {
    case Vector: return dice.pick({2, 2, 4, 8});
    case Thread: return dice.pick({2, 4, 8, 16, 32, 64});
    case Cluster: return dice.pick({2, 4});
    default: return dice.pick({2, 2, 3, 4, 5});
  }
}

/// Small enough to compile and to simulate quickly, and within what the device has.
bool suits(const Layout& layout, Device device) {
  const int sm = device.target().sm;
  const size_t cluster_digits = sm == 0 ? 2 : sm >= 90 ? 1 : 0;
  return layout.count(Vector) * layout.count(Unroll) <= 16 &&
         layout.count(Thread) <= (sm == 0 ? 1 : 256) && layout.blocks().offset() <= 24 &&
         layout.digits_at(Cluster).size() <= cluster_digits;
}

/// Leaves the layout as it was if the digit does not suit.
void try_digit(Dice& dice, Layout& layout, Level level, const Expr& extent, Device device) {
  Layout grown = layout;
  grown.dimensions.back().then(level, extent, dice.below(kPlaces));
  if (suits(grown, device)) layout = std::move(grown);
}

void try_any_digit(Dice& dice, Layout& layout, Device device) {
  const Level level = dice.pick({Vector, Unroll, Thread, Thread, Thread, Cluster, Grid, Serial});
  try_digit(dice, layout, level, draw_extent(dice, level), device);
}

void add_dimension(Dice& dice, Layout& layout, const Shape& extents, const std::vector<int>& axes,
                   Device device) {
  const Expr extent = extent_of(extents, layout.dimensions.emplace_back(Dimension{axes}));
  const auto missing = [&] {
    Expr positions = 1;
    for (const Digit& digit : layout.dimensions.back().digits) positions = positions * digit.extent;
    return ceil_div(extent, positions);
  };
  for (int tries = 1 + dice.below(6); tries > 0 && (missing() != 1 || dice.one_in(8)); --tries) {
    try_any_digit(dice, layout, device);
  }
  try_digit(dice, layout, dice.pick({Unroll, Grid, Serial}), missing(), device);
  layout.dimensions.back().then(Serial, missing(), dice.below(kPlaces));
}

}  // namespace

Space draw_space(Dice& dice) {
  Space space;
  double points = 0;  // Twelve extents may overflow an integer.
  do {
    space = {};
    points = 1;
    space.groups.resize(dice.pick({1, 2, 2, 3, 3, 4}));
    for (std::vector<int>& group : space.groups) {
      group.resize(dice.pick({1, 1, 1, 2, 3}));
      for (size_t k = 0; k < group.size(); ++k) {
        space.extents.emplace_back(dice.one_in(2) ? 2 << dice.below(7)
                                                  : 2 + dice.below(dice.pick({6, 30, 300})));
        points *= space.extents.back().offset();
      }
    }
  } while (points > kMostPoints);

  std::vector<int> axes(space.extents.size());
  std::iota(axes.rbegin(), axes.rend(), 0);
  if (dice.one_in(2)) dice.shuffle(axes);
  auto next = axes.begin();
  for (std::vector<int>& group : space.groups) {
    std::generate(group.rbegin(), group.rend(), [&] { return *next++; });
  }
  return space;
}

AxisSet draw_axes(Dice& dice, const Space& space, AxisSet among) {
  AxisSet axes = 0;
  while (axes == 0) {
    for (const std::vector<int>& group : space.groups) {
      if (dice.one_in(2)) axes |= set_of(group) & among;
    }
  }
  return axes;
}

Device draw_device(Dice& dice) {
  const int roll = dice.below(6);
  if (POLYWELL_LLVM && roll == 0) return Device::cpu();
  return Device::simulator(roll <= 1 ? "sm_75" : "sm_90");
}

Layout draw_layout(Dice& dice, const Space& space, Device device) {
  Layout layout;
  for (const std::vector<int>& group : space.groups) {
    add_dimension(dice, layout, space.extents, group, device);
  }
  if (dice.one_in(4)) {
    layout.dimensions.emplace_back();
    for (int tries = 2; tries > 0; --tries) try_any_digit(dice, layout, device);
  }
  return layout;
}

void shift_rows(Layout& layout, const LoopNest& nest) {
  Dimension& columns = layout.dimensions[0];
  columns.shift = nest.variable(layout.dimensions[1].axes.back()) * 3 % 4;
  columns.then(Serial, extent_of(nest.extents, columns).offset() > 2 ? 2 : 3);
}

Layout without_gaps(Layout layout) {
  for (Dimension& dimension : layout.dimensions) {
    std::ranges::stable_partition(dimension.digits, is_within_tile, &Digit::level);
  }
  return layout;
}

Layout draw_other_layout(Dice& dice, const Layout& layout) {
  if (dice.one_in(2)) return scheduler::redraw_tile(layout, dice.bits());
  const bool moves_threads = !dice.one_in(3);
  Layout other = layout;
  for (Dimension& dimension : other.dimensions) {
    for (Digit& digit : dimension.digits) {
      if (!is_within_tile(digit.level) || (digit.level == Thread && !moves_threads)) continue;
      digit.place = dice.below(kPlaces);
      if (digit.level == Vector && dice.one_in(2)) digit.level = Unroll;
    }
  }
  return other;
}

bool is_legal(const Schedule& schedule, const LoopNest& nest) {
  try {
    verify(schedule, nest, Sizes());
    return true;
  } catch (const InternalError&) {
    return false;
  }
}

}  // namespace polywell::test
