// Holds the workloads' H100 kernels to the figures in benchmarks/counters.txt. Each is compiled for
// its full size, and simulated on fewer rows.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <set>
#include <sstream>

#include "codegen_cuda/nvrtc.h"
#include "polywell/settings.h"
#include "support/files.h"
#include "tests/harness/harness.h"
#include "tools/execution.h"

namespace polywell::test {
namespace {

constexpr int64_t kSimulatedBytes = 16'000'000;
/// The order in which blocks arrive moves the counts a little.
constexpr double kSlack = 0.01;

struct Column {
  std::string_view name;
  bool more_is_better = false;
  /// From 12.0 to 13.2, instructions differ by up to 2%, and registers by one step of 8.
  double slack_under_other_nvrtc = kSlack;
};

constexpr Column kColumns[] = {{"launches"},
                               {"sectors"},
                               {"conflicts"},
                               {"instructions", false, 0.05},
                               {"registers", false, 0.34},
                               {"in_flight", true, 0.25}};

using Row = std::array<int64_t, std::size(kColumns)>;

/// Each argument and output once, and an updated argument twice.
double tensor_bytes(const Plan& plan, const std::vector<Argument>& arguments) {
  const auto bytes_of = [](const View& view) { return view.elements() * size_of(view.dtype); };
  int64_t bytes = 0;
  for (size_t k = 0; k < arguments.size(); ++k) {
    if (arguments[k].is_tensor())
      bytes += bytes_of(arguments[k].view) * (plan.inputs()[k].is_updated ? 2 : 1);
  }
  for (const View& output : plan.output_specs(arguments)) bytes += bytes_of(output);
  return static_cast<double>(bytes);
}

Row measure(const std::string& path) {
  const Device device = Device::simulator("sm_90");
  tools::Workload workload = tools::Workload::open(path);
  const std::vector<Argument> full = workload.specs();
  const Plan plan = workload.fusion({}).compile(full, device.target());
  const Explanation at_full_size = plan.explain(full);

  const std::string text = read_file(path);
  std::string rows;
  std::istringstream(text.substr(text.find("\nsize ") + 6)) >> rows;
  int64_t fewer = workload.sizes().at(rows);
  for (int64_t bytes = at_full_size.floor_bytes; bytes > kSimulatedBytes && fewer > 2; bytes /= 2) {
    fewer /= 2;
  }
  workload.resize({{rows, fewer}});
  const tools::DeviceInputs inputs(workload, workload.inputs({}, 0), device);
  std::vector<Array> outputs;
  const Counters counters =
      count(device, inputs.arguments, [&] { outputs = plan(inputs.arguments); });

  // Near the floor: the workspace is written and read, and at full size it is a trifle.
  EXPECT_LE(counters.footprint_bytes, 1.01 * tensor_bytes(plan, inputs.arguments) +
                                          2.0 * plan.workspace_bytes(inputs.arguments))
      << path;
  EXPECT_LE(plan.workspace_bytes(full), 0.02 * tensor_bytes(plan, full)) << path;

  int64_t sectors = 0;
  for (const PolywellSimLaunchCounters& launch : counters.launches) {
    sectors += launch.read.sectors_requested + launch.written.sectors_requested;
  }
  const LaunchInfo& first = at_full_size.launches.at(0);
  const int64_t warps_per_sm =
      std::min<int64_t>(first.blocks * first.threads / device.target().processors,
                        int64_t{counters.launches[0].blocks_per_sm} * first.threads) /
      32;
  return {std::ssize(counters.launches),
          sectors,
          static_cast<int64_t>(counters.bank_conflicts),
          static_cast<int64_t>(counters.warp_instructions),
          first.registers,
          warps_per_sm * static_cast<int64_t>(counters.launches[0].bytes_in_flight_per_warp)};
}

Row recorded_row(const std::string& table, const std::string& name) {
  Row row{};
  const size_t start = table.find("\n" + name + " ");
  if (start == std::string::npos) return row;
  std::istringstream line(table.substr(start + name.size() + 1));
  for (int64_t& cell : row) line >> cell;
  return row;
}

TEST(Counters, AreThoseOnRecord) {
  // Plans that other tests made for smaller sizes might serve.
  clear_cache();
  const std::string recorded = read_file("benchmarks/counters.txt");
  const codegen_cuda::NvrtcInfo& nvrtc = codegen_cuda::nvrtc_info();
  std::string table = fmt::format("{:<24}", fmt::format("NVRTC {}.{}", nvrtc.major, nvrtc.minor));
  const bool is_same_nvrtc = recorded.starts_with(table);
  if (!is_same_nvrtc) fmt::print("The record is not of this NVRTC, so more slack is allowed.\n");
  for (const Column& column : kColumns) table += fmt::format("{:>14}", column.name);

  const std::filesystem::directory_iterator files("benchmarks/workloads");
  for (const auto& path : std::set<std::filesystem::path>(begin(files), end(files))) {
    const Row now = measure(path);
    const Row before = recorded_row(recorded, path.stem());
    table += fmt::format("\n{:<24}", path.stem().string());
    for (size_t k = 0; k < now.size(); ++k) {
      table += fmt::format("{:>14}", now[k]);
      const double slack = is_same_nvrtc ? kSlack : kColumns[k].slack_under_other_nvrtc;
      // A gain has to be recorded too, or it could be lost again unseen.
      EXPECT_NEAR(now[k], before[k], slack * before[k])
          << path.stem() << ": " << kColumns[k].name << " got "
          << ((now[k] > before[k]) == kColumns[k].more_is_better ? "better" : "worse");
    }
  }
  if (HasFailure()) fmt::print("If that is meant, benchmarks/counters.txt becomes:\n{}\n", table);
}

}  // namespace
}  // namespace polywell::test
