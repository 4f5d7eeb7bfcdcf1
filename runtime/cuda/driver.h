#pragma once

#include <cudaTypedefs.h>

#include <string_view>

#include "polywell/device.h"
#include "polywell/simulator.h"

namespace polywell::runtime {

// X(name, version). A name alone is ambiguous, so each function is declared and looked up at the
// same version of its signature.
// clang-format off
#define POLYWELL_DRIVER_FUNCTIONS(X)                                                          \
  X(Init, 2000) X(DriverGetVersion, 2020) X(GetErrorName, 6000) X(GetErrorString, 6000)       \
  X(DeviceGet, 2000) X(DeviceGetCount, 2000) X(DeviceGetName, 2000)                           \
  X(DeviceGetAttribute, 2000) X(DeviceTotalMem, 3020) X(DevicePrimaryCtxRetain, 7000)         \
  X(CtxGetCurrent, 4000) X(CtxSetCurrent, 4000) X(CtxPushCurrent, 4000)                       \
  X(CtxPopCurrent, 4000) X(CtxGetDevice, 2000) X(CtxGetId, 12000) X(CtxSynchronize, 2000)     \
  X(ModuleLoadData, 2000) X(ModuleUnload, 2000) X(ModuleGetFunction, 2000)                    \
  X(FuncSetAttribute, 9000) X(OccupancyMaxActiveBlocksPerMultiprocessor, 6050)                \
  X(OccupancyMaxActiveClusters, 11070) X(LaunchKernelEx, 11060) X(LaunchHostFunc, 10000)      \
  X(MemAlloc, 3020) X(MemFree, 3020) X(MemPoolCreate, 11020) X(MemPoolSetAttribute, 11020)    \
  X(MemAllocFromPoolAsync, 11020) X(MemFreeAsync, 11020) X(MemHostAlloc, 2020)                \
  X(MemcpyHtoD, 3020) X(MemcpyDtoH, 3020) X(MemcpyHtoDAsync, 3020) X(MemcpyDtoDAsync, 3020)   \
  X(MemsetD8Async, 3020)                                                                      \
  X(StreamCreate, 2000) X(StreamDestroy, 4000) X(StreamSynchronize, 2000)                     \
  X(StreamGetId, 12000) X(StreamIsCapturing, 10000) X(ThreadExchangeStreamCaptureMode, 10010) \
  X(StreamBeginCapture, 10010) X(StreamEndCapture, 10000) X(GraphInstantiateWithFlags, 11040) \
  X(GraphLaunch, 10000) X(GraphDestroy, 10000) X(GraphExecDestroy, 10000)                     \
  X(EventCreate, 2000) X(EventRecord, 2000)                                                   \
  X(EventElapsedTime, 2000) X(EventDestroy, 4000)

#define POLYWELL_SIMULATOR_FUNCTIONS(X)                                                       \
  X(add_device) X(attach_ptx) X(set_checks) X(set_seed) X(last_fault) X(reset_counters)       \
  X(name_buffer) X(launch_count) X(launch_counters) X(buffer_counters) X(mark_written)    \
  X(map_host) X(unmap_host)
// clang-format on

/// The CUDA Driver API, from libcuda.so.1 or from the simulator. A function that the library lacks
/// returns CUDA_ERROR_NOT_SUPPORTED.
struct Driver {
#define POLYWELL_MEMBER(name, version) PFN_cu##name##_v##version name = nullptr;
  POLYWELL_DRIVER_FUNCTIONS(POLYWELL_MEMBER)
#undef POLYWELL_MEMBER

  /// Null on the real driver.
  struct {
// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared.
#define POLYWELL_MEMBER(name) decltype(&polywell_sim_##name) name = nullptr;
    POLYWELL_SIMULATOR_FUNCTIONS(POLYWELL_MEMBER)
#undef POLYWELL_MEMBER
  } simulator;

  PFN_cuGetProcAddress_v12000 get_proc_address = nullptr;
  int version = 0;  ///< 13000 for CUDA 13.0.

  /// Any function of the API, or null.
  void* find(const char* name, int signature_version) const;

  /// Throws an Error that reads "cannot `action`: " and the driver's reason.
  void check(CUresult result, std::string_view action) const {
    if (result != CUDA_SUCCESS) [[unlikely]]
      raise(result, action);
  }
  [[noreturn]] void raise(CUresult result, std::string_view action) const;
};

/// Loaded and initialized on first use. Throws an Error that says what is missing.
const Driver& driver(Device::Kind kind);

inline CUdeviceptr device_address(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

inline CUstream handle_of(const Stream& stream) { return static_cast<CUstream>(stream.handle()); }

}  // namespace polywell::runtime
