#pragma once

#include "codegen_llvm/builder.h"

namespace polywell::codegen_llvm {

/// The op of a Map or a Fold, on operands that have the same lanes.
Value formula(const ir::Instruction& instruction, const std::vector<Value>& operands);

Value formula(ir::IndexOp op, const std::vector<Value>& operands);

/// Opcode::Philox for each lane of `position`: four vectors, one for each word.
std::vector<Value> philox(const Value& seed, const Value& offset, const Value& position,
                          int64_t sequence);

}  // namespace polywell::codegen_llvm
