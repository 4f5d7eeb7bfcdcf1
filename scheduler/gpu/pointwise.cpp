#include <algorithm>

#include "scheduler/strategies.h"

namespace polywell::scheduler {
namespace {

using namespace ir;

/// The outer axis along which the most loaded bytes stay the same, so that a thread that takes
/// several steps along it loads them once.
std::optional<int> axis_of_reuse(const Problem& problem, const std::vector<int>& axes) {
  std::optional<int> best;
  int most = 0;
  for (size_t k = 0; k + 1 < axes.size(); ++k) {
    int bytes = 0;
    for (const Transfer& transfer : problem.transfers()) {
      if ((transfer.axes >> axes.back() & 1) != 0 && (transfer.axes >> axes[k] & 1) == 0) {
        bytes += transfer.element_bytes;
      }
    }
    if (bytes > 0 && bytes >= most && problem.example(problem.nest().axes[axes[k]].extent) >= 4) {
      std::tie(best, most) = std::pair(axes[k], bytes);
    }
  }
  return best;
}

/// The most threads, of at least a cache line's worth, that leave few idle at the end of `vectors`.
std::optional<int> threads_that_fit(int64_t vectors, int most) {
  constexpr int kLeast = 8;
  for (int threads = most; threads >= kLeast; threads /= 2) {
    if (ceil_div(vectors, threads) * threads * 8 <= vectors * 9) return threads;
  }
  return std::nullopt;
}

int choose_unroll(const Problem& problem, const Expr& elements, int lanes, bool any_extent,
                  bool reuses) {
  int loaded = 0;
  for (const Transfer& transfer : problem.major_transfers()) {
    loaded += transfer.is_store ? 0 : transfer.element_bytes;
  }
  if (reuses) loaded /= 3;  // Each further copy also saves the loads that it shares.
  const int wanted_bytes = problem.tuning.unroll * problem.target.vector_bytes;
  const int most = problem.tuning.unroll * (lanes == 1 ? 2 : 1);
  int unroll = std::clamp(wanted_bytes / (lanes * std::max(loaded, 1)), 1, most);
  unroll = std::max(problem.element_budget(unroll * lanes) / lanes, 1);
  if (any_extent || unroll == 1 || problem.sizes().varies(elements)) return unroll;
  const int64_t fills_machine =
      int64_t{4} * problem.target.processors * problem.tuning.threads * lanes * unroll;
  return problem.sizes().prefer_at_most(fills_machine, elements, "unrolled blocks fill the GPU")
             ? unroll
             : 1;
}

}  // namespace

Schedule schedule_pointwise(const Problem& problem, bool any_extent) {
  const int threads = problem.tuning.threads;
  const std::vector<Transfer> major = problem.major_transfers();
  Dimension inner = problem.dimension(Span::Full);
  const int lanes =
      any_extent ? problem.widest_vector(inner, major) : problem.choose_vector(inner, major);
  const std::optional<int> reused = axis_of_reuse(problem, inner.axes);
  const int unroll =
      choose_unroll(problem, problem.extent(inner), lanes, any_extent, reused.has_value());
  Schedule schedule{"pointwise"};

  if (reused && unroll > 1) {
    Dimension across = inner;
    std::erase(across.axes, *reused);
    const std::optional<Expr> vectors = exact_quotient(problem.extent(across), lanes);
    const std::optional<int> width =
        vectors ? threads_that_fit(problem.example(*vectors), threads) : std::nullopt;
    if (width && problem.widest_vector(across, major) >= lanes) {
      Dimension down{{*reused}};
      across.then(Level::Vector, lanes).then(Level::Thread, *width);
      down.then(Level::Thread, threads / *width).then(Level::Unroll, unroll);
      schedule.layout.dimensions = {problem.with_grid(across), problem.with_grid(down)};
      return schedule;
    }
  }
  inner.then(Level::Vector, lanes).then(Level::Thread, threads).then(Level::Unroll, unroll);
  schedule.layout.dimensions = {problem.with_grid(inner)};
  return schedule;
}

}  // namespace polywell::scheduler
