#include "runtime/cpu/kernels.h"

#include <algorithm>

#include "runtime/cpu/linker.h"

namespace polywell::runtime {
namespace {

/// Fewer elements take less time than waking a thread.
constexpr int64_t kWorkPerThread = 16384;

}  // namespace

CpuKernels::CpuKernels(const PlanData& plan) : threads_(cpu_threads()) {
  for (const Program& program : plan.programs) {
    for (const Kernel& kernel : program.kernels) {
      loaded_.emplace(&kernel, link_kernel(kernel.code, kernel.info.name));
    }
  }
}

void CpuKernels::run(const Kernel& kernel, const void* parameters, int64_t blocks,
                     int64_t work) const {
  const int64_t useful = std::min(blocks, work / kWorkPerThread);
  const int threads =
      useful < 2 ? 1 : static_cast<int>(std::min<int64_t>(useful, threads_.count()));
  threads_.run(loaded_.at(&kernel).entry, parameters, kernel.info.shared_bytes, blocks, threads);
}

}  // namespace polywell::runtime
