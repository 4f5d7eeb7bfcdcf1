// A libcuda.so.1 that presents an H100 and does nothing, so that what remains of a call's time is
// Polywell's own.

#include <cuda.h>

#include <map>
#include <string_view>

#include "runtime/cuda/driver.h"

namespace {

thread_local CUcontext current = nullptr;

template <class Value, auto kValue, class... Rest>
CUresult give(Value* result, Rest... /*ignored*/) {
  *result = (Value)kValue;  // NOLINT(google-readability-casting): a number or a handle.
  return CUDA_SUCCESS;
}

CUresult get_attribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  static const std::map<CUdevice_attribute, int> kH100 = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 132},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 228 << 10},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 227 << 10},
      {CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, 1},
      {CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, 1}};
  *value = kH100.contains(attribute) ? kH100.at(attribute) : 0;
  return CUDA_SUCCESS;
}

CUresult get_current(CUcontext* context) {
  *context = current;
  return CUDA_SUCCESS;
}

CUresult set_current(CUcontext context) {
  current = context;
  return CUDA_SUCCESS;
}

template <class Function>
void* entry(Function* function) {
  return reinterpret_cast<void*>(function);
}

template <class... Arguments>
void* idle_entry(CUresult (* /*of_this_type*/)(Arguments...)) {
  return entry(+[](Arguments... /*ignored*/) { return CUDA_SUCCESS; });
}

}  // namespace

CUresult cuGetProcAddress(const char* symbol, void** function, int /*version*/,
                          cuuint64_t /*flags*/, CUdriverProcAddressQueryResult* /*status*/) {
  constexpr uintptr_t kAddress = uintptr_t{1} << 46;
  static const std::map<std::string_view, void*> kFunctions = {
      {"cuDriverGetVersion", entry(give<int, CUDA_VERSION>)},
      {"cuDeviceGetCount", entry(give<int, 1>)},
      {"cuDeviceGetAttribute", entry(get_attribute)},
      {"cuDevicePrimaryCtxRetain", entry(give<CUcontext, kAddress, CUdevice>)},
      {"cuCtxGetCurrent", entry(get_current)},
      {"cuCtxSetCurrent", entry(set_current)},
      {"cuMemAlloc", entry(give<CUdeviceptr, kAddress, size_t>)},
      {"cuMemPoolCreate", entry(give<CUmemoryPool, kAddress, const CUmemPoolProps*>)},
      {"cuMemAllocFromPoolAsync",
       entry(give<CUdeviceptr, kAddress, size_t, CUmemoryPool, CUstream>)},
      {"cuOccupancyMaxActiveBlocksPerMultiprocessor",
       entry(give<int, 16, CUfunction, int, size_t>)},
      {"cuOccupancyMaxActiveClusters", entry(give<int, 132, CUfunction, const CUlaunchConfig*>)},
// The others have nothing to report. A name that is already above keeps its entry.
#define POLYWELL_IDLE(name, version) {"cu" #name, idle_entry(PFN_cu##name##_v##version())},
      POLYWELL_DRIVER_FUNCTIONS(POLYWELL_IDLE)};
  *function = kFunctions.contains(symbol) ? kFunctions.at(symbol) : nullptr;
  return CUDA_SUCCESS;
}
