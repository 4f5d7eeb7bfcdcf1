#pragma once

// Loads and stores of consecutive elements, which need only element alignment.

#include "codegen_llvm/builder.h"

namespace polywell::codegen_llvm {

/// `pointer` advanced by `offset` elements.
Value element_at(const Value& pointer, const Value& offset);

/// A pointer to these elements, among the code. `number` tells a kernel's tables apart.
Value constant_table(Builder& builder, std::span<const ir::Number> elements, int number);

Value load(const Value& address, ir::Type type);
void store(const Value& address, const Value& value);

/// Goes past the caches if the address is aligned to the value's size, or to a line. Other threads
/// are sure to see it only after a fence.
void store_uncached(const Value& address, const Value& value);

void prefetch(const Value& address, int elements);

/// With a scalar mask, and no branch.
Value load_if(const Value& address, ir::Type type, const Value& mask);
void store_if(const Value& address, const Value& value, const Value& mask);

/// The lanes in [begin, end).
struct Part {
  Value begin;
  Value end;
  /// Whether the processor has masked accesses for the element size.
  bool has_masks;
};

Value load_part(const Value& address, ir::Type type, const Part& part);
void store_part(const Value& address, const Value& value, const Part& part);

}  // namespace polywell::codegen_llvm
