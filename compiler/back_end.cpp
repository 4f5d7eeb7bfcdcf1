#include "compiler/back_end.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "codegen_cuda/emit.h"
#include "codegen_cuda/nvrtc.h"
#include "codegen_llvm/emit.h"
#include "compiler/cache/single_flight.h"
#include "compiler/nvrtc_version.h"
#include "support/cuda_libraries.h"
#include "support/error.h"
#include "support/files.h"
#include "support/holds.h"
#include "support/llvm_module.h"
#include "support/log.h"
#include "support/stopwatch.h"

namespace polywell::compiler {
namespace {

ir::Target describe_gpu(const Target& target, int nvrtc) {
  ir::Target machine = ir::cuda_target(target.sm);
  const auto take = [](int& limit, int given) {
    if (given < 0) fail("a target's limits cannot be negative");
    if (given > 0) limit = given;
  };
  take(machine.processors, target.processors);
  take(machine.threads_per_sm, target.threads_per_sm);
  take(machine.shared_per_sm, target.shared_per_sm);
  take(machine.shared_per_block, target.shared_per_block);
  if (nvrtc >= 12010) take(machine.parameter_bytes, target.parameter_bytes);
  machine.cooperative = target.cooperative;
  if (!target.clusters) machine.max_cluster = 1;
  return machine;
}

/// The hand-edited KERNEL.EXTENSION, if there is one.
std::optional<std::string> find_override(const Settings& settings, const std::string& kernel,
                                         std::string_view extension) {
  const std::string path = fmt::format("{}/{}.{}", settings.override_dir, kernel, extension);
  if (!file_exists(path)) return std::nullopt;
  kCompileLog.warn("using {} in place of the generated kernel", path);
  return read_file(path);
}

/// Calls `work` for 0 to count - 1, on as many threads as help. A fork or an exit waits only for
/// the calls that have begun.
void in_parallel(size_t count, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    for (size_t i = next++; i < count; i = next++) {
      const CompilerHold hold;
      work(i);
    }
  };
  const size_t threads = is_exiting() ? 1 : std::thread::hardware_concurrency();
  without_holds([&] {
    std::vector<std::future<void>> helpers;
    for (size_t i = 1; i < std::min(count, threads); ++i) {
      helpers.push_back(std::async(std::launch::async, drain));
    }
    drain();
    for (std::future<void>& helper : helpers) helper.get();
  });
}

void install(runtime::Kernel& kernel, codegen_cuda::Binary binary) {
  const codegen_cuda::Resources& resources = binary.resources;
  kernel.ptx = std::move(binary.ptx);
  kernel.code = std::move(binary.cubin);
  kernel.info.registers = resources.registers;
  kernel.info.spill_bytes = resources.spill_bytes;
  kernel.info.shared_bytes +=
      resources.static_shared_bytes - static_cast<int>(kernel.static_shared_bytes);
  kernel.static_shared_bytes = resources.static_shared_bytes;
  kernel.local_bytes = resources.local_bytes;
}

std::string& source_of(runtime::Kernel& kernel) { return kernel.listings.back().text; }

}  // namespace

BackEnd::BackEnd(const Target& target, bool line_info, Settings settings, const DiskCache& cache)
    : line_info_(line_info), settings_(std::move(settings)) {
  if (target.sm == 0) {
    const LlvmModule& llvm = llvm_module();
    machine_ = ir::cpu_target(cpu_threads().count(), llvm.vector_bytes);
    identity_ = fmt::format("{}; LLVM {}; {}", ir::to_string(machine_), llvm.version, llvm.machine);
    return;
  }
  const int nvrtc = nvrtc_version(cache);
  machine_ = describe_gpu(target, nvrtc);
  identity_ = fmt::format("{}; NVRTC {} for CUDA {}; {}", ir::to_string(machine_), nvrtc,
                          cuda_of_driver(), line_info ? "lines in " + settings_.dump_dir : "");
}

runtime::Kernel BackEnd::emit(const ir::Kernel& kernel) const {
  return {
      .info = {.name = kernel.name,
               .scheduler = kernel.scheduler,
               .summary = kernel.summary,
               .threads = kernel.threads,
               .cluster = kernel.cluster,
               .cooperative = kernel.cooperative,
               .shared_bytes = kernel.shared_bytes},
      .listings = {{"kernel_ir", ir::to_string(kernel)},
                   is_cpu() ? runtime::Listing{"llvm", codegen_llvm::emit(kernel, machine_)}
                            : runtime::Listing{"cuda", codegen_cuda::emit(kernel, machine_.sm)}}};
}

runtime::Kernel BackEnd::build(runtime::Kernel kernel) const {
  if (is_cpu()) {
    kernel.code = llvm_module().compile(source_of(kernel), CodeForm::Object);
    return kernel;
  }
  const codegen_cuda::NvrtcInfo& nvrtc = codegen_cuda::nvrtc_info();
  if (machine_.sm < nvrtc.architectures.front()) {
    fail("NVRTC {}.{} cannot compile for sm_{}", nvrtc.major, nvrtc.minor, machine_.sm);
  }
  // Calls with different sizes often want the same kernel.
  static auto& compilations = *new SingleFlight<codegen_cuda::Binary>;
  const std::string& name = kernel.info.name;
  const auto run_nvrtc = [&] {
    return codegen_cuda::compile(source_of(kernel), name,
                                 {machine_.sm, line_info_, settings_.dump_dir});
  };
  try {
    install(kernel,
            compilations.share(Hasher().add(identity_).add(source_of(kernel)).finish(), run_nvrtc));
  } catch (const Error& error) {
    internal_error(fmt::format("the generated kernel {} does not compile\n{}", name, error.what()));
  }
  return kernel;
}

void BackEnd::apply_overrides(std::vector<runtime::Kernel>& kernels) const {
  if (is_cpu() || settings_.override_dir.empty()) return;
  if (!file_exists(settings_.override_dir)) {
    kCompileLog.warn("POLYWELL_OVERRIDE_DIR: there is no folder {}", settings_.override_dir);
  }
  for (runtime::Kernel& kernel : kernels) {
    const std::string& name = kernel.info.name;
    if (auto ptx = find_override(settings_, name, "ptx")) {
      install(kernel, {.ptx = std::move(*ptx)});
    } else if (auto source = find_override(settings_, name, "cu")) {
      install(kernel, codegen_cuda::compile(*source, name,
                                            {machine_.sm, line_info_, settings_.override_dir}));
      source_of(kernel) = std::move(*source);
    }
  }
}

std::vector<runtime::Kernel> BackEnd::compile(std::span<const ir::Kernel> kernels) {
  std::vector<runtime::Kernel> results;
  std::vector<Fingerprint> keys;
  for (const ir::Kernel& kernel : kernels) {
    runtime::Kernel& emitted = results.emplace_back(emit(kernel));
    keys.push_back(Hasher().add(emitted.listings.front().text).add(source_of(emitted)).finish());
  }
  const Stopwatch stopwatch;
  in_parallel(results.size(), [&](size_t i) {
    const auto known = built_.find(keys[i]);
    results[i] = known != built_.end() ? known->second : build(std::move(results[i]));
  });
  milliseconds_ += stopwatch.milliseconds();
  for (size_t i = 0; i < results.size(); ++i) built_.try_emplace(keys[i], results[i]);
  return results;
}

}  // namespace polywell::compiler
