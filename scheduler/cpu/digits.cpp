#include "scheduler/cpu/digits.h"

#include <algorithm>

namespace polywell::scheduler::cpu {
namespace {

using namespace ir;

constexpr std::string_view kWhole = "loops run over whole vectors";

}  // namespace

bool prefer_whole_steps(Draft& draft, const Dimension& dimension, int64_t step) {
  // Beyond whole vectors, the gain is too small to be worth more plans for a size that varies.
  const Expr extent = draft.extent(dimension);
  return draft.sizes.varies(extent) ? exact_quotient(extent, step).has_value()
                                    : draft.sizes.prefer_divisible(extent, step, kWhole);
}

int lanes_for(Draft& draft, const Dimension& dimension) {
  const Expr extent = draft.extent(dimension);
  int lanes = draft->full_vector(draft->transfers());
  Sizes& sizes = draft.sizes;
  const bool varies = sizes.varies(extent);
  // The product of several sizes that vary would be whole by chance, at the price of more plans.
  if (varies && dimension.axes.size() > 1) return lanes;
  while (!varies && lanes > 1 &&
         sizes.prefer_at_most(extent, lanes / 2, "an axis is shorter than a vector")) {
    lanes /= 2;
  }
  if (!varies) draft.assume_alignment(dimension, lanes);
  sizes.prefer_divisible(extent, lanes, kWhole);
  return lanes;
}

void unroll_evenly(Draft& draft, Dimension& dimension, int most) {
  const int lanes = dimension.count(Level::Vector);
  int copies = power_of_two(std::min(most, draft->element_budget(most * kLanesPerInstruction * 4) /
                                               (kLanesPerInstruction * 4)),
                            1, most);
  while (copies > 1 && !prefer_whole_steps(draft, dimension, int64_t{lanes} * copies)) {
    copies /= 2;
  }
  dimension.then(Level::Unroll, copies);
}

void add_summing_loops(Draft& draft, Dimension& reduced, int place) {
  const Expr steps = ir::ceil_div(draft.extent(reduced), reduced.tile());
  if (draft.sizes.prefer_at_most(steps, kLongestSum, "a sum is short")) {
    reduced.then(Level::Serial, steps, place);
    return;
  }
  prefer_whole_steps(draft, reduced, int64_t{reduced.tile()} * kRun);
  reduced.then(Level::Serial, kRun, place);
  reduced.then(Level::Serial, ir::ceil_div(draft.extent(reduced), reduced.tile() * kRun), place);
}

Dimension split_off_outer_axes(Draft& draft, Dimension& inner) {
  Dimension outer;
  if (inner.axes.size() > 1 &&
      draft.sizes.prefer_at_most(kLanesPerInstruction, draft->nest().extents[inner.axes.back()],
                                 "the inner axis fills a vector")) {
    // Loads wait for memory and stores do not, so the rest follow the order of the largest load.
    const Transfer& largest =
        *std::ranges::max_element(draft->transfers(), {}, [](const Transfer& transfer) {
          return std::tuple(transfer.is_major, !transfer.is_store, transfer.bytes);
        });
    outer.axes = draft->order_axes(set_of(inner.axes) & ~only(inner.axes.back()), largest);
    inner.axes = {inner.axes.back()};
  }
  return outer;
}

}  // namespace polywell::scheduler::cpu
