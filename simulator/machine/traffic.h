// Counts what memory instructions move: sectors of global memory, and bank conflicts in shared.
#pragma once

#include <array>
#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "polywell/simulator.h"
#include "simulator/machine/access.h"

namespace polywell::simulator {

enum class Direction : uint8_t { Read, Write, Update };

// A set of 32-byte sectors, each named by its address divided by 32.
class SectorSet {
 public:
  void insert(uint64_t first, uint64_t count);
  // Adds those of `other` that hold any of the addresses in [begin, end).
  void merge(const SectorSet& other, uint64_t begin = 0, uint64_t end = UINT64_MAX);
  uint64_t size() const;

 private:
  static constexpr uint64_t kChunkSectors = 4096;
  using Chunk = std::array<uint64_t, kChunkSectors / 64>;

  std::unordered_map<uint64_t, Chunk> chunks_;
};

// Both directions of the traffic to a range of addresses.
struct TrafficRecord {
  std::array<PolywellSimTraffic, 2> totals{};  // By Direction; without sectors_distinct.
  std::array<SectorSet, 2> sectors;

  PolywellSimTraffic summary(Direction direction) const;
};

// What the polywell_sim_*_counters functions report.
class Counters {
 public:
  struct Buffer {
    std::string name;
    uint64_t begin = 0;
    uint64_t end = 0;
    TrafficRecord traffic;
  };

  std::vector<Buffer> buffers;
  std::vector<PolywellSimLaunchCounters> launches;
  std::deque<std::string> kernel_names;  // What `launches` points to.
};

// One worker's counts for one launch.
class TrafficMeter {
 public:
  explicit TrafficMeter(Counters& counters);

  void count(const Request& request, const Portion& portion, Direction direction);

  // Adds this worker's counts to the launch's, and to those of the named buffers.
  void add_to(TrafficRecord& launch, uint64_t& bank_conflicts) const;

 private:
  void count_global(const Request& request, const Portion& portion, Direction direction);
  const std::vector<size_t>& buffers_in(const Portion& portion);

  Counters& counters_;
  TrafficRecord all_;
  std::vector<std::array<PolywellSimTraffic, 2>> by_buffer_;
  std::unordered_map<const Allocation*, std::vector<size_t>> buffers_by_allocation_;
  uint64_t bank_conflicts_ = 0;
};

}  // namespace polywell::simulator
