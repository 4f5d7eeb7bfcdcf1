#include "runtime/memory.h"

#include <cstdlib>

#include "runtime/cuda/context.h"
#include "support/error.h"
#include "support/log.h"

namespace polywell::runtime {
namespace {

void check_allocation(const Context& context, CUresult result, size_t bytes) {
  if (result == CUDA_SUCCESS) return;
  context.driver.raise(result,
                       fmt::format("allocate {} bytes on {}", bytes, context.gpu.device.name()));
}

/// A destructor cannot throw, and at exit or after a fault the memory is gone anyway.
void release(Device device, const auto& free) noexcept {
  try {
    const ContextScope context(device);
    const OutsideCapture relaxed(context->driver);
    context->driver.check(free(*context), "free device memory");
  } catch (const Error& error) {
    kRuntimeLog.debug("{}", error.what());
  }
}

}  // namespace

std::shared_ptr<void> allocate(size_t bytes, Device device) {
  if (bytes == 0) return nullptr;
  if (device.kind == Device::Kind::Cpu) {
    constexpr size_t kCacheLine = 64;
    void* data = nullptr;
    if (posix_memalign(&data, kCacheLine, bytes) != 0) {
      fail("cannot allocate {} bytes on cpu: out of memory", bytes);
    }
    return {data, std::free};
  }
  const ContextScope context(device);
  const OutsideCapture relaxed(context->driver);
  CUdeviceptr address = 0;
  check_allocation(*context, context->driver.MemAlloc(&address, bytes), bytes);
  return {reinterpret_cast<void*>(address), [device](void* data) {
            release(device, [&](const Context& owner) {
              return owner.driver.MemFree(device_address(data));
            });
          }};
}

std::shared_ptr<void> allocate_in_order(size_t bytes, const Stream& stream) {
  const auto memory = std::make_shared<ScratchMemory>(bytes, stream);
  return {memory, memory->data()};
}

ScratchMemory::ScratchMemory(size_t bytes, const Stream& stream) : stream_(stream) {
  if (bytes == 0) return;
  if (stream.device().kind != Device::Kind::Cpu) {
    const ContextScope context(stream.device());
    if (CUmemoryPool pool = context->pool()) {
      const OutsideCapture relaxed(context->driver);
      CUdeviceptr address = 0;
      const CUresult result =
          context->driver.MemAllocFromPoolAsync(&address, bytes, pool, handle_of(stream));
      check_allocation(*context, result, bytes);
      data_ = reinterpret_cast<void*>(address);
      is_captured_ = context->is_capturing(handle_of(stream));
      return;
    }
  }
  unpooled_ = allocate(bytes, stream.device());
  data_ = unpooled_.get();
}

ScratchMemory::~ScratchMemory() {
  if (data_ == nullptr || unpooled_) return;
  release(stream_.device(), [&](Context& context) {
    CUstream handle = handle_of(stream_);
    // A graph can free only what a graph allocated.
    if (context.is_barred_by_capture(handle) || (!is_captured_ && context.is_capturing(handle))) {
      context.retire_memory(data_);
      return CUDA_SUCCESS;
    }
    return context.driver.MemFreeAsync(device_address(data_), handle);
  });
}

}  // namespace polywell::runtime
