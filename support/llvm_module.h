#pragma once

// All that needs LLVM or OpenMP lies in a library of its own, built from codegen_llvm/module and
// loaded on first use. Programs that run on a GPU neither need it nor pay for it.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace polywell {

/// Runs the blocks in [first, end) of a kernel.
using CpuEntry = void (*)(const void* parameters, void* scratch, int64_t first, int64_t end);

struct LoadedCode {
  CpuEntry entry = nullptr;
  std::shared_ptr<void> owner;
};

enum class CodeForm : uint8_t { Object, Assembly };

/// Its functions may be called from several threads at once.
struct LlvmModule {
  std::string version;  ///< LLVM's.
  /// This machine's triple, processor and features: "x86_64-pc-linux-gnu znver3 +avx2,-avx512f".
  std::string machine;
  int vector_bytes = 0;

  /// Optimizes LLVM IR and compiles it for this machine.
  std::string (*compile)(const std::string& text, CodeForm form);
  LoadedCode (*load)(const std::string& object, const std::string& name);

  /// How many threads the caller may use: OMP_NUM_THREADS, or else its cores.
  int threads() const;
  int (*openmp_threads)();
  /// Shares the blocks among the threads, each with scratch memory of its own, and waits.
  void (*run)(CpuEntry entry, const void* parameters, size_t scratch_bytes, int64_t blocks,
              int threads);
};

/// Throws an Error that says what to do if the library is missing.
const LlvmModule& llvm_module();

}  // namespace polywell
