#pragma once

// The functions behind LlvmModule. They use LLVM's C API, which changes little between versions.

#include "support/llvm_module.h"

namespace polywell::codegen_llvm {

/// Starts LLVM, and fills in what describes it and this machine.
LlvmModule start_llvm();
std::string compile(const std::string& text, CodeForm form);
LoadedCode load_object(const std::string& object, const std::string& name);

int available_threads();
void run_blocks(CpuEntry entry, const void* parameters, size_t scratch_bytes, int64_t blocks,
                int threads);

}  // namespace polywell::codegen_llvm
