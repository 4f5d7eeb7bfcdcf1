#pragma once

// The functions behind LlvmModule. They use LLVM's C API, which changes little between versions.

#include "support/llvm_module.h"

namespace polywell::codegen_llvm {

/// Starts LLVM, and fills in what describes it and this machine.
LlvmModule start_llvm();
std::string compile(const std::string& text, CodeForm form);
LoadedCode load_object(const std::string& object, const std::string& name,
                       const std::string& library);

}  // namespace polywell::codegen_llvm
