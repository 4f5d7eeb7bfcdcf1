// Allocating, registering, freeing and identifying memory.
#include "simulator/driver/entry_point.h"
#include "simulator/driver/queue.h"

namespace polywell::simulator {
namespace {

using Kind = Allocation::Kind;

constexpr uint64_t kLargestTrackedAllocation = 64 << 20;

uint64_t free_bytes(int device) {
  return device_at(device).chip.memory_bytes - driver().memory.device_bytes(device);
}

uint64_t hand_over(const std::shared_ptr<Allocation>& allocation) {
  driver().allocations.emplace(allocation->begin, allocation);
  return allocation->begin;
}

// The allocation that starts at `address`, which the user then no longer holds.
std::shared_ptr<Allocation> take_back(uint64_t address, Kind kind, Kind other_kind,
                                      CUresult error = CUDA_ERROR_INVALID_VALUE) {
  auto& allocations = driver().allocations;
  const auto found = allocations.find(address);
  if (found == allocations.end() ||
      (found->second->kind != kind && found->second->kind != other_kind)) {
    fail(error, "{:#x} is not the start of memory that this call frees", address);
  }
  return allocations.extract(found).mapped();
}

// Freeing at once waits for the GPU first.
void release(std::string_view call, uint64_t address, Kind kind, Kind other_kind,
             CUresult error = CUDA_ERROR_INVALID_VALUE) {
  forbid_during_capture(call);
  const auto allocation = take_back(address, kind, other_kind, error);
  for (const auto& [handle, context] : driver().contexts) {
    if (allocation->is_host() || context->id == allocation->context_id) finish_work(*context);
  }
}

void allocate(CUdeviceptr* address, size_t bytes) {
  forbid_during_capture("cuMemAlloc");
  const auto allocation = allocate_on_device(current_context(), Kind::Device, bytes);
  allocation->forget_contents();
  required(address) = hand_over(allocation);
}

void free_device_memory(CUdeviceptr address) {
  if (address == 0) return;
  release("cuMemFree", address, Kind::Device, Kind::StreamOrdered);
}

void allocate_in_stream(CUdeviceptr* address, size_t bytes, CUstream handle) {
  const auto stream = stream_at(handle);
  if (!stream->capture) forbid_during_capture("cuMemAllocAsync on another stream");
  required(address) = 0;
  if (bytes == 0) return;
  const auto allocation = allocate_on_device(*stream->context, Kind::StreamOrdered, bytes);
  allocation->is_live = false;
  allocation->is_of_graph = stream->capture != nullptr;
  enqueue(stream, [allocation] {
    allocation->is_live = true;
    allocation->forget_contents();
  });
  *address = hand_over(allocation);
}

void allocate_from_pool(CUdeviceptr* address, size_t bytes, CUmemoryPool pool, CUstream stream) {
  if (driver().pools.at(pool)->device != stream_at(stream)->context->device) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "the pool and the stream are on different devices");
  }
  allocate_in_stream(address, bytes, stream);
}

void free_in_stream(CUdeviceptr address, CUstream handle) {
  const auto stream = stream_at(handle);
  if (address == 0) return;
  if (!stream->capture) forbid_during_capture("cuMemFreeAsync on another stream");
  const auto allocation = take_back(address, Kind::StreamOrdered, Kind::Device);
  try {
    if (stream->capture && !allocation->is_of_graph) {
      fail(CUDA_ERROR_INVALID_VALUE, "a captured stream can free only what a graph allocated");
    }
    enqueue(stream, [allocation] { allocation->is_live = false; });
  } catch (const Fault&) {
    hand_over(allocation);
    throw;
  }
}

void create_pool(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  const CUmemLocation& location = required(properties).location;
  if (properties->allocType != CU_MEM_ALLOCATION_TYPE_PINNED ||
      location.type != CU_MEM_LOCATION_TYPE_DEVICE) {
    fail(CUDA_ERROR_INVALID_VALUE, "a pool must hold pinned memory of a device");
  }
  device_at(location.id);
  required(pool) = driver().pools.add(std::make_shared<MemoryPool>(MemoryPool{location.id}));
}

