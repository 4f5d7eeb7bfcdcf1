#include "scheduler/gpu/long_rows.h"

#include <algorithm>

#include "passes/lower/sweep_plan.h"

namespace polywell::scheduler {
namespace {

using namespace ir;

/// Four blocks of 256 threads, with 64 bytes in flight each, keep an SM's memory busy.
constexpr int kStreamingBlocksPerSm = 4;

/// The large loads that both the first sweep and a later one need.
std::vector<int> loads_to_hold(const Problem& problem) {
  const std::vector<passes::Sweep> sweeps = passes::plan_sweeps(problem.nest());
  std::vector<int> loads = problem.full_loads();
  std::erase_if(loads, [&](int load) {
    const auto needs = [&](const passes::Sweep& sweep) {
      return std::ranges::binary_search(sweep.loads, load);
    };
    return !needs(sweeps[0]) || std::ranges::count_if(sweeps, needs) == 1;
  });
  return loads;
}

class LongRows {
 public:
  LongRows(Problem& problem, const Dimension& kept, Dimension reduced, bool is_outer)
      : problem_(problem),
        target_(problem.target),
        tuning_(problem.tuning),
        sizes_(problem.sizes()),
        kept_(kept),
        reduced_(std::move(reduced)),
        is_outer_(is_outer),
        tiles_(kept.extent(Level::Grid)),
        lanes_(kept.count(Level::Vector) * reduced_.count(Level::Vector)),
        reused_(loads_to_hold(problem)),
        column_bytes_(
            int64_t{problem.bytes_per_element(reused_.empty() ? problem.full_loads() : reused_)} *
            kept.tile()),
        row_bytes_(problem.example(problem.padded_extent(reduced_)) * column_bytes_) {}

  Schedule choose() {
    if (problem_.sweeps() == 1) {
      stream();
    } else if (const int cluster = choose_cluster(); needs_grid(cluster)) {
      spread_over_grid();
    } else {
      spread_over_cluster(cluster);
    }
    schedule_.layout.dimensions =
        is_outer_ ? std::vector{kept_, reduced_} : std::vector{reduced_, kept_};
    return std::move(schedule_);
  }

 private:
  int most_unroll() const {
    const int vectors = tuning_.unroll * (lanes_ == 1 ? 2 : 1);
    const int loads = std::max<int>(problem_.full_loads().size(), 1);
    return std::max(
        problem_.element_budget(std::max(vectors / ((loads + 1) / 2), 1) * lanes_) / lanes_, 1);
  }

  int threads_along(int block_threads) const {
    return std::max(std::min(block_threads, tuning_.max_row_threads) / kept_.count(Level::Thread),
                    1);
  }

  Expr steps() const { return ir::ceil_div(problem_.padded_extent(reduced_), reduced_.tile()); }

  void stream() {
    reduced_.then(Level::Thread, threads_along(2 * tuning_.threads))
        .then(Level::Unroll, most_unroll());
    const int wanted = kStreamingBlocksPerSm * target_.processors;
    const int64_t steps_per_block =
        ceil_div(int64_t{4} * tuning_.least_block_bytes, reduced_.tile() * column_bytes_);
    Expr blocks = 1;
    if (!sizes_.prefer_at_most(steps(), steps_per_block, "a row is too short to share") &&
        sizes_.prefer_at_most(tiles_, wanted / 2, "rows are few")) {
      sizes_.at_most(tiles_, wanted, "rows are few enough to share among blocks");
      blocks = problem_.named("blocks_per_row",
                              min(ir::ceil_div(steps(), steps_per_block), wanted / tiles_));
    }
    reduced_.then(Level::Grid, blocks)
        .then(Level::Serial, problem_.named("steps", ir::ceil_div(steps(), blocks)));
    schedule_.strategy = blocks != 1 ? "grid_reduction"
                         : is_outer_ ? "outer_reduction"
                                     : "inner_reduction";
  }

  /// Shared memory that is left for rows once the exchanges have theirs.
  int64_t room(int block_threads) const {
    const LoopNest& nest = problem_.nest();
    int64_t state_bytes = 0;
    for (const int id : live_values(nest)) {
      // A part that nothing reads is exchanged all the same.
      if (nest[id].kind == LoopNest::Value::Kind::Reduce) {
        state_bytes += size_of(nest[id].dtype) * (nest[id].fold >= Fold::ArgMax ? 2 : 1);
      }
    }
    constexpr int kWarp = 32;
    const int slots = block_threads / std::max(kWarp / kept_.count(Level::Thread), 1);
    const int64_t one_exchange =
        state_bytes * (std::max(slots * kept_.count(Level::Vector), kWarp));
    return std::min(target_.shared_per_block, tuning_.shared_limit) - 3 * one_exchange - 256;
  }

  int choose_cluster() const {
    int cluster = 1;
    const int64_t tiles = problem_.example(tiles_);
    while (cluster < target_.max_cluster &&
           (row_bytes_ / cluster > tuning_.held_bytes ||
            (tiles * cluster < target_.processors &&
             row_bytes_ / cluster >= int64_t{4} * tuning_.least_block_bytes))) {
      cluster *= 2;
    }
    return cluster;
  }

