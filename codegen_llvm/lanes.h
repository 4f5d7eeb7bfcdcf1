#pragma once

// Moving values between the lanes of vectors.

#include "codegen_llvm/builder.h"

namespace polywell::codegen_llvm {

/// A scalar in every lane; a vector as it is.
Value broadcast(const Value& value, int lanes);

Value slice(const Value& vector, int first, int lanes);

/// The lane `position` of `source`.
struct Lane {
  Value source;
  int position = 0;
};

/// A vector of these lanes, in few shuffles. Columns of the same rows share theirs.
Value assemble(std::span<const Lane> lanes);

/// Whether any lane is true, as a scalar.
Value any(const Value& conditions);

/// Applies a function of scalars to each lane, in a loop.
Value lane_by_lane(const std::vector<Value>& operands, DType result,
                   const std::function<Value(const std::vector<Value>&)>& function);

/// `usual`, but `general()` in the lanes that are `exceptional`. It runs only if there are any.
Value except_where(const Value& exceptional, const Value& usual,
                   const std::function<Value()>& general);

}  // namespace polywell::codegen_llvm
