#include "runtime/cuda/context.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>

#include "runtime/cuda/builtin_kernels.h"
#include "support/error.h"

namespace polywell::runtime {
namespace {

constexpr int kMostDevices = 1024;
constexpr size_t kMostRetired = 4096;

Gpu describe_gpu(Device device) {
  const Driver& api = driver(device.kind);
  int count = 0;
  api.check(api.DeviceGetCount(&count), "count the GPUs");
  if (device.index >= count) fail("there is no device {}: the count is {}", device.name(), count);
  CUdevice handle = 0;
  api.check(api.DeviceGet(&handle, device.index), "open the GPU");
  char chip[256] = {};
  api.check(api.DeviceGetName(chip, sizeof chip - 1, handle), "read the GPU's name");
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    api.check(api.DeviceGetAttribute(&value, which, handle), "read the GPU's limits");
    return value;
  };

  Target target("cpu");
  target.sm = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
              attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  target.processors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  target.threads_per_sm = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  target.shared_per_sm = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  target.shared_per_block = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  target.parameter_bytes = api.version >= 12010 ? 32764 : 4096;
  target.cooperative = attribute(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH) != 0;
  target.clusters = attribute(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH) != 0;
  return {api, device, handle, chip, target};
}

/// A GPU, and the contexts met on it.
class OpenGpu {
 public:
  explicit OpenGpu(Device device) : gpu(describe_gpu(device)) {}

  static OpenGpu& of(Device device) {
    static std::atomic<OpenGpu*> open[2][kMostDevices];
    static std::mutex mutex;
    if (device.kind == Device::Kind::Cpu) fail("this needs a GPU or the simulator, not the CPU");
    if (device.index < 0 || device.index >= kMostDevices) {
      fail("there is no device {}", device.name());
    }
    std::atomic<OpenGpu*>& slot = open[device.kind == Device::Kind::Cuda ? 0 : 1][device.index];
    if (OpenGpu* known = slot.load(std::memory_order_acquire)) return *known;
    const ForkHold hold;
    const std::scoped_lock lock(mutex);
    if (slot.load() == nullptr) slot.store(new OpenGpu(device));
    return *slot.load();
  }

  CUcontext primary() {
    const std::scoped_lock lock(mutex_);
    if (primary_ == nullptr) {
      gpu.driver.check(gpu.driver.DevicePrimaryCtxRetain(&primary_, gpu.handle),
                       "create a context");
    }
    return primary_;
  }

  /// The state for the current context, or null if that is on another device. Contexts go by
  /// their ids, since a handle outlives a reset and is reused after a destruction.
  Context* state_of(CUcontext current) {
    unsigned long long id = 0;
    gpu.driver.check(gpu.driver.CtxGetId(current, &id), "identify the current context");
    Entry* latest = latest_.load(std::memory_order_acquire);
    if (latest != nullptr && latest->first == id) return &latest->second;

    CUdevice owner = 0;
    gpu.driver.check(gpu.driver.CtxGetDevice(&owner), "identify the current device");
    if (owner != gpu.handle) return nullptr;
    const std::scoped_lock lock(mutex_);
    Entry& entry = *contexts_.try_emplace(id, gpu).first;
    latest_.store(&entry, std::memory_order_release);
    return &entry.second;
  }

  Gpu gpu;

 private:
  using Entry = std::pair<const uint64_t, Context>;

  std::mutex mutex_;
  CUcontext primary_ = nullptr;
  std::map<uint64_t, Context> contexts_;
  std::atomic<Entry*> latest_ = nullptr;
};

}  // namespace

Gpu& Gpu::of(Device device) { return OpenGpu::of(device).gpu; }

ContextScope::ContextScope(Device device) {
  OpenGpu& open = OpenGpu::of(device);
  const Driver& api = open.gpu.driver;
  CUcontext current = nullptr;
  api.check(api.CtxGetCurrent(&current), "read the current context");
  context_ = current != nullptr ? open.state_of(current) : nullptr;
  if (context_ != nullptr) return;

  // A thread without a context keeps this one, as it would with the CUDA runtime.
  pushed_ = current != nullptr;
  CUcontext primary = open.primary();
  api.check(pushed_ ? api.CtxPushCurrent(primary) : api.CtxSetCurrent(primary), "enter a context");
  context_ = open.state_of(primary);
  ensure(context_ != nullptr, "the primary context is on another device");
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (pushed_) context_->driver.CtxPopCurrent(&popped);
}