  bool needs_grid(int cluster) const {
    const int64_t share = row_bytes_ / cluster;
    const bool leaves_sms_idle = 2 * problem_.example(tiles_) * cluster <= target_.processors &&
                                 share >= int64_t{4} * tuning_.least_block_bytes;
    return target_.cooperative && (leaves_sms_idle || share > room(2 * tuning_.threads)) &&
           sizes_.prefer_at_most(tiles_, target_.processors / 2, "rows are few");
  }

  /// The unrolling that pads a block's share the least, if the share can be held at all.
  std::optional<int> unroll_to_hold(int64_t blocks, int block_threads) const {
    const int64_t vectors = ceil_div(row_bytes_, blocks * reduced_.tile() * column_bytes_);
    int best = most_unroll();
    const auto padded = [&](int unroll) { return ceil_div(vectors, unroll) * unroll; };
    const auto fits = [&](int unroll) {
      return padded(unroll) * reduced_.tile() * column_bytes_ <= room(block_threads);
    };
    for (int unroll = best - 1; 2 * unroll >= most_unroll(); --unroll) {
      if (padded(unroll) * 10 < padded(best) * 9 || !fits(best)) best = unroll;
    }
    return fits(best) && !reused_.empty() ? std::optional(best) : std::nullopt;
  }

  /// Appends the digits after Thread, and says whether the row is held.
  bool finish(Level level, const std::function<Expr()>& count_blocks, int64_t example_blocks) {
    const int block_threads = reduced_.count(Level::Thread) * kept_.count(Level::Thread);
    const std::optional<int> unroll = unroll_to_hold(example_blocks, block_threads);
    reduced_.then(Level::Unroll, unroll.value_or(most_unroll()));
    const Expr blocks = count_blocks();
    const Expr iterations = problem_.named("steps", ir::ceil_div(steps(), blocks));
    reduced_.then(level, blocks).then(Level::Serial, iterations);
    if (!unroll) {
      const int64_t holdable = room(block_threads) / (reduced_.tile() * column_bytes_) *
                               reduced_.tile() * example_blocks;
      const int64_t length = problem_.example(problem_.extent(reduced_));
      sizes_.prefer_at_most(problem_.padded_extent(reduced_),
                            holdable < length ? std::max(holdable, length / 2) : length / 2,
                            "a row is too long to hold");
      return false;
    }
    const int64_t held = problem_.example(iterations);
    sizes_.at_most(iterations, held, "a row fits in shared memory");
    sizes_.prefer_at_most(iterations, held / 2, "a row fills its shared memory");
    if (iterations != 1) {
      schedule_.held = reused_;
      schedule_.held_iterations = static_cast<int>(held);
    }
    return true;
  }

  void spread_over_cluster(int cluster) {
    reduced_.then(Level::Thread, threads_along(2 * tuning_.threads));
    // A few rows that outgrow this choice should get a new one.
    sizes_.prefer_at_most(tiles_, target_.processors / 2, "rows are few");
    const bool is_held = finish(Level::Cluster, [&] { return cluster; }, cluster);
    schedule_.strategy = !is_held ? "streaming_row" : cluster > 1 ? "cluster_row" : "shared_row";
  }

  void spread_over_grid() {
    // One block to an SM is sure to be resident, whatever it holds.
    reduced_.then(Level::Thread, threads_along(4 * tuning_.threads));
    sizes_.at_most(tiles_, target_.processors, "every block of a cooperative launch is resident");
    const Expr most = target_.processors / tiles_;
    const bool is_held = finish(
        Level::Grid, [&] { return problem_.named("blocks_per_row", min(most, steps())); },
        problem_.example(most));
    schedule_.strategy = is_held ? "grid_persistent" : "grid_streaming";
  }

  Problem& problem_;
  const Target& target_;
  const Tuning& tuning_;
  Sizes& sizes_;
  const Dimension& kept_;
  Dimension reduced_;
  bool is_outer_;
  Expr tiles_;
  int lanes_;
  std::vector<int> reused_;
  int64_t column_bytes_;  ///< What one position along the reduced dimension holds, in one block.
  int64_t row_bytes_;
  Schedule schedule_;
};

}  // namespace

bool rows_need_sharing(const Problem& problem, const Expr& row_bytes, const Expr& blocks) {
  return problem.sizes().prefer_at_most(int64_t{4} * problem.tuning.least_block_bytes, row_bytes,
                                        "rows are long") &&
         problem.sizes().prefer_at_most(blocks, problem.target.processors / 2, "rows are few");
}

Schedule schedule_long_rows(Problem& problem, const Dimension& kept, Dimension reduced,
                            bool is_outer) {
  problem.use_online_forms();
  return LongRows(problem, kept, std::move(reduced), is_outer).choose();
}

}  // namespace polywell::scheduler
