#pragma once

#include <string>

#include "ir/kernel/kernel.h"
#include "ir/target.h"

namespace polywell::codegen_llvm {

/// The kernel, which has one thread per block, as a module of LLVM IR in text form. It defines
///
///     void NAME(const void* parameters, void* scratch, int64_t first_block, int64_t end_block)
///
/// where the parameters lie at their natural alignment, and `scratch` has `shared_bytes`.
std::string emit(const ir::Kernel& kernel, const ir::Target& target);

}  // namespace polywell::codegen_llvm
