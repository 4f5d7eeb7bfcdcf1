#include "polywell/simulation.h"

#include <set>

#include "runtime/cuda/context.h"
#include "runtime/plan/view_bytes.h"
#include "support/error.h"
#include "support/log.h"
#include "support/scope_exit.h"

namespace polywell {
namespace {

using runtime::Extent;

const runtime::Driver& simulator_driver(Device device, std::string_view who) {
  if (device.kind != Device::Kind::Simulator) {
    fail("{} needs a simulated device, not {}", who, device.name());
  }
  return runtime::driver(device.kind);
}

const View* largest_tensor(Arguments arguments) {
  const View* largest = nullptr;
  int64_t most = 0;
  for (const Argument& argument : arguments) {
    const int64_t bytes = argument.view.elements() * size_of(argument.view.dtype);
    if (argument.is_tensor() && bytes > most) {
      largest = &argument.view;
      most = bytes;
    }
  }
  return largest;
}

double ratio(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

/// The simulator's own names end with the counting.
const char* lasting_copy(const char* name) {
  static std::mutex mutex;
  static auto& names = *new std::set<std::string>;
  const std::scoped_lock lock(mutex);
  return names.emplace(name).first->c_str();
}

struct MappedRanges {
  MappedRanges(Device device, std::span<const PolywellSimRange> ranges) : device(device) {
    const runtime::ContextScope context(device);
    const int result = context->driver.simulator.map_host(ranges.data(), ranges.size(), &id);
    context->driver.check(static_cast<CUresult>(result), "map host memory");
  }
  MappedRanges(const MappedRanges&) = delete;
  MappedRanges& operator=(const MappedRanges&) = delete;

  ~MappedRanges() {
    try {
      const runtime::ContextScope context(device);
      // A fault is sticky, so the next call reports it.
      context->driver.CtxSynchronize();
      context->driver.simulator.unmap_host(id);
    } catch (const Error& error) {
      kRuntimeLog.debug("{}", error.what());
    }
  }

  Device device;
  uint64_t id = 0;
};

}  // namespace

Counters count(Device device, Arguments inputs, const std::function<void()>& work) {
  constexpr uint64_t kSectorBytes = 32;
  constexpr const char* kLargest = "largest input";
  const auto& simulator = simulator_driver(device, "counting").simulator;
  device.synchronize();
  simulator.reset_counters(1);
  const View* largest = largest_tensor(inputs);
  if (largest != nullptr) {
    const Extent extent = runtime::extent_of(*largest);
    simulator.name_buffer(kLargest, extent.begin, extent.bytes());
  }
  const ScopeExit stopper([&] { simulator.reset_counters(0); });
  work();
  device.synchronize();

  Counters counters;
  uint64_t bytes = 0;
  uint64_t vector_bytes = 0;
  counters.launches.resize(simulator.launch_count());
  for (size_t i = 0; i < counters.launches.size(); ++i) {
    PolywellSimLaunchCounters& launch = counters.launches[i];
    simulator.launch_counters(i, &launch, sizeof launch);
    launch.kernel = lasting_copy(launch.kernel);
    counters.footprint_bytes +=
        kSectorBytes * (launch.read.sectors_distinct + launch.written.sectors_distinct);
    counters.bank_conflicts += launch.bank_conflicts;
    counters.warp_instructions += launch.warp_instructions;
    bytes += launch.read.bytes + launch.written.bytes;
    vector_bytes += launch.read.vector_bytes + launch.written.vector_bytes;
  }
  counters.vector_byte_share = ratio(vector_bytes, bytes);
  if (largest != nullptr) {
    PolywellSimBufferCounters buffer{};
    simulator.buffer_counters(kLargest, &buffer, sizeof buffer);
    counters.largest_input_reads =
        ratio(buffer.read.sectors_requested, buffer.read.sectors_distinct);
  }
  return counters;
}

void set_simulator_checks(unsigned checks) {
  runtime::driver(Device::Kind::Simulator).simulator.set_checks(checks);
}

void set_simulator_seed(uint64_t seed) {
  runtime::driver(Device::Kind::Simulator).simulator.set_seed(seed);
}

HostMapping::HostMapping(Device device, Views views) {
  const ForkHold hold;
  simulator_driver(device, "HostMapping");
  std::vector<PolywellSimRange> ranges;
  for (const View& view : views) {
    const std::string_view defect = runtime::defect_of(view);
    if (!defect.empty()) fail("HostMapping: a view {}", defect);
    if (view.elements() == 0) continue;
    const Extent extent = runtime::extent_of(view);
    ranges.push_back({extent.begin, extent.bytes()});
  }
  ranges_ = std::make_shared<MappedRanges>(device, ranges);
}

}  // namespace polywell
