#pragma once

#include <string>

#include "support/llvm_module.h"

namespace polywell::runtime {

/// Makes a kernel's object code callable. On x86-64 that takes no LLVM.
LoadedCode link_kernel(const std::string& object, const std::string& name);

}  // namespace polywell::runtime
