#include <algorithm>

#include "scheduler/cpu/costs.h"
#include "scheduler/cpu/digits.h"
#include "scheduler/cpu/strategies.h"

namespace polywell::scheduler::cpu {
namespace {

using namespace ir;

bool is_costly(const LoopNest::Value& value) {
  const Map* map = value.as<Map>();
  return map != nullptr ? is_costly_on_cpu(map->op)
                        : value.is<RandomBits>() || value.is<Position>();
}

/// The last values that a sweep shares with an earlier one, where computing them again is costly.
std::vector<int> values_to_keep(const Problem& problem) {
  const LoopNest& nest = problem.nest();
  const std::vector<AxisSet> varying = varying_axes(nest);
  const auto is_per_row = [&](int id) { return (varying[id] & problem.roles.columns) == 0; };
  std::vector<bool> is_known(nest.values.size());
  std::vector<int> kept;
  for (const std::vector<int>& sweep : problem.sweeps()) {
    std::vector<int> roots;
    for (const int id : sweep) {
      if (!is_known[id]) std::ranges::copy(nest[id].operands, std::back_inserter(roots));
    }
    for (const int id : roots) {
      const auto is_at_hand = [&](int other) {
        return is_per_row(other) || std::ranges::count(kept, other) > 0;
      };
      if (!is_known[id] || is_at_hand(id) || nest[id].is<Position>() || nest[id].is<Reduction>() ||
          !includes(varying[id], problem.roles.crossed)) {
        continue;
      }
      if (std::ranges::any_of(needed_by(nest, {id}, is_at_hand), [&](int other) {
            return !is_at_hand(other) && is_costly(nest[other]);
          })) {
        kept.push_back(id);
      }
    }
    for (const int id : sweep) is_known[id] = true;
  }
  std::ranges::sort(kept);
  return kept;
}

/// Whether rows are so few and so long that each should have several tasks.
bool rows_need_sharing(Draft& draft, const Dimension& row, const Expr& count) {
  const int64_t chunk = draft->tuning.held_bytes;
  Sizes& sizes = draft.sizes;
  return !draft->has_several_sweeps() && draft->roles.crossed == 0 && !draft->roles.has_sequences &&
         !sizes.prefer_at_most(draft->target.processors, count, "rows fill the threads") &&
         !sizes.prefer_at_most(draft.extent(row) * count, 4 * chunk, "a reduction is small") &&
         !sizes.prefer_at_most(draft.extent(row), 2 * chunk, "a reduction is short");
}

Candidate share_rows(Draft draft, Dimension row, Dimension rows) {
  row.then(Level::Vector, lanes_for(draft, row));
  // One core draws more from memory along several streams than along one.
  const int loads = std::max<int>(std::ssize(draft->full_loads()), 1);
  const int streams = std::clamp(draft->element_budget(kStreams * row.tile()) / row.tile(), 1,
                                 std::max(kStreams / loads, 1));
  const int64_t runs = ceil_div(draft->tuning.held_bytes, int64_t{row.tile()} * kRun * streams);
  const int64_t chunk = streams * runs * kRun * row.tile();
  prefer_whole_steps(draft, row, chunk);
  row.then(Level::Serial, kRun).then(Level::Serial, runs).then(Level::Unroll, streams);
  row.then(Level::Grid, ir::ceil_div(draft.extent(row), chunk));
  rows = draft.with_grid(rows);
  Schedule schedule{"inner_reduction", {{{row, rows}}}};
  finish_in_second_phase(draft.problem(), schedule, draft->roles.columns, {{rows}});
  return draft.finish(std::move(schedule));
}

/// Completes the rows' dimensions, whose tiles are set.
void spread_over_tasks(Draft& draft, Schedule& schedule) {
  const Roles roles = draft->roles;
  Dimension* crossed = nullptr;
  Layout results;
  Expr others = 1;
  for (Dimension& dimension : schedule.layouts[0].dimensions) {
    const AxisSet axes = set_of(dimension.axes);
    if ((axes & roles.crossed) != 0) {
      crossed = &dimension;
    } else if (includes(roles.rows, axes)) {
      results.dimensions.push_back(dimension = draft.with_grid(dimension));
      others = others * dimension.extent(Level::Grid);
    } else if (roles.keeps_columns) {
      Dimension columns{dimension.axes};
      columns.then(Level::Vector, dimension.count(Level::Vector));
      unroll_evenly(draft, columns, 4);
      results.dimensions.insert(results.dimensions.begin(), draft.with_grid(columns));
    }
  }
  if (crossed == nullptr) return;

  // Loops over rows go around those over columns.
  constexpr int kOuter = 1;
  const int tasks = 2 * draft->target.processors;
  if (!roles.keeps_columns &&
      (roles.revisits_crossed ||
       draft.sizes.prefer_at_most(product(draft->nest().extents), draft->tuning.held_bytes,
                                  "a reduction is small") ||
       draft.sizes.prefer_at_most(tasks, others, "rows fill the threads"))) {
    add_summing_loops(draft, *crossed, kOuter);
    return;
  }
  // Each task has its own share of the results, which is small beside the rows that it reads.
  const Expr count = draft.tiles(*crossed);
  const Expr per_task = draft.named(
      "rows_per_task", min(min(ir::ceil_div(count * others, tasks), kLongestSum / 2), count));
  crossed->then(Level::Serial, per_task, kOuter)
      .then(Level::Grid, draft.named("tasks", ir::ceil_div(count, per_task)));
  finish_in_second_phase(draft.problem(), schedule, roles.crossed, std::move(results));
}

/// A CPU streams only what it reads in order, so a large reduction across rows had better walk
/// along them. These are the kept axes of such a row, if it should.
AxisSet axes_to_stream(Draft& draft) {
  const Roles roles = draft->roles;
  const Shape& extents = draft->nest().extents;
  if (draft->has_several_sweeps() || roles.has_sequences || roles.crossed != 0 || roles.rows == 0 ||
      (draft->lead().gathered_axes & roles.columns) != 0 ||
      draft.sizes.prefer_at_most(product(restricted(extents, roles.columns)), kPrefetchedRows,
                                 "a reduction has few rows") ||
      draft.sizes.prefer_at_most(product(extents), draft->tuning.held_bytes,
                                 "a reduction is small")) {
    return 0;
  }
  AxisSet within = 0;
  bool is_within = false;
  for (const int axis : draft->order_axes(roles.rows | roles.columns, draft->lead())) {
    is_within |= contains(roles.columns, axis);
    if (is_within) within |= only(axis) & roles.rows;
  }
  return within != 0 ? within : roles.rows;
}

/// A row of a few vectors then stays in registers, and only its last vector is masked.
bool unroll_if_short(Draft& draft, Dimension& row) {
  const std::optional<int64_t> vectors = draft.sizes.resolve(draft.tiles(row)).constant();
  const int room = draft->element_budget(kUnrolledVectors * row.tile());
  if (!vectors || *vectors < 1 || *vectors * row.tile() > room) return false;
  row.then(Level::Unroll, *vectors);
  return true;
}

/// Copies for a few reduced elements have constant offsets, and so share the vectors that they
/// load.
void unroll_if_tiny(Draft& draft, Dimension& reduced, int elements) {
  const Expr extent = draft.extent(reduced);
  const int64_t count = draft.example(extent);
  if (count > 0 && count <= kMostUnrolledPoints &&
      draft->element_budget(static_cast<int>(count) * elements) >= count * elements &&
      extent.constant()) {
    reduced.then(Level::Unroll, count);
  }
}

/// No prefetcher foresees a gathered row, so a strip takes several cache lines of each.
void unroll_whole_lines(Draft& draft, Dimension& strip) {
  int copies = power_of_two(draft->element_budget(kGatheredVectors), 1, kGatheredVectors);
  while (copies > 1 && !prefer_whole_steps(draft, strip, int64_t{strip.tile()} * copies))
    copies /= 2;
  strip.then(Level::Unroll, copies);
}

}  // namespace

Candidate rows(Draft draft) {
  Dimension row = draft->dimension(draft->roles.columns);
  const Expr row_bytes =
      draft.extent(row) * std::max(draft->bytes_per_element(draft->full_loads()), 4);
  const bool is_cached =
      !draft->has_several_sweeps() ||
      draft.sizes.prefer_at_most(row_bytes, kCachedBytes, "a row stays in the cache");
  if (!is_cached) draft.use_online_forms();
  std::vector<Dimension> kept = draft->row_dimensions();
  if (rows_need_sharing(draft, row, draft.extent(kept[0]))) {
    return share_rows(std::move(draft), row, kept[0]);
  }
  const std::vector<int> values = is_cached ? values_to_keep(draft.problem()) : std::vector<int>();
  if (values.empty() && !draft->roles.keeps_columns && !draft->roles.has_sequences) {
    // A vector that straddles two runs of memory would have to be put together from pieces.
    if (Dimension runs = split_off_outer_axes(draft, row); !runs.axes.empty()) {
      add_summing_loops(draft, runs);
      kept.insert(kept.begin(), runs);
    }
  }
  row.then(Level::Vector, lanes_for(draft, row));
  if (!unroll_if_short(draft, row)) {
    unroll_evenly(draft, row, 2);
  } else if (set_of(row.axes) == draft->roles.columns) {
    if (std::optional<Candidate> stacked = stacked_rows(draft, row)) return *std::move(stacked);
  }

  Schedule schedule{draft->roles.keeps_columns    ? "row_and_column"
                    : draft->has_several_sweeps() ? "cached_row"
                                                  : "inner_reduction"};
  if (values.empty() || draft.tiles(row) == 1) {
    add_summing_loops(draft, row);
  } else {
    const Expr steps = draft.tiles(row);
    const int depth = power_of_two(draft.example(steps), kRun, kCachedBytes);
    schedule.stages.push_back({.values = values, .home = Home::Shared, .depth = depth});
    row.then(Level::Serial, steps);
  }
  kept.insert(kept.begin(), row);
  schedule.layouts = {{std::move(kept)}};
  spread_over_tasks(draft, schedule);
  return draft.finish(std::move(schedule));
}

Candidate outer(Draft draft) {
  const Roles roles = draft->roles;
  if (const AxisSet streamed = axes_to_stream(draft); streamed != 0) {
    draft.use_roles({.columns = streamed,
                     .rows = (roles.columns | roles.rows) & ~streamed,
                     .crossed = roles.columns,
                     .unrolled = roles.unrolled,
                     .keeps_columns = true});
    return rows(std::move(draft));
  }
  std::vector<Dimension> dimensions = draft->row_dimensions_inner_first();
  if (roles.crossed == 0) dimensions.push_back(split_off_outer_axes(draft, dimensions[0]));
  dimensions[0].then(Level::Vector, lanes_for(draft, dimensions[0]));
  if (roles.has_sequences && (draft->lead().gathered_axes & roles.columns) != 0) {
    unroll_whole_lines(draft, dimensions[0]);
  } else {
    unroll_evenly(draft, dimensions[0], 4);
  }
  Dimension& reduced = dimensions.emplace_back(draft->dimension(roles.columns));
  unroll_if_tiny(draft, reduced, dimensions[0].tile());
  add_summing_loops(draft, reduced);
  Schedule schedule{"outer_reduction", {{std::move(dimensions)}}};
  spread_over_tasks(draft, schedule);
  return draft.finish(std::move(schedule));
}

}  // namespace polywell::scheduler::cpu
