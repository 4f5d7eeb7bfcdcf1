#pragma once

#include "ir/graph/ops.h"
#include "reference/elements.h"

namespace polywell::reference {

/// Applies an op to so many elements of up to three operands, and leaves the results in the first.
/// `from` is the dtype of the last operand.
void apply(ir::ScalarOp op, DType from, DType to, std::span<Element> a, const Element* b,
           const Element* c);

/// Philox4x32-10.
std::array<uint32_t, 4> philox(std::array<uint32_t, 4> counter, uint64_t key);

}  // namespace polywell::reference
