// Devices and contexts.
#include "simulator/driver/entry_point.h"
#include "simulator/driver/queue.h"

namespace polywell::simulator {
namespace {

// A plain array: calls from static destructors come after this thread's own destructors.
struct ContextStack {
  CUcontext entries[256];
  size_t size;

  CUcontext top() const { return size == 0 ? nullptr : entries[size - 1]; }
};
thread_local ContextStack stack;

Context& context_at(CUcontext handle) {
  if (handle == nullptr) handle = stack.top();
  if (handle == nullptr) fail(CUDA_ERROR_INVALID_CONTEXT, "no context is current in this thread");
  return *driver().contexts.at(handle, CUDA_ERROR_INVALID_CONTEXT);
}

void activate(Context& context) {
  context.is_active = true;
  context.id = ++driver().last_id;
  context.legacy_stream = create_stream(context, true);
  context.legacy_stream->is_legacy = true;
}

CUcontext new_context(CUdevice device) {
  const auto context = std::make_shared<Context>(Context{.device = device});
  activate(*context);
  return context->handle = driver().contexts.add(context);
}

// Frees all that the context holds. The object stays, since threads may still have it current.
void deactivate(Context& context) {
  finish_work(context);
  Driver& all = driver();
  all.streams.erase_all_of(context);
  all.events.erase_all_of(context);
  all.functions.erase_all_of(context);
  all.modules.erase_all_of(context);
  all.graphs.erase_all_of(context);
  all.executable_graphs.erase_all_of(context);
  std::erase_if(all.allocations,
                [&](const auto& entry) { return entry.second->context_id == context.id; });
  context = {.handle = context.handle, .device = context.device, .is_active = false};
}

void get_device(CUdevice* device, int ordinal) {
  device_at(ordinal);
  required(device) = ordinal;
}

void get_device_count(int* count) { required(count) = static_cast<int>(driver().devices.size()); }

void get_device_name(char* name, int size, CUdevice device) {
  if (size <= 0) fail(CUDA_ERROR_INVALID_VALUE, "there is no room for the device's name");
  name[std::string_view(device_at(device).chip.name).copy(&required(name), size - 1)] = '\0';
}

void get_device_attribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  const auto found = attribute_of(device_at(device).chip, attribute);
  if (!found) fail(CUDA_ERROR_INVALID_VALUE, "the simulator lacks device attribute {}", +attribute);
  required(value) = *found;
}

void get_total_memory(size_t* bytes, CUdevice device) {
  required(bytes) = device_at(device).chip.memory_bytes;
}

void retain_primary(CUcontext* result, CUdevice ordinal) {
  Device& device = device_at(ordinal);
  if (device.primary_context == nullptr) device.primary_context = new_context(ordinal);
  Context& context = context_at(required(result) = device.primary_context);
  if (!context.is_active) activate(context);
  ++device.primary_retains;
}

void reset_primary(CUdevice ordinal) {
  const Device& device = device_at(ordinal);
  if (device.primary_context == nullptr) return;
  Context& context = context_at(device.primary_context);
  deactivate(context);
  if (device.primary_retains != 0) activate(context);
}

void release_primary(CUdevice ordinal) {
  Device& device = device_at(ordinal);
  if (device.primary_retains == 0) {
    fail(CUDA_ERROR_INVALID_CONTEXT, "the primary context is not retained");
  }
  if (--device.primary_retains == 0) reset_primary(ordinal);
}

void get_primary_state(CUdevice ordinal, unsigned* flags, int* is_active) {
  required(flags) = 0;
  required(is_active) = device_at(ordinal).primary_retains != 0 ? 1 : 0;
}

void push_context(CUcontext handle) {
  driver().contexts.at(handle, CUDA_ERROR_INVALID_CONTEXT);
  if (stack.size == std::size(stack.entries)) {
    fail(CUDA_ERROR_OUT_OF_MEMORY, "{} contexts were pushed and not popped", stack.size);
  }
  stack.entries[stack.size++] = handle;
}

void pop_context(CUcontext* popped) {
  const Context& context = context_at(nullptr);
  if (popped != nullptr) *popped = context.handle;
  --stack.size;
}

void set_current(CUcontext handle) {
  if (handle != nullptr) context_at(handle);
  if (stack.size != 0) --stack.size;
  if (handle != nullptr) push_context(handle);
}

void get_current(CUcontext* handle) { required(handle) = stack.top(); }

void create_context(CUcontext* result, unsigned /*flags*/, CUdevice device) {
  device_at(device);
  push_context(required(result) = new_context(device));
}

void create_context_v3(CUcontext* result, CUexecAffinityParam* /*affinities*/, int count,
                       unsigned flags, CUdevice device) {
  if (count != 0) fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator has no execution affinity");
  create_context(result, flags, device);
}

void destroy_context(CUcontext handle) {
  Context& context = *driver().contexts.at(handle, CUDA_ERROR_INVALID_CONTEXT);
  if (handle == device_at(context.device).primary_context) {
    fail(CUDA_ERROR_INVALID_CONTEXT, "a primary context is released, not destroyed");
  }
  deactivate(context);
  if (stack.top() == handle) --stack.size;
}

void get_context_id(CUcontext handle, unsigned long long* id) {
  required(id) = context_at(handle).id;
}
void get_device_of(CUdevice* device, CUcontext handle) {
  required(device) = context_at(handle).device;
}
void get_current_device(CUdevice* device) { get_device_of(device, nullptr); }
void synchronize_context(CUcontext handle) { synchronize(context_at(handle)); }
void synchronize_current() { synchronize_context(nullptr); }

}  // namespace

