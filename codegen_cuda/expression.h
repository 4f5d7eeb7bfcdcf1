#pragma once

// C++ expressions as text, with no more parentheses than a reader wants.

#include <string>
#include <string_view>
#include <vector>

#include "ir/kernel/kernel.h"

namespace polywell::codegen_cuda {

/// From the tightest. Shifts and bitwise operators are `Loose`, and always get parentheses.
enum class Binding : uint8_t { Primary, Unary, Product, Sum, Comparison, And, Loose };

struct Expression {
  std::string text;
  Binding binding = Binding::Primary;

  /// The text, in parentheses if it binds more loosely than `loosest`.
  std::string within(Binding loosest) const { return binding <= loosest ? text : "(" + text + ")"; }
};

Expression call(std::string_view function, const std::vector<Expression>& arguments);
Expression infix(const Expression& left, std::string_view op, const Expression& right);
Expression literal(const ir::Number& number);

/// One element of the result of a Map, from one element of each operand. `from` is the dtype of
/// the last operand.
Expression formula(const ir::Instruction& map, DType from, const std::vector<Expression>& operands);

Expression formula(ir::IndexOp op, const std::vector<Expression>& operands);

}  // namespace polywell::codegen_cuda
