#include "scheduler/strategies.h"

#include <algorithm>

namespace polywell::scheduler {
namespace {

using namespace ir;

bool reduces_columns(const LoopNest& nest) {
  return std::ranges::any_of(
      nest.stores, [](const LoopNest::Store& store) { return store.span == Span::Column; });
}

bool has_contiguous_rows(const Problem& problem) {
  const LoopNest& nest = problem.nest();
  const Transfer& lead = problem.lead();
  if (lead.contiguous_axis < 0 || (lead.axes & axes_of(nest, Span::Column)) == 0) {
    return axes_of(nest, Span::Row) == 0 ||
           problem.example(problem.extent(problem.dimension(Span::Column))) >= 32;
  }
  const std::vector<int> order = problem.order_axes(axes_of(nest, Span::Full), lead);
  if (!nest.axes[order.back()].reduced) return false;
  // A reduced run of a few bytes inside a kept axis is better left to each thread.
  constexpr int kSectorBytes = 32;
  const bool is_short =
      problem.example(nest.axes[order.back()].extent) * lead.element_bytes < kSectorBytes / 2;
  return !is_short || order.size() < 3 || nest.axes[order[order.size() - 2]].reduced ||
         std::ranges::count(nest.axes, true, &LoopNest::Axis::reduced) == 1;
}

Schedule choose_layout(Problem& problem, bool any_extent) {
  const bool is_cpu = problem.target.kind == Target::Kind::Cpu;
  if (reduces_columns(problem.nest())) {
    return is_cpu ? schedule_cpu_rows(problem, true) : schedule_rows_and_columns(problem);
  }
  if (axes_of(problem.nest(), Span::Column) != 0) {
    if (has_contiguous_rows(problem)) {
      return is_cpu ? schedule_cpu_rows(problem, false) : schedule_rows(problem);
    }
    return is_cpu ? schedule_cpu_outer(problem) : schedule_outer(problem);
  }
  if (std::optional<Schedule> transposed = schedule_transpose(problem)) {
    return *std::move(transposed);
  }
  return is_cpu ? schedule_cpu_pointwise(problem, any_extent)
                : schedule_pointwise(problem, any_extent);
}

}  // namespace

Schedule choose_schedule(Problem& problem, bool any_extent) {
  Schedule schedule = choose_layout(problem, any_extent);
  if (problem.target.kind == Target::Kind::Cpu && !any_extent) guide_caches(problem, schedule);
  return schedule;
}

}  // namespace polywell::scheduler