Device& device_at(CUdevice ordinal) {
  auto& devices = driver().devices;
  if (ordinal < 0 || ordinal >= std::ssize(devices)) {
    fail(CUDA_ERROR_INVALID_DEVICE, "there is no device {}; the last is {}", ordinal,
         devices.size() - 1);
  }
  return devices[ordinal];
}

void require_usable(const Context& context) {
  if (!context.is_active) {
    fail(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context was destroyed or released");
  }
  if (context.fault) throw Fault(*context.fault);
}

Context& current_context() {
  Context& context = context_at(nullptr);
  require_usable(context);
  return context;
}

std::span<const EntryPoint> context_entry_points() {
  static const EntryPoint entries[] = {
      POLYWELL_ENTRY_POINT(cuDeviceGet, 2000, get_device),
      POLYWELL_ENTRY_POINT(cuDeviceGetCount, 2000, get_device_count),
      POLYWELL_ENTRY_POINT(cuDeviceGetName, 2000, get_device_name),
      POLYWELL_ENTRY_POINT(cuDeviceGetAttribute, 2000, get_device_attribute),
      POLYWELL_ENTRY_POINT(cuDeviceTotalMem, 3020, get_total_memory),
      POLYWELL_ENTRY_POINT(cuDevicePrimaryCtxRetain, 7000, retain_primary),
      POLYWELL_ENTRY_POINT(cuDevicePrimaryCtxRelease, 11000, release_primary),
      POLYWELL_ENTRY_POINT(cuDevicePrimaryCtxReset, 11000, reset_primary),
      POLYWELL_ENTRY_POINT(cuDevicePrimaryCtxGetState, 7000, get_primary_state),
      POLYWELL_ENTRY_POINT(cuCtxCreate, 3020, create_context),
      POLYWELL_ENTRY_POINT(cuCtxCreate, 11040, create_context_v3),
      POLYWELL_ENTRY_POINT(cuCtxDestroy, 4000, destroy_context),
      POLYWELL_ENTRY_POINT(cuCtxPushCurrent, 4000, push_context),
      POLYWELL_ENTRY_POINT(cuCtxPopCurrent, 4000, pop_context),
      POLYWELL_ENTRY_POINT(cuCtxSetCurrent, 4000, set_current),
      POLYWELL_ENTRY_POINT(cuCtxGetCurrent, 4000, get_current),
      POLYWELL_ENTRY_POINT(cuCtxGetId, 12000, get_context_id),
      POLYWELL_ENTRY_POINT(cuCtxGetDevice, 2000, get_current_device),
      POLYWELL_ENTRY_POINT(cuCtxSynchronize, 2000, synchronize_current),
      {"cuCtxCreate", 12050, nullptr},  // A newer signature, which the simulator lacks.
#if CUDA_VERSION >= 13000
      POLYWELL_ENTRY_POINT(cuCtxGetDevice, 13000, get_device_of),
      POLYWELL_ENTRY_POINT(cuCtxSynchronize, 13000, synchronize_context),
#endif
  };
  return entries;
}

}  // namespace polywell::simulator
