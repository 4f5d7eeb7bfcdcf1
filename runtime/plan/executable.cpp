#include "runtime/plan/executable.h"

#include "runtime/cpu/processor.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/launch_config.h"
#include "support/cuda_libraries.h"
#include "support/error.h"
#include "support/holds.h"
#include "support/log.h"

namespace polywell::runtime {
namespace {

CUmodule load_module(const Kernel& kernel, const Driver& api, bool runs_cubin) {
  const std::string& image = runs_cubin && !kernel.code.empty() ? kernel.code : kernel.ptx;
  if (api.simulator.attach_ptx != nullptr) {
    const PolywellSimKernelInfo info{kernel.info.name.c_str(), kernel.info.registers,
                                     static_cast<int>(kernel.static_shared_bytes),
                                     static_cast<int>(kernel.local_bytes)};
    api.simulator.attach_ptx(image.c_str(), kernel.ptx.c_str(), &info, 1);
  }
  CUmodule module = nullptr;
  const CUresult result = api.ModuleLoadData(&module, image.c_str());
  if (result == CUDA_ERROR_INVALID_IMAGE || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
    const bool is_of_cuda_13 = kernel.ptx.find(".version 9.") != std::string::npos;
    fail("cannot load the kernel {}: the driver is for CUDA {}.{}, and {}", kernel.info.name,
         api.version / 1000, api.version % 1000 / 10,
         is_of_cuda_13 && api.version < 13000
             ? remedy_for_old_driver()
             : "probably older than the NVRTC that compiled it; update the driver, or compile with "
               "an older NVRTC (POLYWELL_NVRTC)");
  }
  api.check(result, "load the kernel " + kernel.info.name);
  return module;
}

/// Opts into what the kernel needs, and returns how many of its blocks a launch may have.
int64_t prepare_function(CUfunction function, const Kernel& kernel, const Gpu& gpu) {
  constexpr int kSharedWithoutOptIn = 48 << 10;
  constexpr int kPortableCluster = 8;
  const Driver& api = gpu.driver;
  const LaunchInfo& info = kernel.info;
  if (info.shared_bytes > gpu.target.shared_per_block) return 0;
  if (info.cooperative && !gpu.target.cooperative) return 0;
  if (info.cluster > 1 && !gpu.target.clusters) return 0;

  LaunchConfig config(kernel, info.cluster, nullptr);
  if (info.shared_bytes > kSharedWithoutOptIn) {
    api.check(api.FuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                   static_cast<int>(config.sharedMemBytes)),
              "reserve shared memory");
  }
  if (info.cluster > kPortableCluster &&
      api.FuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1) !=
          CUDA_SUCCESS) {
    return 0;
  }
  int fitting = 0;
  if (info.cluster > 1) {
    config.numAttrs = 1;
    if (api.OccupancyMaxActiveClusters(&fitting, function, &config) != CUDA_SUCCESS ||
        fitting == 0) {
      return 0;
    }
    return info.cooperative ? int64_t{fitting} * info.cluster : INT64_MAX;
  }
  if (!info.cooperative) return INT64_MAX;
  api.check(api.OccupancyMaxActiveBlocksPerMultiprocessor(&fitting, function, info.threads,
                                                          config.sharedMemBytes),
            "compute a kernel's occupancy");
  return int64_t{fitting} * gpu.target.processors;
}

/// Asks the code itself, so that the answer also holds for an old plan and for an edited kernel.
bool waits_for_earlier(const Kernel& kernel) {
  return kernel.ptx.find("griddepcontrol.wait;") != std::string::npos;
}

std::unique_ptr<Residence> load_program(const Program& program, int sm, Context& context) {
  // A CUBIN serves its own major version. For a later one the driver compiles the PTX.
  const bool runs_cubin = sm / 10 == context.gpu.target.sm / 10;
  const Driver& api = context.driver;
  const OutsideCapture relaxed(api);
  auto residence = std::make_unique<Residence>(program, context);
  residence->errors = std::make_shared<const std::vector<std::string>>(program.errors);
  for (const Kernel& kernel : program.kernels) {
    kRuntimeLog.debug("loading {} on {}", kernel.info.name, context.gpu.device.name());
    CUmodule module = residence->modules.emplace_back(load_module(kernel, api, runs_cubin));
    CUfunction function = nullptr;
    api.check(api.ModuleGetFunction(&function, module, kernel.info.name.c_str()),
              "find the kernel " + kernel.info.name);
    residence->functions.push_back(
        {function, prepare_function(function, kernel, context.gpu), waits_for_earlier(kernel)});
  }
  return residence;
}

Residence* find_residence(Residence* list, const Program& program, const Context& context) {
  while (list != nullptr && (&list->program != &program || &list->context != &context)) {
    list = list->next.get();
  }
  return list;
}

}  // namespace

Residence::~Residence() {
  if (was_captured) return;
  for (CUmodule module : modules) context.retire(module);
}

Executable::~Executable() {
  const ForkHold hold;
  residences_.reset();
  cpu_kernels_.reset();
}

Residence& Executable::residence(const Program& program, Context& context) const {
  if (Residence* found =
          find_residence(newest_.load(std::memory_order_acquire), program, context)) {
    return *found;
  }
  const std::scoped_lock lock(mutex_);
  if (Residence* found = find_residence(residences_.get(), program, context)) return *found;
  std::unique_ptr<Residence> loaded = load_program(program, data_.target.sm, context);
  loaded->next = std::move(residences_);
  residences_ = std::move(loaded);
  newest_.store(residences_.get(), std::memory_order_release);
  return *residences_;
}

const std::string& Executable::objection_of_processor() const {
  std::call_once(asks_processor_,
                 [&] { objection_of_processor_ = objection_to_machine(data_.machine); });
  return objection_of_processor_;
}

const CpuKernels& Executable::cpu_kernels() const {
  std::call_once(loads_cpu_kernels_, [&] {
    const CompilerHold hold;
    cpu_kernels_ = std::make_unique<CpuKernels>(data_);
  });
  return *cpu_kernels_;
}

}  // namespace polywell::runtime
