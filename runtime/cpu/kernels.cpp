#include "runtime/cpu/kernels.h"

#include <algorithm>

#include "support/comma_list.h"
#include "support/error.h"

namespace polywell::runtime {
namespace {

/// Fewer elements take less time than waking a thread.
constexpr int64_t kWorkPerThread = 16384;

/// Throws unless `actual` can run code for `needed`. Both are as in LlvmModule::machine.
void require_machine(const std::string& plan, std::string_view needed, std::string_view actual) {
  if (needed == actual) return;
  const auto architecture = [](std::string_view machine) {
    return machine.substr(0, machine.find('-'));
  };
  if (architecture(needed) != architecture(actual)) {
    fail("{}: the plan was compiled for {}, but this machine is {}", plan, architecture(needed),
         architecture(actual));
  }
  const auto features = [](std::string_view machine) {
    return split_list(machine.substr(machine.rfind(' ') + 1));
  };
  const auto present = features(actual);
  for (const auto& feature : features(needed)) {
    if (feature.starts_with('+') && std::ranges::find(present, feature) == present.end()) {
      fail("{}: the plan was compiled for a processor with {}, which this one lacks", plan,
           feature.substr(1));
    }
  }
}

}  // namespace

CpuKernels::CpuKernels(const PlanData& plan) : llvm_(llvm_module()) {
  require_machine(plan.name, plan.machine, llvm_.machine);
  for (const Program& program : plan.programs) {
    for (const Kernel& kernel : program.kernels) {
      loaded_.emplace(&kernel, llvm_.load(kernel.code, kernel.info.name));
    }
  }
}

void CpuKernels::run(const Kernel& kernel, const void* parameters, int64_t blocks,
                     int64_t work) const {
  const int64_t useful = std::min(blocks, work / kWorkPerThread);
  const int threads = useful < 2 ? 1 : static_cast<int>(std::min<int64_t>(useful, llvm_.threads()));
  llvm_.run(loaded_.at(&kernel).entry, parameters, kernel.info.shared_bytes, blocks, threads);
}

}  // namespace polywell::runtime
