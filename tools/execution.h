#pragma once

// Runs a workload once and checks the results: the heart of `polywell run` and of the tests.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "polywell/simulation.h"
#include "reference/compare.h"
#include "tools/workload.h"

namespace polywell::tools {

/// A workload's inputs in a device's memory.
struct DeviceInputs {
  DeviceInputs(const Workload& workload, std::span<const HostTensor> inputs, Device device);

  std::vector<Array> arrays;
  std::vector<Argument> arguments;
};

/// A row-major copy in host memory.
HostTensor download(const View& view);

struct Execution {
  Plan plan;
  Explanation explanation;
  std::optional<Counters> counters;  ///< From the simulator only.
  NamedTensors results;              ///< The outputs, and the inputs that were updated.
};

Execution execute(const Workload& workload, std::span<const HostTensor> inputs, Device device,
                  const CompileOptions& options, uint64_t seed);

/// Compares each result with the reference evaluator's. `relative_error`, if given, replaces the
/// tolerance of the dtypes; 0 asks for equal values.
std::map<std::string, reference::Comparison> check_results(
    const Workload& workload, std::span<const HostTensor> inputs, const NamedTensors& results,
    uint64_t seed, std::optional<double> relative_error = {});

}  // namespace polywell::tools
