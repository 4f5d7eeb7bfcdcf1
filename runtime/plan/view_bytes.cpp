#include "runtime/plan/view_bytes.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

namespace polywell::runtime {
namespace {

/// An axis as distances in bytes: 0, step, and so on up to `step * last`.
struct Run {
  int64_t step;
  int64_t last;
};

/// The axes that have more than one element, longest step first.
class Runs {
 public:
  void add(const View& view) {
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (view.sizes[axis] <= 1) continue;
      const Run run{std::abs(view.strides[axis]) * size_of(view.dtype), view.sizes[axis] - 1};
      size_t at = count_++;
      for (; at > 0 && runs_[at - 1].step < run.step; --at) runs_[at] = runs_[at - 1];
      runs_[at] = run;
    }
  }

  std::span<const Run> list() const { return {runs_.data(), count_}; }

 private:
  std::array<Run, 2 * size_t{Dims::kCapacity}> runs_;
  size_t count_ = 0;
};

int64_t reach_of(std::span<const Run> runs) {
  int64_t reach = 0;
  for (const Run& run : runs) reach += run.step * run.last;
  return reach;
}

/// Whether one distance from each run can add up to something within [low, high].
bool may_sum_to(std::span<const Run> runs, int64_t low, int64_t high, int& budget) {
  if (high < 0 || low > reach_of(runs)) return false;
  if (runs.empty() || runs[0].step == 0 || --budget < 0) return true;
  Run run = runs[0];
  for (runs = runs.subspan(1); !runs.empty() && runs[0].step == run.step; runs = runs.subspan(1)) {
    run.last += runs[0].last;
  }
  const int64_t last = std::min(run.last, high / run.step);
  for (int64_t i = std::max<int64_t>(0, (low - reach_of(runs)) / run.step); i <= last; ++i) {
    if (may_sum_to(runs, low - i * run.step, high - i * run.step, budget)) return true;
  }
  return false;
}

}  // namespace

std::string_view defect_of(const View& view) {
  constexpr uint64_t kLimit = uint64_t{1} << 56;
  if (view.dtype > f64) return "has an unknown dtype";
  if (view.sizes.size() != view.strides.size()) return "has not one stride for each size";
  __uint128_t elements = 1;
  __uint128_t reach = 0;
  for (size_t axis = 0; axis < view.sizes.size(); ++axis) {
    const int64_t size = view.sizes[axis];
    if (size < 0) return "has a negative size";
    if (size <= 1) continue;
    const auto stride = static_cast<uint64_t>(view.strides[axis]);
    elements *= static_cast<uint64_t>(size);
    reach += __uint128_t{std::min(stride, -stride)} * static_cast<uint64_t>(size - 1);
    if (elements > kLimit || reach > kLimit) return "spans more than 2^56 elements";
  }
  return {};
}

Extent extent_of(const View& view) {
  const auto origin = reinterpret_cast<uintptr_t>(view.data);
  int64_t below = 0;
  int64_t above = 1;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.sizes[axis] == 0) return {origin, origin};
    const int64_t reach = (view.sizes[axis] - 1) * view.strides[axis];
    below += std::min<int64_t>(reach, 0);
    above += std::max<int64_t>(reach, 0);
  }
  return {origin + below * size_of(view.dtype), origin + above * size_of(view.dtype)};
}

int alignment_of(const void* data) {
  return 1 << std::countr_zero(reinterpret_cast<uintptr_t>(data) | 16);
}

bool is_row_major(const View& view) {
  int64_t dense = 1;
  for (int axis = view.rank() - 1; axis >= 0; --axis) {
    if (view.sizes[axis] != 1 && view.strides[axis] != dense) return view.elements() == 0;
    dense *= view.sizes[axis];
  }
  return true;
}

bool may_overlap(const View& a, const View& b) {
  const Extent first = extent_of(a);
  const Extent second = extent_of(b);
  if (std::max(first.begin, second.begin) >= std::min(first.end, second.end)) return false;
  // Counting up from the bottom of `a` and down from the top of `b`, two bytes meet where the
  // distances add up to the gap between those ends.
  Runs runs;
  runs.add(a);
  runs.add(b);
  const auto gap = static_cast<int64_t>(second.end - 1 - first.begin);
  int budget = 4096;
  return may_sum_to(runs.list(), gap - (size_of(a.dtype) - 1) - (size_of(b.dtype) - 1), gap,
                    budget);
}

bool may_overlap_itself(const View& view) {
  Runs runs;
  runs.add(view);
  for (std::span<const Run> rest = runs.list(); !rest.empty(); rest = rest.subspan(1)) {
    if (rest[0].step <= reach_of(rest.subspan(1))) return view.elements() != 0;
  }
  return false;
}

}  // namespace polywell::runtime
