#pragma once

// All that needs LLVM lies in a library of its own, built from codegen_llvm/module and loaded on
// first use. Only compiling for a CPU needs it.

#include <cstdint>
#include <memory>
#include <string>

#include "support/cpu_threads.h"

namespace polywell {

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
  /// For architectures whose objects the runtime cannot link itself. `library` has their callees.
  LoadedCode (*load)(const std::string& object, const std::string& name,
                     const std::string& library);
};

/// Throws an Error that says what to do if the library is missing.
const LlvmModule& llvm_module();

}  // namespace polywell
