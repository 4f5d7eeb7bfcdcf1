// Reductions and normalizations over the whole range of shapes.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "tests/harness/harness.h"

namespace polywell::test {
namespace {

constexpr int64_t kWidths[] = {1,     2,     3,      7,      8,       31,     32,    33,
                               127,   128,   129,    384,    768,     1021,   1024,  1025,
                               4095,  4096,  4099,   8192,   16383,   16384,  16385, 50257,
                               65536, 65537, 131071, 262144, 1048573, 1048576};
constexpr int64_t kRows[] = {1, 2, 3, 17, 64, 67, 133, 1000, 4097, 65537, 1000000};
constexpr int64_t kMostElements = int64_t{1} << 26;

struct Operation {
  const char* workload;
  int element_bytes;
};

constexpr Operation kOperations[] = {
    {"softmax", 2},         {"layer_norm", 2}, {"layer_norm_backward", 2},
    {"batch_norm_nhwc", 2}, {"sum_rows", 4},   {"sum_cols", 4}};

struct SweepCase {
  Operation operation;
  int64_t rows;
  int64_t width;

  Trial trial() const {
    if (operation.workload != std::string_view("batch_norm_nhwc"))
      return {{{"N", rows}, {"H", width}}};
    return {{{"N", rows}, {"H", 1}, {"W", 1}, {"C", width}}};
  }
};

/// Shuffled, so that any prefix is a sample.
std::vector<SweepCase> cases_between(int64_t least_elements, int64_t most_elements) {
  std::vector<SweepCase> cases;
  for (const Operation& operation : kOperations) {
    for (const int64_t rows : kRows) {
      for (const int64_t width : kWidths) {
        if (rows * width > least_elements && rows * width <= most_elements)
          cases.push_back({operation, rows, width});
      }
    }
  }
  std::mt19937 random(1);
  for (size_t k = cases.size(); k > 1; --k) std::swap(cases[k - 1], cases[random() % k]);
  return cases;
}

void sweep(const std::vector<SweepCase>& cases, size_t count, bool runs) {
  const int processors = test_device().target().processors;
  constexpr int64_t kLargeBytes = 4'000'000;
  for (const SweepCase& shape : std::span(cases).first(std::min(count, cases.size()))) {
    SCOPED_TRACE(
        fmt::format("{}, {} rows of {}", shape.operation.workload, shape.rows, shape.width));
    const Explanation plan =
        runs ? Explanation(check_workload(shape.operation.workload, shape.trial()))
             : explain_workload(shape.operation.workload, shape.trial());
    const bool is_large = shape.rows * shape.width * shape.operation.element_bytes >= kLargeBytes;
    for (const LaunchInfo& launch : plan.launches) {
      EXPECT_EQ(launch.spill_bytes, 0) << launch.summary;
      EXPECT_TRUE(!is_large || launch.blocks >= processors / 2)
          << launch.blocks << " blocks: " << launch.summary;
    }
  }
}

constexpr int64_t kQuick = 1 << 21;
constexpr size_t kAll = SIZE_MAX;

TEST(Sweep, SmallShapesAreRight) { sweep(cases_between(0, kQuick), 40, true); }
TEST(Sweep, LargeShapesFillTheGpuWithoutSpills) {
  sweep(cases_between(kQuick, kMostElements), 20, false);
}

TEST(LongSweep, SmallShapesAreRight) { sweep(cases_between(0, kQuick), kAll, true); }
TEST(LongSweep, LargeShapesFillTheGpuWithoutSpills) {
  sweep(cases_between(kQuick, kMostElements), kAll, false);
}
TEST(LongSweep, LargeShapesAreRight) { sweep(cases_between(kQuick, kMostElements), 40, true); }

}  // namespace
}  // namespace polywell::test
