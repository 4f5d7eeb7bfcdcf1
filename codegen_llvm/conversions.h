#pragma once

#include "codegen_llvm/builder.h"

namespace polywell::codegen_llvm {

/// ScalarOp::Cast.
Value cast(const Value& x, DType to);

}  // namespace polywell::codegen_llvm
