#pragma once

#include <string>

#include "ir/kernel/kernel.h"
#include "support/hash.h"

namespace polywell::codegen_cuda {

/// The kernel as CUDA C++ for the architecture `sm`, such as 90. It includes no header.
///
/// The entry point is `extern "C"` and has the kernel's name. Its parameters are the kernel's, in
/// order and at their natural alignment; an array and a random state are one parameter each. A
/// launch gives `shared_bytes` of dynamic shared memory, and the cluster size as an attribute.
std::string emit(const ir::Kernel& kernel, int sm);

}  // namespace polywell::codegen_cuda
