#include <algorithm>

#include "scheduler/gpu/row_tile.h"
#include "scheduler/strategies.h"
#include "support/error.h"

namespace polywell::scheduler {
namespace {

using namespace ir;

/// One such block to an SM has 128 registers a thread, and writes the fewest partial columns.
constexpr int kThreads = 512;
constexpr int kElementsPerThread = 16;

Layout finish_layout(const Problem& problem, Dimension columns, int lanes, const Expr& blocks) {
  // A cache line of f32 across, so that the columns spread over many blocks.
  constexpr int kColumnsPerBlock = 32;
  lanes = std::min(lanes, 4);
  const int across = power_of_two(ceil_div(problem.example(problem.extent(columns)), lanes), 1,
                                  kColumnsPerBlock / lanes);
  columns.reduced = false;
  columns.digits.clear();
  columns.then(Level::Vector, lanes).then(Level::Thread, across).then(Level::Grid, blocks);
  columns.then(
      Level::Serial,
      problem.named("column_steps",
                    ir::ceil_div(ir::ceil_div(problem.extent(columns), columns.tile()), blocks)));
  Dimension down{.reduced = true};
  down.then(Level::Thread, kThreads / across)
      .then(Level::Unroll, ceil_div(problem.target.processors, kThreads / across));
  return {{columns, down}};
}

}  // namespace

Schedule schedule_rows_and_columns(const Problem& problem) {
  Dimension row = problem.dimension(Span::Column);
  Dimension rows = problem.dimension(Span::Row);
  const int lanes = problem.choose_vector(row, problem.major_transfers());
  row.then(Level::Vector, lanes);
  const int unroll = lanes == 1 ? 4 : 2;
  ensure(cover_with_one_tile(problem, row, {kElementsPerThread, unroll, kThreads}),
         "the planner fused more columns than a block can hold");

  rows.then(Level::Thread, kThreads / row.count(Level::Thread));
  if (problem.tuning.prefetch) {
    rows.then(Level::Unroll, std::max(unroll / row.count(Level::Unroll), 1));
  }
  const Expr steps = ir::ceil_div(problem.extent(rows), rows.tile());
  const Expr blocks = problem.named("blocks", min(steps, problem.target.processors));
  rows.then(Level::Grid, blocks)
      .then(Level::Serial, problem.named("row_steps", ir::ceil_div(steps, blocks)));

  Schedule schedule{"row_and_column", {{row, rows}}};
  schedule.prefetch = problem.tuning.prefetch && rows.extent(Level::Serial) != 1;
  schedule.column_finish = finish_layout(problem, row, lanes, blocks);
  return schedule;
}

}  // namespace polywell::scheduler