void destroy_pool(CUmemoryPool pool) { driver().pools.erase(pool); }

void get_default_pool(CUmemoryPool* pool, CUdevice ordinal) {
  CUmemoryPool& own = device_at(ordinal).default_pool;
  if (own == nullptr) own = driver().pools.add(std::make_shared<MemoryPool>(MemoryPool{ordinal}));
  required(pool) = own;
}

uint64_t& pool_attribute(CUmemoryPool pool, CUmemPool_attribute attribute) {
  if (attribute != CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator lacks pool attribute {}", +attribute);
  }
  return driver().pools.at(pool)->release_threshold;
}

void set_pool_attribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  pool_attribute(pool, attribute) = required(static_cast<uint64_t*>(value));
}

void get_pool_attribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  required(static_cast<uint64_t*>(value)) = pool_attribute(pool, attribute);
}

void get_memory_info(size_t* free, size_t* total) {
  const int device = current_context().device;
  required(free) = free_bytes(device);
  required(total) = device_at(device).chip.memory_bytes;
}

uint64_t add_host_memory(Kind kind, size_t bytes, const void* address) {
  const Context& context = current_context();
  if (bytes == 0) fail(CUDA_ERROR_INVALID_VALUE, "host memory of 0 bytes was asked for");
  return hand_over(std::make_shared<Allocation>(
      driver().memory, Allocation::Request{.kind = kind,
                                           .bytes = bytes,
                                           .device = context.device,
                                           .context_id = context.id,
                                           .host_address = reinterpret_cast<uint64_t>(address)}));
}

void allocate_host(void** address, size_t bytes, unsigned /*flags*/) {
  forbid_during_capture("cuMemHostAlloc");
  required(address) = reinterpret_cast<void*>(add_host_memory(Kind::PinnedHost, bytes, nullptr));
}

void allocate_plain_host(void** address, size_t bytes) { allocate_host(address, bytes, 0); }

void free_host(void* address) {
  release("cuMemFreeHost", reinterpret_cast<uint64_t>(address), Kind::PinnedHost, Kind::PinnedHost);
}

void register_host(void* address, size_t bytes, unsigned /*flags*/) {
  forbid_during_capture("cuMemHostRegister");
  required(static_cast<char*>(address));
  if (driver().memory.overlaps(reinterpret_cast<uint64_t>(address), bytes)) {
    fail(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
         "{} bytes at {} overlap memory that the GPU already has", bytes, address);
  }
  add_host_memory(Kind::RegisteredHost, bytes, address);
}

