// The functions of polywell/simulator.h that choose devices and checks, and read counters.
#include <algorithm>
#include <cstring>

#include "simulator/driver/driver.h"
#include "simulator/driver/entry_point.h"
#include "simulator/machine/traffic.h"

using namespace polywell::simulator;

namespace {

Counters& counters() {
  if (!driver().counters) {
    fail(CUDA_ERROR_ILLEGAL_STATE, "counting is off; call polywell_sim_reset_counters(1) first");
  }
  return *driver().counters;
}

// The caller's struct may be of an older or a newer version.
template <typename T>
void copy_out(T* to, size_t size, const T& from) {
  std::memset(&required(to), 0, size);
  std::memcpy(to, &from, std::min(size, sizeof(T)));
}

}  // namespace

int polywell_sim_add_device(int sm, int sm_count, uint64_t memory_bytes, int* ordinal) {
  return call_locked(Needs::Nothing, [&] {
    Chip chip = chip_of(sm);
    if (sm_count < 0) fail(CUDA_ERROR_INVALID_VALUE, "a GPU cannot have {} SMs", sm_count);
    if (sm_count != 0) chip.sm_count = sm_count;
    if (memory_bytes != 0) chip.memory_bytes = memory_bytes;
    required(ordinal) = static_cast<int>(driver().devices.size());
    driver().devices.push_back({chip});
  });
}

void polywell_sim_set_checks(unsigned checks) {
  call_locked(Needs::Nothing, [&] { driver().checks = checks; });
}

void polywell_sim_set_seed(uint64_t seed) {
  call_locked(Needs::Nothing, [&] { driver().seed = seed; });
}

int polywell_sim_mark_written(uint64_t address, uint64_t bytes) {
  return call_locked(Needs::Nothing, [&] {
    Allocation* allocation = driver().memory.find(address);
    if (allocation == nullptr) return;
    allocation->mark_written(address,
                             std::min(bytes, allocation->begin + allocation->bytes - address));
  });
}

void polywell_sim_reset_counters(int enabled) {
  call_locked(Needs::Nothing,
              [&] { driver().counters = enabled != 0 ? std::make_shared<Counters>() : nullptr; });
}

int polywell_sim_name_buffer(const char* name, uint64_t address, uint64_t bytes) {
  return call_locked(Needs::Nothing, [&] {
    std::vector<Counters::Buffer>& buffers = counters().buffers;
    const auto found = std::ranges::find(buffers, &required(name), &Counters::Buffer::name);
    Counters::Buffer& buffer = found != buffers.end() ? *found : buffers.emplace_back();
    buffer.name = name;
    buffer.begin = address;
    buffer.end = address + bytes;
  });
}

size_t polywell_sim_launch_count() {
  size_t count = 0;
  call_locked(Needs::Nothing, [&] { count = counters().launches.size(); });
  return count;
}

int polywell_sim_launch_counters(size_t launch, PolywellSimLaunchCounters* result, size_t size) {
  return call_locked(Needs::Nothing, [&] {
    const auto& launches = counters().launches;
    if (launch >= launches.size()) {
      fail(CUDA_ERROR_INVALID_VALUE, "there is no launch {}; {} have run", launch, launches.size());
    }
    copy_out(result, size, launches[launch]);
  });
}

int polywell_sim_buffer_counters(const char* name, PolywellSimBufferCounters* result, size_t size) {
  return call_locked(Needs::Nothing, [&] {
    const auto& buffers = counters().buffers;
    const auto found = std::ranges::find(buffers, &required(name), &Counters::Buffer::name);
    if (found == buffers.end()) fail(CUDA_ERROR_NOT_FOUND, "no buffer is named {}", name);
    copy_out(result, size,
             {found->traffic.summary(Direction::Read), found->traffic.summary(Direction::Write)});
  });
}
