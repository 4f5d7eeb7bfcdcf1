// A processor's own prefetcher stops at each page, and idles while a cached row is worked on.

#include <algorithm>

#include "passes/nest/access.h"
#include "scheduler/strategies.h"

namespace polywell::scheduler {
namespace {

using namespace ir;

constexpr int kLineBytes = 64;
/// More than memory delivers to one core during the latency of a miss.
constexpr int kAheadBytes = 4096;

/// So many steps along an axis.
struct Lead {
  int axis;
  int steps;
};

/// Where the same thread will be a little later.
std::optional<Lead> choose_lead(const Problem& problem, const Schedule& schedule) {
  const std::vector<Dimension>& dimensions = schedule.layout.dimensions;
  if (schedule.layout.count(Level::Cluster) > 1) {
    const int line = kLineBytes / problem.lead().element_bytes;
    return Lead{dimensions[1].axes.back(), std::max(dimensions[1].tile(), line)};
  }
  const bool walks_down_columns = !dimensions[0].reduced && dimensions.back().reduced;
  if (dimensions[0].axes.empty() || walks_down_columns) return std::nullopt;
  const int inner = dimensions[0].axes.back();
  const int steps = kAheadBytes / problem.lead().element_bytes;
  if (problem.sweeps() == 1 || dimensions[1].axes.empty()) return Lead{inner, steps};
  const int64_t row = std::max<int64_t>(problem.example(problem.nest().axes[inner].extent), 1);
  return Lead{dimensions[1].axes.back(), static_cast<int>(ceil_div(steps, row))};
}

bool is_transposed(const Schedule& schedule, const Transfer& transfer) {
  if (!schedule.transposition) return false;
  const Transposition& other = *schedule.transposition;
  return std::ranges::count(transfer.is_store ? other.stores : other.loads, transfer.id) > 0;
}

/// Only a line that is written whole, and at once, goes straight to memory.
bool writes_whole_lines(const Problem& problem, const Schedule& schedule, const Transfer& store) {
  const Layout& layout =
      is_transposed(schedule, store) ? schedule.transposition->layout : schedule.layout;
  const Dimension& inner = layout.dimensions[0];
  if (inner.axes.empty()) return false;
  const int axis = inner.axes.back();
  const int64_t run = problem.example(problem.nest().axes[axis].extent) * store.element_bytes;
  const int vector = inner.count(Level::Vector) * store.element_bytes;
  return passes::example_stride(store.offset, axis, problem.sizes()) == 1 &&
         run / kLineBytes >= 2 && vector >= (schedule.transposition ? kLineBytes : kLineBytes / 2);
}

bool bypasses_cache(const Problem& problem, const Schedule& schedule, const Transfer& store) {
  const LoopNest& nest = problem.nest();
  const bool is_read = std::ranges::any_of(problem.transfers(), [&](const Transfer& transfer) {
    return !transfer.is_store && transfer.buffer == store.buffer;
  });
  if (is_read || nest.stores[store.id].span != Span::Full ||
      !writes_whole_lines(problem, schedule, store)) {
    return false;
  }
  Expr bytes = store.element_bytes;
  for (const LoopNest::Axis& axis : nest.axes) bytes = bytes * axis.extent;
  return problem.sizes().prefer_at_most(problem.tuning.uncached_bytes, bytes,
                                        "a result outgrows the caches");
}

}  // namespace

void guide_caches(const Problem& problem, Schedule& schedule) {
  const std::optional<Lead> lead = choose_lead(problem, schedule);
  if (!lead) return;
  for (const Transfer& transfer : problem.major_transfers()) {
    if (transfer.is_store && bypasses_cache(problem, schedule, transfer)) {
      schedule.uncached.push_back(transfer.buffer);
      continue;
    }
    const bool is_gathered = !transfer.is_store && !problem.nest()[transfer.id].operands.empty();
    if (transfer.contiguous_axis < 0 || is_gathered) continue;
    const Expr offset = problem.sizes().resolve(transfer.offset);
    const Expr later = substitute(offset, [&](const Atom& variable) -> std::optional<Expr> {
      if (variable.kind != Atom::Kind::Axis || variable.number != lead->axis) return std::nullopt;
      return Expr::axis(variable.number, variable.left) + lead->steps;
    });
    const auto is_known = [&](const Lookahead& known) {
      return known.buffer == transfer.buffer && known.offset == later;
    };
    if (later != offset && std::ranges::none_of(schedule.lookaheads, is_known)) {
      schedule.lookaheads.push_back({transfer.buffer, later, is_transposed(schedule, transfer)});
    }
  }
}

}  // namespace polywell::scheduler