void unregister_host(void* address) {
  release("cuMemHostUnregister", reinterpret_cast<uint64_t>(address), Kind::RegisteredHost,
          Kind::RegisteredHost, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

const Allocation& allocation_at(uint64_t address) {
  const Allocation* allocation = driver().memory.find(address);
  if (allocation == nullptr) {
    fail(CUDA_ERROR_INVALID_VALUE, "the GPU has no memory at {:#x}", address);
  }
  return *allocation;
}

void get_device_pointer(CUdeviceptr* result, void* address, unsigned /*flags*/) {
  allocation_at(required(result) = reinterpret_cast<uint64_t>(address));
}

void get_address_range(CUdeviceptr* begin, size_t* bytes, CUdeviceptr address) {
  const Allocation& allocation = allocation_at(address);
  if (begin != nullptr) *begin = allocation.begin;
  if (bytes != nullptr) *bytes = allocation.bytes;
}

CUcontext context_of(const Allocation& allocation) {
  for (const auto& [handle, context] : driver().contexts) {
    if (context->id == allocation.context_id && allocation.kind != Kind::StreamOrdered) {
      return handle;
    }
  }
  return nullptr;
}

// Memory that the GPU does not have gets zeros, and the device -2.
void write_pointer_attribute(void* result, CUpointer_attribute attribute, CUdeviceptr address) {
  const Allocation* found = driver().memory.find(address);
  const auto write = [&]<typename T>(T value) { required(static_cast<T*>(result)) = value; };
  const bool is_host = found != nullptr && found->is_host();
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return write(found != nullptr ? context_of(*found) : nullptr);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      if (found == nullptr) return write(0U);
      return write(is_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return write(found != nullptr ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER: return write(is_host ? address : 0);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: return write(0U);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return write(found != nullptr ? found->device : -2);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return write(found != nullptr ? found->begin : 0);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return write(found != nullptr ? found->bytes : 0);
    default: fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator lacks pointer attribute {}", +attribute);
  }
}

void get_pointer_attribute(void* result, CUpointer_attribute attribute, CUdeviceptr address) {
  allocation_at(address);
  write_pointer_attribute(result, attribute, address);
}

void get_pointer_attributes(unsigned count, CUpointer_attribute* attributes, void** results,
                            CUdeviceptr address) {
  for (unsigned i = 0; i < count; ++i) write_pointer_attribute(results[i], attributes[i], address);
}

}  // namespace

std::shared_ptr<Allocation> allocate_on_device(Context& context, Kind kind, uint64_t bytes) {
  if (bytes == 0) fail(CUDA_ERROR_INVALID_VALUE, "device memory of 0 bytes was asked for");
  if (bytes > free_bytes(context.device)) finish_work(context);  // It may free some.
  if (bytes > free_bytes(context.device)) {
    fail(CUDA_ERROR_OUT_OF_MEMORY, "{} bytes were asked for, and device {} has {} free", bytes,
         context.device, free_bytes(context.device));
  }
  const bool tracks_writes =
      kind != Kind::Variable && (bytes <= kLargestTrackedAllocation ||
                                 (driver().checks & POLYWELL_SIM_CHECK_AT_ANY_SIZE) != 0);
  return std::make_shared<Allocation>(
      driver().memory, Allocation::Request{kind, bytes, context.device, context.id, tracks_writes});
}

std::span<const EntryPoint> memory_entry_points() {
  static const EntryPoint entries[] = {
      POLYWELL_ENTRY_POINT(cuMemAlloc, 3020, allocate),
      POLYWELL_ENTRY_POINT(cuMemFree, 3020, free_device_memory),
      POLYWELL_ENTRY_POINT(cuMemAllocAsync, 11020, allocate_in_stream),
      POLYWELL_ENTRY_POINT(cuMemAllocFromPoolAsync, 11020, allocate_from_pool),
      POLYWELL_ENTRY_POINT(cuMemFreeAsync, 11020, free_in_stream),
      POLYWELL_ENTRY_POINT(cuMemPoolCreate, 11020, create_pool),
      POLYWELL_ENTRY_POINT(cuMemPoolDestroy, 11020, destroy_pool),
      POLYWELL_ENTRY_POINT(cuDeviceGetDefaultMemPool, 11020, get_default_pool),
      POLYWELL_ENTRY_POINT(cuMemPoolSetAttribute, 11020, set_pool_attribute),
      POLYWELL_ENTRY_POINT(cuMemPoolGetAttribute, 11020, get_pool_attribute),
      POLYWELL_ENTRY_POINT(cuMemGetInfo, 3020, get_memory_info),
      POLYWELL_ENTRY_POINT(cuMemHostAlloc, 2020, allocate_host),
      POLYWELL_ENTRY_POINT(cuMemAllocHost, 3020, allocate_plain_host),
      POLYWELL_ENTRY_POINT(cuMemFreeHost, 2000, free_host),
      POLYWELL_ENTRY_POINT(cuMemHostRegister, 6050, register_host),
      POLYWELL_ENTRY_POINT(cuMemHostUnregister, 4000, unregister_host),
      POLYWELL_ENTRY_POINT(cuMemHostGetDevicePointer, 3020, get_device_pointer),
      POLYWELL_ENTRY_POINT(cuMemGetAddressRange, 3020, get_address_range),
      POLYWELL_ENTRY_POINT(cuPointerGetAttribute, 4000, get_pointer_attribute),
      POLYWELL_ENTRY_POINT(cuPointerGetAttributes, 7000, get_pointer_attributes),
  };
  return entries;
}

}  // namespace polywell::simulator
