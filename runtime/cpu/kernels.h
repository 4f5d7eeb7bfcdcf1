#pragma once

#include <unordered_map>

#include "runtime/plan/program.h"
#include "support/llvm_module.h"

namespace polywell::runtime {

/// The kernels of a plan for the CPU, linked into this process.
class CpuKernels {
 public:
  explicit CpuKernels(const PlanData& plan);

  /// Returns when the kernel has finished. `work` counts elements, and decides on the threads.
  void run(const Kernel& kernel, const void* parameters, int64_t blocks, int64_t work) const;

 private:
  const CpuThreads& threads_;
  std::unordered_map<const Kernel*, LoadedCode> loaded_;
};

}  // namespace polywell::runtime
