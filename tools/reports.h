#pragma once

// What each command found out, as plain data, and the ways to print it.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <map>
#include "polywell/call.h"
#include "polywell/plan.h"
#include "polywell/settings.h"
#include "polywell/simulation.h"
#include "reference/compare.h"

namespace polywell::tools {

struct RunReport {
  struct Result {
    std::string name;
    DType dtype;
    std::vector<int64_t> sizes;
    std::vector<double> first_values;
    std::optional<reference::Comparison> check;
  };

  Device device;
  Provenance provenance;
  Explanation explanation;
  std::optional<Counters> counters;
  std::vector<Result> results;
  std::vector<std::string> example_inputs;  ///< Those that were not given.
};

struct CompileReport {
  struct Compiled {
    std::string target;
    std::map<std::string, int64_t> sizes;
    Provenance provenance;
    Explanation explanation;
  };

  std::string path;
  std::vector<Compiled> plans;
};

struct ExplainReport {
  std::string name;
  std::string target;
  Explanation explanation;
};

struct Timing {
  double median_ms = 0;
  double spread = 0;  ///< The interquartile range over the median.
};

/// One plan's cost: a time on hardware, and counters on the simulator.
struct Measurement {
  std::vector<LaunchInfo> launches;
  std::optional<Timing> timing;
  std::optional<Counters> counters;
};

struct BenchReport {
  struct Row {
    std::string name;
    std::vector<std::pair<std::string, int64_t>> sizes;
    int64_t floor_bytes = 0;
    Provenance provenance;
    Measurement fused;
    std::optional<Measurement> unfused;
    std::optional<Timing> copy;  ///< Of a plain copy that moves `floor_bytes` in all.
    std::optional<int> tuned_variant;

    /// "softmax H=1024 N=64".
    std::string label() const;
    double gigabytes_per_second(const Timing& timing) const;
  };

  Device device;
  std::vector<Row> rows;
};

struct OpsReport {
  std::vector<OpDescription> ops;
};

struct DoctorReport {
  struct Finding {
    std::string subject;
    bool works;
    std::string detail;
  };

  std::vector<Finding> findings;
  bool can_run = false;  ///< Whether a fusion ran correctly on some device.
};

using Report = std::variant<RunReport, CompileReport, ExplainReport, BenchReport, OpsReport,
                            CacheStatus, DoctorReport>;

/// The sum over the launches, unless one has no prediction. Library calls are not counted.
std::optional<double> predicted_microseconds(const std::vector<LaunchInfo>& launches);

std::string to_text(const Report& report);
std::string to_json(const Report& report);

/// A bar chart of each row's bandwidth beside the copy's. All rows must have times.
std::string to_svg(const BenchReport& report);

/// Why the command should exit with status 1 although it has a report; empty if it should not.
std::string failure_in(const Report& report);

}  // namespace polywell::tools
