#include <algorithm>

#include "scheduler/gpu/long_rows.h"
#include "scheduler/gpu/row_tile.h"
#include "scheduler/strategies.h"

namespace polywell::scheduler {
namespace {

using namespace ir;

/// Rows of an odd width start anywhere. Starting each a little early keeps whole, aligned vectors.
void vectorize_row(const Problem& problem, Dimension& row) {
  constexpr int kLeastVectors = 32;
  const std::vector<Transfer> major = problem.major_transfers();
  const int full = problem.full_vector(major);
  int lanes = problem.choose_vector(row, major);
  if (2 * lanes < full && problem.lead().gathered_axes == 0 &&
      problem.sizes().prefer_at_most(kLeastVectors * full, problem.extent(row),
                                     "rows are worth shifting")) {
    Dimension shifted = row;
    shifted.shift = substitute(problem.sizes().resolve(problem.lead().offset),
                               [&](const Atom& variable) -> std::optional<Expr> {
                                 const bool is_column =
                                     variable.kind == Atom::Kind::Axis &&
                                     std::ranges::count(row.axes, variable.number) > 0;
                                 return is_column ? std::optional<Expr>(0) : std::nullopt;
                               }) %
                    full;
    if (problem.widest_vector(shifted, major) == full) {
      std::tie(row, lanes) = std::pair(shifted, full);
    }
  }
  row.then(Level::Vector, lanes);
}

RowBudget budget_of(const Problem& problem, int lanes) {
  const Tuning& tuning = problem.tuning;
  const int bytes = problem.bytes_per_element(problem.full_loads());
  // Sized for two f32 inputs; an element of a scalar row takes a register and an address.
  const int elements =
      tuning.row_elements / power_of_two(ceil_div(bytes, 8), lanes == 1 ? 2 : 1, 8);
  const int unroll = tuning.unroll * (lanes == 1 ? 2 : 1);
  if (problem.sweeps() > 1) {
    return {problem.element_budget(elements), unroll, tuning.max_row_threads};
  }
  return {problem.element_budget(std::min(elements, unroll * lanes)), unroll,
          std::min(2 * tuning.threads, tuning.max_row_threads)};
}

}  // namespace

Schedule schedule_rows(Problem& problem) {
  Dimension row = problem.dimension(Span::Column);
  Dimension rows = problem.dimension(Span::Row);
  vectorize_row(problem, row);
  const int lanes = row.count(Level::Vector);
  const int bytes = problem.bytes_per_element(problem.full_loads());
  const RowBudget budget = budget_of(problem, lanes);
  if (rows_need_sharing(problem, problem.extent(row) * bytes, problem.extent(rows)) ||
      !cover_with_one_tile(problem, row, budget)) {
    return schedule_long_rows(problem, problem.with_grid(rows), row, false);
  }

  rows.then(Level::Thread, std::max(problem.tuning.threads / row.count(Level::Thread), 1));
  // Short rows go several to a thread, where there are enough of them.
  const int repeats = std::min(budget.unroll, budget.elements / lanes) / row.count(Level::Unroll);
  const int64_t fills_machine = int64_t{4} * problem.target.processors * rows.tile() * repeats;
  if (repeats > 1 &&
      problem.sizes().prefer_at_most(fills_machine, problem.extent(rows), "rows fill the GPU")) {
    rows.then(Level::Unroll, repeats);
  }
  return {problem.sweeps() > 1 ? "persistent_row" : "inner_reduction",
          {{row, problem.with_grid(rows)}}};
}

}  // namespace polywell::scheduler
