#include <algorithm>

#include "scheduler/gpu/long_rows.h"
#include "scheduler/strategies.h"

namespace polywell::scheduler {

using namespace ir;

Schedule schedule_outer(Problem& problem) {
  constexpr int kWarp = 32;
  constexpr int kLineBytes = 128;
  const Tuning& tuning = problem.tuning;
  Sizes& sizes = problem.sizes();
  Dimension kept = problem.dimension(Span::Row);
  Dimension reduced = problem.dimension(Span::Column);
  const int lanes = problem.choose_vector(kept, problem.major_transfers());
  kept.then(Level::Vector, lanes);

  const Expr vectors = ir::ceil_div(problem.extent(kept), lanes);
  const auto threads_across = [&](int most) {
    const int threads = power_of_two(problem.example(vectors), 1, most);
    sizes.prefer_at_most(vectors, threads, "the kept axes fit one tile");
    sizes.prefer_at_most(vectors, threads / 2, "the kept axes fill their threads");
    return threads;
  };
  const int one_line = std::min(kLineBytes / (lanes * problem.lead().element_bytes), kWarp);
  const int block = std::min(2 * tuning.threads, tuning.max_row_threads);
  const int elements =
      problem.element_budget(std::min(tuning.row_elements, tuning.unroll * std::max(lanes, 2)));
  const int most_copies = std::max(elements / lanes, 1);

  const Expr length = problem.extent(reduced);
  const int most_down = block / power_of_two(problem.example(vectors), 1, one_line);
  constexpr std::string_view kReason = "the reduced axes fit the registers of one block";
  if (sizes.prefer_at_most(length, int64_t{most_down} * most_copies, kReason)) {
    const int64_t room = std::min(problem.room_for(length), int64_t{most_down} * most_copies);
    const int least_down = power_of_two(ceil_div(room, most_copies), 1, most_down);
    const int across = threads_across(block / least_down);
    const int down = std::max(least_down, kWarp / across);
    kept.then(Level::Thread, across);
    reduced.then(Level::Thread, down).then(Level::Unroll, ceil_div(room, down));
    sizes.at_most(length, reduced.tile(), kReason);
    sizes.prefer_at_most(length, reduced.tile() / 2, "the reduced axes fill their tile");
    return {problem.sweeps() > 1 ? "persistent_outer" : "outer_reduction",
            {{problem.with_grid(kept), reduced}}};
  }

  // What is held is best narrow, so that fewer blocks have to meet over each piece.
  problem.use_online_forms();
  kept.then(Level::Thread, threads_across(problem.sweeps() > 1 ? one_line : kWarp));
  return schedule_long_rows(problem, problem.with_grid(kept), reduced, true);
}

}  // namespace polywell::scheduler