bool Context::is_capturing(CUstream stream) const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  driver.check(driver.StreamIsCapturing(stream, &status), "use the stream");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool Context::is_barred_by_capture(CUstream stream) const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return (stream == nullptr || stream == CU_STREAM_LEGACY) &&
         driver.StreamIsCapturing(stream, &status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
}

uint64_t Context::stream_id(CUstream stream) const {
  unsigned long long id = 0;
  driver.check(driver.StreamGetId(stream, &id), "identify the stream");
  return id;
}

void* Context::semaphores(CUstream stream, bool capturing, uint32_t slots) {
  Semaphores captured;
  const uint64_t id = capturing ? 0 : stream_id(stream);
  const std::scoped_lock lock(mutex_);
  Semaphores& own = capturing ? captured : semaphores_[id];
  if (own.slots < slots) {
    const uint32_t grown = std::bit_ceil(slots);
    const std::vector<int32_t> zeros(2 * size_t{grown});
    own = {copy_to_arena(zeros.data(), zeros.size() * sizeof(int32_t)), grown};
  }
  return own.memory;
}

void* Context::permanent_copy(const void* contents, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  return copy_to_arena(contents, bytes);
}

void* Context::copy_to_arena(const void* contents, size_t bytes) {
  constexpr size_t kChunkBytes = 64 << 10;
  constexpr size_t kCacheLine = 128;
  const OutsideCapture relaxed(driver);
  const size_t taken = (bytes + kCacheLine - 1) / kCacheLine * kCacheLine;
  if (taken > arena_left_) {
    CUdeviceptr chunk = 0;
    driver.check(driver.MemAlloc(&chunk, std::max(taken, kChunkBytes)), "allocate launch state");
    arena_ = chunk;
    arena_left_ = std::max(taken, kChunkBytes);
  }
  // A stream of its own neither waits for the caller's work nor joins a capture.
  if (setup_stream_ == nullptr) {
    driver.check(driver.StreamCreate(&setup_stream_, CU_STREAM_NON_BLOCKING), "create a stream");
  }
  driver.check(driver.MemcpyHtoDAsync(arena_, contents, bytes, setup_stream_), "set launch state");
  driver.check(driver.StreamSynchronize(setup_stream_), "set launch state");
  arena_left_ -= taken;
  return reinterpret_cast<void*>(std::exchange(arena_, arena_ + taken));
}

CUmemoryPool Context::pool() {
  const std::scoped_lock lock(mutex_);
  if (!pool_) {
    const OutsideCapture relaxed(driver);
    CUmemPoolProps properties{};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = gpu.device.index;
    CUmemoryPool created = nullptr;
    const CUresult result = driver.MemPoolCreate(&created, &properties);
    if (result != CUDA_ERROR_NOT_SUPPORTED) {
      driver.check(result, "create a memory pool");
      // By default each synchronization would hand the memory back to the system.
      cuuint64_t keep = UINT64_MAX;
      driver.check(driver.MemPoolSetAttribute(created, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep),
                   "set up a memory pool");
    }
    pool_ = created;
  }
  return *pool_;
}

CUfunction Context::builtin(const char* name) {
  const OutsideCapture relaxed(driver);
  const std::scoped_lock lock(mutex_);
  if (builtins_ == nullptr) {
    driver.check(driver.ModuleLoadData(&builtins_, kBuiltinKernels), "load the runtime's kernels");
  }
  CUfunction function = nullptr;
  driver.check(driver.ModuleGetFunction(&function, builtins_, name), "find a runtime kernel");
  return function;
}

void Context::retire(CUmodule module) {
  const std::scoped_lock lock(mutex_);
  retired_.push_back(module);
  has_many_retired_ = retired_.size() > kMostRetired;
}

void Context::retire_memory(void* data) {
  const std::scoped_lock lock(mutex_);
  retired_memory_.push_back(data);
}

void Context::drain() {
  std::unique_lock lock(mutex_);
  const std::vector<CUmodule> finished = std::exchange(retired_, {});
  const std::vector<void*> unused = std::exchange(retired_memory_, {});
  has_many_retired_ = false;
  lock.unlock();
  driver.check(driver.CtxSynchronize(), "finish the device's work");
  for (CUmodule module : finished) driver.ModuleUnload(module);
  for (void* data : unused) driver.MemFree(device_address(data));
}

}  // namespace polywell::runtime
