#include <algorithm>
#include <filesystem>

#include "support/error.h"
#include "support/files.h"
#include "tools/commands.h"
#include "tools/execution.h"
#include "tools/timer.h"

namespace polywell::tools {
namespace {

/// A variant must beat the usual choice by more than noise does.
constexpr double kTuningMargin = 0.98;

std::vector<Workload> open_all(const std::vector<std::string>& paths) {
  std::vector<Workload> workloads;
  for (const std::string& path : paths) {
    if (!std::filesystem::is_directory(path)) {
      workloads.push_back(Workload::open(path));
      continue;
    }
    std::vector<std::string> files;
    for (const auto& entry : std::filesystem::directory_iterator(path)) {
      if (entry.path().extension() == ".pw") files.push_back(entry.path());
    }
    if (files.empty()) fail("{} holds no .pw files", path);
    std::ranges::sort(files);
    for (const std::string& file : files) workloads.push_back(Workload::open(file));
  }
  return workloads;
}

class Bench {
 public:
  Bench(Device device, const CompileOptions& options, const BenchFlags& flags)
      : device_(device), options_(options), flags_(flags) {
    if (device.kind != Device::Kind::Simulator) timer_.emplace(device, flags.repeats);
  }

  BenchReport::Row row(const Workload& workload) const {
    if (workload.saved() && (flags_.tune || flags_.unfused)) {
      fail("--tune and --unfused need a graph file, not a saved plan");
    }
    const DeviceInputs inputs(workload, workload.inputs({}, 0), device_);
    const Plan plan = workload.plan(inputs.arguments, device_, options_);
    BenchReport::Row row{.name = plan.name(),
                         .sizes = {workload.sizes().begin(), workload.sizes().end()},
                         .floor_bytes = plan.explain(inputs.arguments).floor_bytes,
                         .provenance = plan.provenance(),
                         .fused = measure(plan, inputs.arguments)};
    if (timer_ && flags_.tune) tune(workload, inputs.arguments, row);
    if (timer_) row.copy = timer_->time_copy(row.floor_bytes);
    if (flags_.unfused) {
      CompileOptions options = options_;
      options.fuse = false;
      row.unfused = measure(workload.plan(inputs.arguments, device_, options), inputs.arguments);
    }
    return row;
  }

 private:
  Measurement measure(const Plan& plan, Arguments arguments) const {
    Measurement measurement{plan.launches(arguments)};
    if (timer_) {
      measurement.timing = timer_->time_plan(plan, arguments);
    } else {
      std::vector<Array> outputs;
      measurement.counters = count(device_, arguments, [&] { outputs = plan(arguments, device_); });
    }
    return measurement;
  }

  void tune(const Workload& workload, Arguments arguments, BenchReport::Row& row) const {
    const Fusion fusion = workload.fusion(options_);
    fusion.prefer_variant(arguments, device_, 0);
    CompileOptions options = options_;
    for (int variant = 0; variant < kScheduleVariants; ++variant) {
      options.schedule_variant = variant;
      const Measurement trial = measure(workload.plan(arguments, device_, options), arguments);
      if (variant == 0 || trial.timing->median_ms < kTuningMargin * row.fused.timing->median_ms) {
        row.fused = trial;
        row.tuned_variant = variant;
      }
    }
    fusion.prefer_variant(arguments, device_, *row.tuned_variant);
  }

  Device device_;
  CompileOptions options_;
  BenchFlags flags_;
  std::optional<Timer> timer_;
};

}  // namespace

BenchReport bench(const std::vector<std::string>& paths, const GraphFlags& graph,
                  const BenchFlags& flags) {
  const std::vector<Workload> cases = sweep(open_all(paths), graph.sizes, flags.sweeps);
  BenchReport report{choose_device(graph, cases.at(0).saved())};
  const bool has_time = report.device.kind != Device::Kind::Simulator;
  if (!has_time && (flags.tune || !flags.plot.empty())) {
    fmt::print(stderr, "polywell: the simulator measures no time; nothing to tune or plot\n");
  }

  const Bench bench(report.device, graph.options, flags);
  for (const Workload& workload : cases) {
    report.rows.push_back(bench.row(workload));
    if (cases.size() > 1) {
      fmt::print(stderr, "[{}/{}] {}\n", report.rows.size(), cases.size(),
                 report.rows.back().label());
    }
  }
  if (has_time && !flags.plot.empty()) replace_file(flags.plot, to_svg(report));
  return report;
}

}  // namespace polywell::tools
