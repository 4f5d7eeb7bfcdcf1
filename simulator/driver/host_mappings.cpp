// Host memory that kernels may use in place. Unlike cuMemHostRegister's, its ranges may overlap.
#include <algorithm>

#include "simulator/driver/driver.h"
#include "simulator/driver/entry_point.h"

using namespace polywell::simulator;

namespace {

struct HostMappings {
  std::map<uint64_t, std::vector<PolywellSimRange>> by_id;
  std::deque<Allocation> allocations;

  // An access must lie within one allocation, so ranges that overlap share one. No launch is
  // running meanwhile, and a queued one looks its addresses up when it does.
  void rebuild() {
    std::vector<PolywellSimRange> ranges;
    for (const auto& [id, own] : by_id) ranges.insert(ranges.end(), own.begin(), own.end());
    std::erase_if(ranges, [](const PolywellSimRange& range) { return range.bytes == 0; });
    std::ranges::sort(ranges, {}, &PolywellSimRange::address);
    allocations.clear();
    for (auto range = ranges.begin(); range != ranges.end();) {
      const uint64_t begin = range->address;
      uint64_t end = begin + range->bytes;
      for (; range != ranges.end() && range->address < end; ++range) {
        end = std::max(end, range->address + range->bytes);
      }
      allocations.emplace_back(driver().memory,
                               Allocation::Request{.kind = Allocation::Kind::RegisteredHost,
                                                   .bytes = end - begin,
                                                   .host_address = begin});
    }
  }
};

HostMappings& host_mappings() {
  static auto* const instance = new HostMappings;
  return *instance;
}

}  // namespace

int polywell_sim_map_host(const PolywellSimRange* ranges, size_t count, uint64_t* mapping) {
  return call_locked(Needs::Nothing, [&] {
    required(mapping) = ++driver().last_id;
    const std::span given(ranges, count);
    HostMappings& all = host_mappings();
    all.allocations.clear();
    const auto taken = std::ranges::find_if(given, [](const PolywellSimRange& range) {
      return driver().memory.overlaps(range.address, range.bytes);
    });
    if (taken == given.end()) all.by_id[*mapping].assign(given.begin(), given.end());
    all.rebuild();
    if (taken != given.end()) {
      fail(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
           "{} bytes at {:#x} overlap memory that the GPU already has", taken->bytes,
           taken->address);
    }
  });
}

int polywell_sim_unmap_host(uint64_t mapping) {
  return call_locked(Needs::Nothing, [&] {
    if (host_mappings().by_id.erase(mapping) == 0) {
      fail(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "there is no mapping {}", mapping);
    }
    host_mappings().rebuild();
  });
}
