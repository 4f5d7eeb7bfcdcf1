// On a CPU a mask costs a branch or a select, so digits divide their extents wherever they can.

#include <algorithm>

#include "passes/lower/sweep_plan.h"
#include "scheduler/strategies.h"

namespace polywell::scheduler {
namespace {

using namespace ir;
using Kind = LoopNest::Value::Kind;

/// Vectors in a task of a long axis, and in a partial sum of a long row.
constexpr int kRun = 64;

/// Beyond this many additions into one f32, a second level of accumulators keeps the digits.
constexpr int kLongestSum = 1024;

/// What stays in a core's own cache from one sweep to the next.
constexpr int64_t kCachedBytes = 1 << 20;

constexpr std::string_view kWhole = "loops run over whole vectors";

/// Beyond whole vectors, the gain is too small to be worth more plans for a size that varies.
bool prefer_whole_steps(const Problem& problem, const Dimension& dimension, int64_t step) {
  const Expr extent = problem.extent(dimension);
  return problem.sizes().varies(extent) ? exact_quotient(extent, step).has_value()
                                        : problem.sizes().prefer_divisible(extent, step, kWhole);
}

/// The most lanes, up to a full vector, that a short axis can use.
int lanes_for(const Problem& problem, const Dimension& dimension) {
  const Expr extent = problem.extent(dimension);
  int lanes = problem.full_vector(problem.transfers());
  Sizes& sizes = problem.sizes();
  const bool varies = sizes.varies(extent);
  // The product of several sizes that vary would be whole by chance, at the price of more plans.
  if (varies && dimension.axes.size() > 1) return lanes;
  while (!varies && lanes > 1 &&
         sizes.prefer_at_most(extent, lanes / 2, "an axis is shorter than a vector")) {
    lanes /= 2;
  }
  if (!varies) problem.assume_alignment(dimension, lanes);
  sizes.prefer_divisible(extent, lanes, kWhole);
  return lanes;
}

/// Independent copies, as many as divide the extent, hide the latency of an accumulator.
void unroll_evenly(const Problem& problem, Dimension& dimension, int most) {
  const int lanes = dimension.count(Level::Vector);
  constexpr int kLanesPerInstruction = 8;
  int copies = power_of_two(std::min(most, problem.element_budget(most * kLanesPerInstruction * 4) /
                                               (kLanesPerInstruction * 4)),
                            1, most);
  while (copies > 1 && !prefer_whole_steps(problem, dimension, int64_t{lanes} * copies))
    copies /= 2;
  dimension.then(Level::Unroll, copies);
}

void add_summing_loops(const Problem& problem, Dimension& reduced) {
  const Expr steps = ir::ceil_div(problem.extent(reduced), reduced.tile());
  if (problem.sizes().prefer_at_most(steps, kLongestSum, "a sum is short")) {
    reduced.then(Level::Serial, steps);
    return;
  }
  prefer_whole_steps(problem, reduced, int64_t{reduced.tile()} * kRun);
  reduced.then(Level::Serial, kRun);
  reduced.then(Level::Serial, ir::ceil_div(problem.extent(reduced), reduced.tile() * kRun));
}

bool is_costly(const LoopNest::Value& value) {
  if (value.kind != Kind::Map) return value.kind == Kind::Random;
  return info(value.op).is(kCostly) || value.op == ScalarOp::Exp || value.op == ScalarOp::Exp2 ||
         value.op == ScalarOp::Sigmoid;
}

/// The last values that a sweep shares with an earlier one, where computing them again is costly.
std::vector<int> values_to_hold(const LoopNest& nest) {
  const std::vector<AxisSet> varying = varying_axes(nest);
  const auto is_per_row = [&](int id) { return (varying[id] & axes_of(nest, Span::Column)) == 0; };
  std::vector<bool> is_known(nest.values.size());
  std::vector<int> held;
  for (const passes::Sweep& sweep : passes::plan_sweeps(nest)) {
    std::vector<int> roots;
    for (const int id : sweep.values) {
      if (!is_known[id]) std::ranges::copy(nest[id].operands, std::back_inserter(roots));
    }
    for (const int id : roots) {
      if (!is_known[id] || is_per_row(id) || nest[id].kind == Kind::Position ||
          std::ranges::count(held, id) > 0) {
        continue;
      }
      const auto is_at_hand = [&](int other) {
        return is_per_row(other) || std::ranges::count(held, other) > 0;
      };
      if (std::ranges::any_of(needed_by(nest, {id}, is_at_hand), [&](int other) {
            return !is_at_hand(other) && is_costly(nest[other]);
          })) {
        held.push_back(id);
      }
    }
    for (const int id : sweep.values) is_known[id] = true;
  }
  std::ranges::sort(held);
  return held;
}

/// Leaves only the innermost axis in `inner`, unless that is too short for a vector.
Dimension split_off_outer_axes(const Problem& problem, Dimension& inner) {
  constexpr int kLeastLanes = 8;
  Dimension outer;
  if (inner.axes.size() > 1 &&
      problem.sizes().prefer_at_most(kLeastLanes, problem.nest().axes[inner.axes.back()].extent,
                                     "the inner axis fills a vector")) {
    // Loads wait for memory and stores do not, so the rest follow the order of the largest load.
    const Transfer& largest =
        *std::ranges::max_element(problem.transfers(), {}, [](const Transfer& transfer) {
          return std::tuple(transfer.is_major, !transfer.is_store, transfer.bytes);
        });
    AxisSet others = 0;
    for (const int axis : std::span(inner.axes).first(inner.axes.size() - 1)) {
      others |= AxisSet{1} << axis;
    }
    outer.axes = problem.order_axes(others, largest);
    inner.axes = {inner.axes.back()};
  }
  return problem.with_grid(outer);
}

}  // namespace

Schedule schedule_cpu_pointwise(const Problem& problem, bool any_extent) {
  Dimension inner = problem.dimension(Span::Full);
  const Dimension outer = split_off_outer_axes(problem, inner);
  const int lanes =
      any_extent ? problem.full_vector(problem.transfers()) : lanes_for(problem, inner);
  inner.then(Level::Vector, lanes);
  const Expr vectors = ir::ceil_div(problem.extent(inner), lanes);
  if (any_extent ||
      !problem.sizes().prefer_at_most(vectors, kRun * kRun, "the inner axis is one task")) {
    if (!any_extent) prefer_whole_steps(problem, inner, int64_t{lanes} * kRun);
    inner.then(Level::Serial, kRun)
        .then(Level::Grid, ir::ceil_div(problem.extent(inner), lanes * kRun));
  } else {
    inner.then(Level::Serial, vectors);
  }
  return {"pointwise", {{inner, outer}}};
}

Schedule schedule_cpu_rows(Problem& problem, bool with_columns) {
  Dimension row = problem.dimension(Span::Column);
  const Expr row_bytes =
      problem.extent(row) * std::max(problem.bytes_per_element(problem.full_loads()), 4);
  const bool is_cached =
      problem.sweeps() == 1 ||
      problem.sizes().prefer_at_most(row_bytes, kCachedBytes, "a row stays in the cache");
  if (!is_cached) problem.use_online_forms();
  row.then(Level::Vector, lanes_for(problem, row));
  unroll_evenly(problem, row, 2);

  Schedule schedule{problem.sweeps() > 1 ? "cached_row" : "inner_reduction"};
  schedule.fold_late = true;
  if (is_cached) schedule.held = values_to_hold(problem.nest());
  if (schedule.held.empty()) {
    add_summing_loops(problem, row);
  } else {
    const Expr steps = ir::ceil_div(problem.extent(row), row.tile());
    schedule.held_iterations = power_of_two(problem.example(steps), kRun, kCachedBytes);
    problem.sizes().at_most(steps, schedule.held_iterations, "a row fits its scratch space");
    row.then(Level::Serial, steps);
  }
  Dimension rows = problem.dimension(Span::Row);
  if (with_columns) {
    // Each task has its own share of the columns, which is small beside the rows that it reads.
    schedule.strategy = "row_and_column";
    const Expr count = problem.extent(rows);
    const Expr per_task = problem.named(
        "rows_per_task",
        min(ir::ceil_div(count, int64_t{2} * problem.target.processors), kLongestSum / 2));
    rows.then(Level::Serial, per_task)
        .then(Level::Grid, problem.named("tasks", ir::ceil_div(count, per_task)));
  } else {
    rows = problem.with_grid(rows);
  }
  schedule.layout.dimensions = {row, rows};
  return schedule;
}

Schedule schedule_cpu_outer(const Problem& problem) {
  Dimension kept = problem.dimension(Span::Row);
  Dimension reduced = problem.dimension(Span::Column);
  const Dimension outer = split_off_outer_axes(problem, kept);
  kept.then(Level::Vector, lanes_for(problem, kept));
  unroll_evenly(problem, kept, 4);
  add_summing_loops(problem, reduced);
  return {"outer_reduction", {{problem.with_grid(kept), outer, reduced}}};
}

}  // namespace polywell::scheduler
