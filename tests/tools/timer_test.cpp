#include "tools/timer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "tools/execution.h"

namespace polywell::tools {
namespace {

TEST(Timer, GivesTheMedianAndTheInterquartileRange) {
  const Timing timing = summarize({100, 4, 1, 5, 3});
  EXPECT_DOUBLE_EQ(timing.median_ms, 4);
  EXPECT_DOUBLE_EQ(timing.spread, 0.5);
  EXPECT_DOUBLE_EQ(summarize({1, 2}).median_ms, 1.5);
}

TEST(Timer, RehearsesTheGpuPathOnTheSimulatorWithoutGivingATime) {
  const Device device = Device::simulator();
  const Workload workload =
      Workload::parse("input x: f32[64] = zeros([64])\nupdate x = x + 1", "t.pw");
  const DeviceInputs inputs(workload, workload.inputs({}, 0), device);
  const Plan plan = workload.plan(inputs.arguments, device, {});
  const Timer timer(device, /*repeats=*/2, /*eviction_bytes=*/4096);

  Timing timing;
  const Counters counters =
      count(device, inputs.arguments, [&] { timing = timer.time_plan(plan, inputs.arguments); });
  EXPECT_TRUE(std::isnan(timing.median_ms));

  // One call for the outputs and three to warm up. Two evictions follow, to time one, and then the
  // cache is evicted before each repeat.
  EXPECT_THAT(inputs.arrays[0].to_vector<float>(), testing::Each(6));
  std::vector<uint64_t> bytes_read;
  for (const auto& launch : counters.launches)
    bytes_read.push_back(launch.read.sectors_distinct * 32);
  EXPECT_THAT(bytes_read,
              testing::ElementsAre(256, 256, 256, 256, 4096, 4096, 4096, 256, 4096, 256));

  EXPECT_TRUE(std::isnan(timer.time_copy(1024).median_ms));
}

TEST(Plot, ScalesBarsToTheFastestAndKeepsNamesAsText) {
  const BenchReport report{Device::simulator(),
                           {{.name = "<a&b>",
                             .floor_bytes = 8'000'000,
                             .fused = {.timing = Timing{2}},
                             .copy = Timing{1}}}};
  const std::string svg = to_svg(report);
  for (const char* part : {">&#60;a&#38;b&#62;<", ">4.0<", "width='520.0'", "width='260.0'"}) {
    EXPECT_THAT(svg, testing::HasSubstr(part));
  }
}

}  // namespace
}  // namespace polywell::tools
