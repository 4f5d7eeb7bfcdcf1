// cuGetProcAddress, the driver's lock, and errors.
#include "simulator/driver/entry_point.h"

#include <mutex>
#include <new>

#include "simulator/driver/driver.h"
#include "simulator/driver/version.h"

namespace polywell::simulator {
namespace {

// Not a string: calls from static destructors come after this thread's own destructors.
thread_local char last_fault[2048];
thread_local bool is_in_host_function = false;

struct ErrorText {
  CUresult code;
  const char* name;
  const char* description;
};

#define POLYWELL_ERROR(code, description) \
  ErrorText { code, #code, description }
constexpr ErrorText kErrors[] = {
    POLYWELL_ERROR(CUDA_SUCCESS, "no error"),
    POLYWELL_ERROR(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    POLYWELL_ERROR(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    POLYWELL_ERROR(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called"),
    POLYWELL_ERROR(CUDA_ERROR_INVALID_DEVICE, "no such device"),
    POLYWELL_ERROR(CUDA_ERROR_INVALID_IMAGE, "the image is not a module"),
    POLYWELL_ERROR(CUDA_ERROR_INVALID_CONTEXT, "no valid context"),
    POLYWELL_ERROR(CUDA_ERROR_NO_BINARY_FOR_GPU, "the module was built for another GPU"),
    POLYWELL_ERROR(CUDA_ERROR_INVALID_PTX, "the PTX cannot be decoded"),
    POLYWELL_ERROR(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "the PTX is newer than the driver"),
    POLYWELL_ERROR(CUDA_ERROR_INVALID_HANDLE, "invalid handle"),
    POLYWELL_ERROR(CUDA_ERROR_ILLEGAL_STATE, "not possible in this state"),
    POLYWELL_ERROR(CUDA_ERROR_NOT_FOUND, "no such name"),
    POLYWELL_ERROR(CUDA_ERROR_NOT_READY, "the work has not finished"),
    POLYWELL_ERROR(CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel used an illegal address"),
    POLYWELL_ERROR(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "the launch needs too many resources"),
    POLYWELL_ERROR(CUDA_ERROR_LAUNCH_TIMEOUT, "a kernel would never finish"),
    POLYWELL_ERROR(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context was destroyed"),
    POLYWELL_ERROR(CUDA_ERROR_ASSERT, "an assertion failed in a kernel"),
    POLYWELL_ERROR(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "the memory is already registered"),
    POLYWELL_ERROR(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "the memory is not registered"),
    POLYWELL_ERROR(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a kernel misused an instruction"),
    POLYWELL_ERROR(CUDA_ERROR_MISALIGNED_ADDRESS, "a kernel used a misaligned address"),
    POLYWELL_ERROR(CUDA_ERROR_INVALID_ADDRESS_SPACE, "a kernel used the wrong address space"),
    POLYWELL_ERROR(CUDA_ERROR_LAUNCH_FAILED, "a kernel failed"),
    POLYWELL_ERROR(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, "the cooperative grid is too large"),
    POLYWELL_ERROR(CUDA_ERROR_NOT_PERMITTED, "not permitted"),
    POLYWELL_ERROR(CUDA_ERROR_NOT_SUPPORTED, "not supported"),
    POLYWELL_ERROR(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not permitted during capture"),
    POLYWELL_ERROR(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error spoiled the capture"),
    POLYWELL_ERROR(CUDA_ERROR_STREAM_CAPTURE_MERGE, "it would merge two captures"),
    POLYWELL_ERROR(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "the capture began in another stream"),
    POLYWELL_ERROR(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "captured work was not joined"),
    POLYWELL_ERROR(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "a dependency would leave the capture"),
    POLYWELL_ERROR(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream would join a capture"),
    POLYWELL_ERROR(CUDA_ERROR_CAPTURED_EVENT, "the event was recorded in a capture"),
    POLYWELL_ERROR(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began in another thread"),
    POLYWELL_ERROR(CUDA_ERROR_INVALID_CLUSTER_SIZE, "invalid cluster size"),
    POLYWELL_ERROR(CUDA_ERROR_UNKNOWN, "unknown error"),
};
#undef POLYWELL_ERROR

// Without the lock, and leaving the last fault's text alone for the message being built.
template <const char* ErrorText::* kField>
CUresult get_error_text(CUresult code, const char** text) {
  if (text == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *text = nullptr;
  for (const ErrorText& error : kErrors) {
    if (error.code == code) *text = error.*kField;
  }
  return *text != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

void initialize(unsigned flags) {
  if (flags != 0) fail(CUDA_ERROR_INVALID_VALUE, "the flags of cuInit must be 0");
#ifdef POLYWELL_SIM_AVX2
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) {
    fail(CUDA_ERROR_NOT_SUPPORTED,
         "this CPU lacks AVX2 or FMA; build with -DPOLYWELL_SIM_AVX2=OFF");
  }
#endif
  check_version_setting();
  driver().is_initialized = true;
}

void get_version(int* version) { required(version) = driver_version(); }

std::span<const EntryPoint> own_entry_points() {
  static const EntryPoint entries[] = {
      POLYWELL_ENTRY_POINT(cuInit, 2000, initialize, Needs::Nothing),
      POLYWELL_ENTRY_POINT(cuDriverGetVersion, 2020, get_version, Needs::Nothing),
      {"cuGetErrorName", 6000, reinterpret_cast<void*>(get_error_text<&ErrorText::name>)},
      {"cuGetErrorString", 6000, reinterpret_cast<void*>(get_error_text<&ErrorText::description>)},
      {"cuGetProcAddress", 12000, reinterpret_cast<void*>(cuGetProcAddress_v2)},
  };
  return entries;
}

// As on the real driver, a name that is unknown at this version is a success with a null result.
void get_address(const char* name, void** address, int version, cuuint64_t flags,
                 CUdriverProcAddressQueryResult* status) {
  required(address) = nullptr;
  if (version > driver_version()) {
    fail(CUDA_ERROR_INVALID_VALUE, "version {} is above the driver's {}", version,
         driver_version());
  }
  if ((flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator's default stream is always the legacy one");
  }
  auto result = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  for (const auto family : {own_entry_points(), context_entry_points(), memory_entry_points(),
                            copy_entry_points(), stream_entry_points(), graph_entry_points(),
                            module_entry_points(), launch_entry_points()}) {
    for (const EntryPoint& entry : family) {  // A name's versions are listed oldest first.
      if (entry.name != &required(name)) continue;
      if (entry.version <= version) *address = entry.address;
      result = *address != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS
                                   : CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    }
  }
  if (status != nullptr) *status = result;
}

}  // namespace

// Never destroyed: other libraries free their memory from their own static destructors.
Driver& driver() {
  static auto* const instance = new Driver;
  return *instance;
}

HostFunctionScope::HostFunctionScope() { is_in_host_function = true; }
HostFunctionScope::~HostFunctionScope() { is_in_host_function = false; }

CUresult call_locked(Needs needs, void (*body)(const void*), const void* closure) {
  static std::recursive_mutex mutex;  // Host functions run with it held.
  const std::lock_guard lock(mutex);
  Fault fault;
  try {
    if (needs == Needs::Initialization) {
      if (!driver().is_initialized) fail(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
      if (is_in_host_function) {
        fail(CUDA_ERROR_NOT_PERMITTED, "a host function called the Driver API");
      }
    }
    body(closure);
    return CUDA_SUCCESS;
  } catch (const Fault& thrown) {
    fault = thrown;
  } catch (const std::bad_alloc&) {
    fault = {CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory"};
  } catch (const std::exception& error) {
    fault = {CUDA_ERROR_UNKNOWN, error.what()};
  }
  last_fault[fault.message.copy(last_fault, sizeof(last_fault) - 1)] = '\0';
  return fault.code;
}

}  // namespace polywell::simulator

namespace sim = polywell::simulator;

extern "C" POLYWELL_SIM_API CUresult
cuGetProcAddress_v2(const char* symbol, void** pfn, int cudaVersion, cuuint64_t flags,
                    CUdriverProcAddressQueryResult* symbolStatus) {
  return sim::locked<sim::get_address, sim::Needs::Nothing>(symbol, pfn, cudaVersion, flags,
                                                            symbolStatus);
}

const char* polywell_sim_last_fault() { return sim::last_fault; }
