// A transposed tile has two layouts. In the *blocked* one, a thread's vector runs along one axis
// and its unrolled copies along the other, so it holds a small block and can turn it in registers.
// The *linear* one walks the shared tile in order. Both then move 16 bytes at a time.

#include <algorithm>

#include "scheduler/strategies.h"

namespace polywell::scheduler {
namespace {

using namespace ir;

constexpr int kGpuThreads = 128;
constexpr int kLineBytes = 128;

/// Up to this extent, a thread takes the whole of an axis.
constexpr int kShortAxis = 16;

/// The transfers that are contiguous along one axis.
struct Side {
  int axis;
  std::vector<Transfer> transfers;

  int narrowest() const {
    return std::ranges::min(transfers, {}, &Transfer::element_bytes).element_bytes;
  }
};

struct Layouts {
  Layout blocked;
  Layout linear;
};

int threads_of(const Problem& problem) {
  return problem.target.kind == Target::Kind::Cpu ? 1 : kGpuThreads;
}

int64_t extent_of(const Problem& problem, int axis) {
  return problem.example(problem.nest().axes[axis].extent);
}

/// Whether lanes along `axis` would scatter a transfer that is contiguous along another. Tensors
/// that are only interleaved in twos or fours keep their vectors.
bool crosses(const Problem& problem, const Transfer& transfer, int axis) {
  if (axis < 0) return false;
  const Expr& extent = problem.nest().axes[axis].extent;
  const AxisSet axes = extent == 2 || extent == 4 ? axes_in(transfer.offset) : transfer.axes;
  return (axes >> axis & 1) != 0;
}

/// The side's own axis, and as many of the next ones in its memory as make it long enough.
std::vector<int> run_of(const Problem& problem, const Side& side, AxisSet excluded) {
  const std::vector<int> order =
      problem.order_axes(axes_of(problem.nest(), Span::Full), side.transfers[0]);
  std::vector<int> run;
  int64_t extent = 1;
  for (auto axis = std::find(order.rbegin(), order.rend(), side.axis);
       axis != order.rend() && (excluded >> *axis & 1) == 0 && extent <= kShortAxis; ++axis) {
    run.insert(run.begin(), *axis);
    extent *= extent_of(problem, *axis);
  }
  return run;
}

AxisSet set_of(const std::vector<int>& axes) {
  AxisSet set = 0;
  for (const int axis : axes) set |= AxisSet{1} << axis;
  return set;
}

/// All axes but those of `other`, with `run` innermost.
Dimension remaining_axes(const Problem& problem, const std::vector<int>& run,
                         const Dimension& other) {
  const AxisSet rest = axes_of(problem.nest(), Span::Full) & ~set_of(run) & ~set_of(other.axes);
  Dimension dimension{problem.order_axes(rest, problem.lead())};
  std::ranges::copy(run, std::back_inserter(dimension.axes));
  return dimension;
}

/// The linear side's axes are short: the tile takes them whole, beside a long piece of the others.
Layouts short_tile(const Problem& problem, const Side& blocked, const Side& linear, Dimension along,
                   Dimension across) {
  problem.sizes().prefer_pinned(problem.extent(across), "a short axis is transposed whole");
  const auto count = static_cast<int>(problem.example(problem.extent(across)));
  int lanes = problem.choose_vector(along, blocked.transfers);
  while (lanes > 1 && lanes * count > problem.element_budget(2 * problem.tuning.row_elements)) {
    lanes /= 2;
  }
  const int repeats = std::max(problem.tuning.unroll / count, 1);

  Dimension both = along;
  std::ranges::copy(across.axes, std::back_inserter(both.axes));
  const int linear_lanes = std::min(problem.widest_vector(both, linear.transfers), lanes);
  along.then(Level::Vector, lanes)
      .then(Level::Thread, threads_of(problem))
      .then(Level::Unroll, repeats);
  along = problem.with_grid(along);
  across.then(Level::Unroll, count);
  both.then(Level::Vector, linear_lanes).then(Level::Thread, threads_of(problem));
  both.then(Level::Unroll, lanes / linear_lanes * count * repeats)
      .then(Level::Grid, along.extent(Level::Grid));
  along.tile_stride = count;
  across.tile_stride = both.tile_stride = 1;
  return {{{along, across}}, {{both}}};
}

Layouts square_tile(const Problem& problem, const Side& blocked, const Side& linear,
                    Dimension along, Dimension across) {
  const int lanes = problem.choose_vector(along, blocked.transfers);
  const int linear_lanes = problem.choose_vector(across, linear.transfers);
  // A cache line in each direction, and more along the blocked side if that keeps all threads busy.
  const int height = power_of_two(kLineBytes / linear.narrowest(), 32, 64);
  const int threads_along = std::max(lanes == 1 ? 32 : 16, 32 / lanes);
  const int width = threads_along * lanes;
  const int threads_across = kGpuThreads / threads_along;
  const int linear_threads = std::min(height / linear_lanes, 32);

  Dimension linear_along = along;
  Dimension linear_across = across;
  along.then(Level::Vector, lanes).then(Level::Thread, threads_along);
  across.then(Level::Unroll, height / threads_across).then(Level::Thread, threads_across);
  linear_across.then(Level::Vector, linear_lanes).then(Level::Thread, linear_threads);
  linear_across.then(Level::Unroll, height / linear_lanes / linear_threads);
  linear_along.then(Level::Thread, kGpuThreads / linear_threads)
      .then(Level::Unroll, width * linear_threads / kGpuThreads);
  along.tile_stride = linear_along.tile_stride = height;
  across.tile_stride = linear_across.tile_stride = 1;
  return {{{problem.with_grid(along), problem.with_grid(across)}, true},
          {{problem.with_grid(linear_across), problem.with_grid(linear_along)}}};
}

/// On a CPU a tile is turned in registers. A cluster of tiles is a strip of few rows, because rows
/// that lie a power of two apart compete for the same few places in a cache.
Layouts register_tile(const Problem& problem, const Side& blocked, const Side& linear,
                      const Dimension& along, const Dimension& across) {
  constexpr int kLongestStrip = 16;
  const int width = problem.choose_vector(along, blocked.transfers);
  const int height = problem.choose_vector(across, linear.transfers);
  const int length =
      power_of_two(problem.example(problem.extent(along)) / width / 2, 2, kLongestStrip);
  const int depth = power_of_two(kLineBytes / (height * linear.narrowest()), 2, 4);
  const auto tiled = [&](Dimension dimension, Level level, int extent, int tiles, int tile_stride) {
    dimension.then(level, extent).then(Level::Cluster, tiles).tile_stride = tile_stride;
    return dimension.then(Level::Grid, ir::ceil_div(problem.extent(dimension), extent * tiles));
  };
  return {{{tiled(along, Level::Vector, width, length, height),
            tiled(across, Level::Unroll, height, depth, 1)},
           true},
          {{tiled(across, Level::Vector, height, depth, 1),
            tiled(along, Level::Unroll, width, length, height)}}};
}

}  // namespace

std::optional<Schedule> schedule_transpose(const Problem& problem) {
  Side main{problem.lead().contiguous_axis};
  Side other{-1};
  int staged_bytes = 0;
  for (const Transfer& transfer : problem.major_transfers()) {
    if (transfer.contiguous_axis < 0 || transfer.gathered_axes != 0) continue;
    if (other.axis < 0 && transfer.contiguous_axis != main.axis &&
        crosses(problem, transfer, main.axis)) {
      other.axis = transfer.contiguous_axis;
    }
    if (transfer.contiguous_axis == main.axis) main.transfers.push_back(transfer);
    if (transfer.contiguous_axis == other.axis) {
      other.transfers.push_back(transfer);
      staged_bytes += transfer.element_bytes;
    }
  }
  // A thread handles at least this much of a tile, which is too much code for a very large body.
  constexpr int kLeastElements = 8;
  if (main.axis < 0 || other.axis < 0 || problem.element_budget(kLeastElements) < kLeastElements) {
    return std::nullopt;
  }

  const Dimension main_run{run_of(problem, main, AxisSet{1} << other.axis)};
  const Dimension other_run{run_of(problem, other, set_of(main_run.axes))};
  const auto is_short = [&](const Dimension& run) {
    return problem.sizes().prefer_at_most(problem.extent(run), kShortAxis,
                                          "a transposed axis is short");
  };
  const bool main_is_short = is_short(main_run);
  const bool other_is_short = is_short(other_run);
  // Then a warp's accesses fall within a few cache lines anyway.
  if (main_is_short && other_is_short) return std::nullopt;
  const bool takes_whole =
      (main_is_short || other_is_short) &&
      !problem.sizes().varies(problem.extent(other_is_short ? other_run : main_run));

  const Side& blocked = other_is_short ? main : other;
  const Side& linear = other_is_short ? other : main;
  const Dimension& across = other_is_short ? other_run : main_run;
  const Dimension along =
      remaining_axes(problem, (other_is_short ? main_run : other_run).axes, across);
  const bool is_cpu = problem.target.kind == Target::Kind::Cpu;
  Layouts layouts = takes_whole ? short_tile(problem, blocked, linear, along, across)
                    : is_cpu    ? register_tile(problem, blocked, linear, along, across)
                                : square_tile(problem, blocked, linear, along, across);
  if (other_is_short) std::swap(layouts.blocked, layouts.linear);

  const int tile = layouts.linear.count(Level::Vector) * layouts.linear.count(Level::Unroll) *
                   threads_of(problem);
  if (!is_cpu && tile * staged_bytes >=
                     std::min(problem.target.shared_per_block, problem.tuning.shared_limit)) {
    return std::nullopt;
  }

  Schedule schedule{"transpose", std::move(layouts.linear)};
  schedule.transposition = {std::move(layouts.blocked)};
  for (const Transfer& transfer : other.transfers) {
    (transfer.is_store ? schedule.transposition->stores : schedule.transposition->loads)
        .push_back(transfer.id);
  }
  return schedule;
}

}  // namespace polywell::scheduler
