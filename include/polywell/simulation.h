#pragma once

// What only a simulated device can do.

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "polywell/simulator.h"
#include "polywell/view.h"

namespace polywell {

struct Counters {
  /// Distinct sectors read plus distinct sectors written, times 32, summed over launches.
  uint64_t footprint_bytes = 0;
  /// Sectors requested over distinct sectors for the largest input, the first of equals.
  double largest_input_reads = 0;
  /// The share of global bytes moved 16 or more at a time.
  double vector_byte_share = 0;
  /// Shared-memory wavefronts beyond the fewest possible.
  uint64_t bank_conflicts = 0;
  uint64_t warp_instructions = 0;
  /// In the order in which they ran.
  std::vector<PolywellSimLaunchCounters> launches;
};

/// Counts all that the simulator runs while `work` is called and `device` then synchronized.
Counters count(Device device, Arguments inputs, const std::function<void()>& work);

/// For every later launch: POLYWELL_SIM_CHECK_ flags, and the seed that shuffles blocks and warps.
void set_simulator_checks(unsigned checks);
void set_simulator_seed(uint64_t seed);

/// Lets a simulated device use host memory in place, for as long as this lives. Pass it the views
/// with their `device` changed. Synchronize the device before reading what it wrote.
/// Mappings may overlap, as those of threads that share an input do.
class HostMapping {
 public:
  HostMapping(Device device, Views views);

 private:
  std::shared_ptr<void> ranges_;
};

}  // namespace polywell
