// cuMemcpy and cuMemset.
#include <algorithm>
#include <cstring>

#include "simulator/driver/entry_point.h"
#include "simulator/driver/queue.h"

namespace polywell::simulator {
namespace {

void* pointer_to(uint64_t address) { return reinterpret_cast<void*>(address); }

Allocation& allocation_holding(uint64_t address, uint64_t bytes, CUresult error) {
  Allocation* allocation = driver().memory.find(address);
  if (allocation == nullptr || !allocation->contains(address, bytes)) {
    fail(error, "a copy or fill of {} bytes is out of bounds at {}", bytes,
         driver().memory.describe(address));
  }
  return *allocation;
}

// One end of a copy.
struct End {
  uint64_t address;
  bool is_pageable;  // Host memory that the GPU cannot reach by itself.

  static End device(CUdeviceptr address) { return {address, false}; }
  static End anywhere(uint64_t address, uint64_t bytes) {
    if (address == 0 && bytes != 0) fail(CUDA_ERROR_INVALID_VALUE, "a copy has a null pointer");
    const Allocation* allocation = driver().memory.find(address);
    return {address, allocation == nullptr ||
                         (allocation->is_host() && !allocation->contains(address, bytes))};
  }
  static End host(const void* address, uint64_t bytes) {
    return anywhere(reinterpret_cast<uint64_t>(address), bytes);
  }

  void check_when_called(uint64_t bytes) const {
    if (!is_pageable) allocation_holding(address, bytes, CUDA_ERROR_INVALID_VALUE);
  }

  // The memory may have been freed while the work waited in its stream.
  void* use(uint64_t bytes, bool writes) const {
    if (is_pageable) return pointer_to(address);
    Allocation& allocation = allocation_holding(address, bytes, CUDA_ERROR_ILLEGAL_ADDRESS);
    if (!allocation.is_live) {
      fail(CUDA_ERROR_ILLEGAL_ADDRESS,
           "a copy or fill used stream-ordered memory outside its stream's order at {}",
           driver().memory.describe(address));
    }
    if (writes) allocation.mark_written(address, bytes);
    return pointer_to(address);
  }
};

enum class Returns { AtOnce, WhenDone };

void copy(End to, End from, size_t bytes, CUstream handle, Returns returns) {
  const auto stream = stream_at(handle);
  if (bytes == 0) return;
  to.check_when_called(bytes);
  from.check_when_called(bytes);
  const bool waits = !stream->capture && (returns == Returns::WhenDone || to.is_pageable);
  std::shared_ptr<std::string> staged;
  if (from.is_pageable && !waits && !stream->capture) {  // The caller may reuse it on return.
    staged = std::make_shared<std::string>(static_cast<char*>(pointer_to(from.address)), bytes);
  }
  enqueue(stream, [=] {
    std::memmove(to.use(bytes, true), staged ? staged->data() : from.use(bytes, false), bytes);
  });
  if (waits) synchronize(stream);
}

template <Returns kReturns>
void copy_to_device(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  copy(End::device(to), End::host(from, bytes), bytes, stream, kReturns);
}

template <Returns kReturns>
void copy_to_host(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  copy(End::host(to, bytes), End::device(from), bytes, stream, kReturns);
}

template <Returns kReturns>
void copy_anywhere(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  copy(End::anywhere(to, bytes), End::anywhere(from, bytes), bytes, stream, kReturns);
}

void copy_within_device(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  copy(End::device(to), End::device(from), bytes, stream, Returns::AtOnce);
}

template <typename T>
void fill(CUdeviceptr address, T value, size_t count, CUstream handle) {
  const auto stream = stream_at(handle);
  if (count == 0) return;
  if (address % sizeof(T) != 0) {
    fail(CUDA_ERROR_INVALID_VALUE, "a fill at {:#x} is misaligned", address);
  }
  const End to = End::device(address);
  to.check_when_called(count * sizeof(T));
  enqueue(stream,
          [=] { std::fill_n(static_cast<T*>(to.use(count * sizeof(T), true)), count, value); });
}

// The form without a stream. Only copies to or from the host wait for their work.
template <auto kFunction>
constexpr auto kInLegacyStream = [](auto... arguments) { kFunction(arguments..., nullptr); };

}  // namespace

std::span<const EntryPoint> copy_entry_points() {
  using enum Returns;
  static const EntryPoint entries[] = {
      POLYWELL_ENTRY_POINT(cuMemcpy, 4000, kInLegacyStream<copy_anywhere<WhenDone>>),
      POLYWELL_ENTRY_POINT(cuMemcpyHtoD, 3020, kInLegacyStream<copy_to_device<WhenDone>>),
      POLYWELL_ENTRY_POINT(cuMemcpyDtoH, 3020, kInLegacyStream<copy_to_host<WhenDone>>),
      POLYWELL_ENTRY_POINT(cuMemcpyDtoD, 3020, kInLegacyStream<copy_within_device>),
      POLYWELL_ENTRY_POINT(cuMemsetD8, 3020, kInLegacyStream<fill<uint8_t>>),
      POLYWELL_ENTRY_POINT(cuMemsetD16, 3020, kInLegacyStream<fill<uint16_t>>),
      POLYWELL_ENTRY_POINT(cuMemsetD32, 3020, kInLegacyStream<fill<uint32_t>>),
      POLYWELL_ENTRY_POINT(cuMemcpyAsync, 4000, copy_anywhere<AtOnce>),
      POLYWELL_ENTRY_POINT(cuMemcpyHtoDAsync, 3020, copy_to_device<AtOnce>),
      POLYWELL_ENTRY_POINT(cuMemcpyDtoHAsync, 3020, copy_to_host<AtOnce>),
      POLYWELL_ENTRY_POINT(cuMemcpyDtoDAsync, 3020, copy_within_device),
      POLYWELL_ENTRY_POINT(cuMemsetD8Async, 3020, fill<uint8_t>),
      POLYWELL_ENTRY_POINT(cuMemsetD16Async, 3020, fill<uint16_t>),
      POLYWELL_ENTRY_POINT(cuMemsetD32Async, 3020, fill<uint32_t>),
  };
  return entries;
}

}  // namespace polywell::simulator
