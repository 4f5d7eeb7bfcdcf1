#include "runtime/cuda/driver.h"

#include <string>

#include "support/error.h"
#include "support/holds.h"
#include "support/library.h"

namespace polywell::runtime {
namespace {

template <class... Parameters>
void resolve(const Driver& table, CUresult (*&function)(Parameters...), const char* name,
             int version) {
  function = reinterpret_cast<CUresult (*)(Parameters...)>(table.find(name, version));
  if (function == nullptr) function = [](Parameters...) { return CUDA_ERROR_NOT_SUPPORTED; };
}

Driver load_driver(const Library& library) {
  Driver table;
  table.get_proc_address =
      library.find<std::remove_pointer_t<PFN_cuGetProcAddress_v12000>>("cuGetProcAddress_v2");
  if (table.get_proc_address == nullptr) {
    fail("the NVIDIA driver is too old: Polywell needs version 525 or later, for CUDA 12");
  }
#define POLYWELL_RESOLVE(name, version) resolve(table, table.name, "cu" #name, version);
  POLYWELL_DRIVER_FUNCTIONS(POLYWELL_RESOLVE)
#undef POLYWELL_RESOLVE
#define POLYWELL_RESOLVE(name) \
  table.simulator.name = library.find<decltype(polywell_sim_##name)>("polywell_sim_" #name);
  POLYWELL_SIMULATOR_FUNCTIONS(POLYWELL_RESOLVE)
#undef POLYWELL_RESOLVE

  // The toolkit's stub library resolves nothing.
  if (table.find("cuInit", 2000) == nullptr) {
    fail("no NVIDIA driver was found: libcuda.so.1 is the CUDA toolkit's stub");
  }
  table.check(table.Init(0), "start the NVIDIA driver");
  table.check(table.DriverGetVersion(&table.version), "read the driver's version");
  return table;
}

Driver load_cuda() {
  const std::string name = "libcuda.so.1";
  const Library library({&name, 1});
  if (!library) {
    fail("no NVIDIA driver was found ({}); without a GPU, use the device sim or cpu",
         library.failure());
  }
  return load_driver(library);
}

Driver load_simulator() {
  const Library library = Library::bundled("libpolywell_sim.so");
  if (!library) fail("the simulator was not found beside libpolywell: {}", library.failure());
  return load_driver(library);
}

}  // namespace

void* Driver::find(const char* name, int signature_version) const {
  void* function = nullptr;
  const CUresult result = get_proc_address(name, &function, signature_version,
                                           CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
  return result == CUDA_SUCCESS ? function : nullptr;
}

void Driver::raise(CUresult result, std::string_view action) const {
  std::string reason = simulator.last_fault != nullptr ? simulator.last_fault() : "";
  const char* name = nullptr;
  const char* meaning = nullptr;
  GetErrorName(result, &name);
  GetErrorString(result, &meaning);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) reason = "out of device memory";
  if (result == CUDA_ERROR_NOT_INITIALIZED && is_forked_child()) {
    reason = "CUDA does not work in a fork of a process that has used it; spawn the process";
  }
  if (reason.empty()) reason = meaning != nullptr ? meaning : "unknown error";
  fail("cannot {}: {} ({})", action, reason,
       name != nullptr ? name : std::to_string(static_cast<int>(result)));
}

const Driver& driver(Device::Kind kind) {
  ensure(kind != Device::Kind::Cpu, "a CPU has no driver");
  if (kind == Device::Kind::Cuda) {
    static const Driver cuda = load_cuda();
    return cuda;
  }
  static const Driver simulator = load_simulator();
  return simulator;
}

}  // namespace polywell::runtime
