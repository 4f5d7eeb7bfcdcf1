#pragma once

#include "codegen_llvm/builder.h"

namespace polywell::codegen_llvm {

/// An op that no instruction computes, on f32 or f64. The common ones on f32 are vector code, with
/// the error bounds of docs/cpu.md; the rest call the C library for each lane.
Value math_function(ir::ScalarOp op, ir::Precision precision, const std::vector<Value>& operands);

}  // namespace polywell::codegen_llvm
