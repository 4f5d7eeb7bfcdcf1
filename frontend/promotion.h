#pragma once

// PyTorch's type promotion, and the frame that every pointwise op shares: promote the operands,
// widen them, apply a formula, round once.

#include <span>
#include <vector>

#include "frontend/op_table.h"

namespace polywell::frontend {

/// The smallest dtype that serves for both.
DType promote(DType a, DType b);

/// As torch.result_type: a 0-dim tensor, and even more a scalar, counts only where it is of a
/// higher kind (bool, integer, float) than the others. Absent operands are skipped.
DType result_dtype(std::span<const Val> operands);

/// The largest finite value of a float dtype, and the bits of precision that it has.
double largest_finite(DType dtype);
int significant_bits(DType dtype);

/// As `convert`, but a scalar beyond an integer dtype gives that end of it, and does not wrap.
Val nearest(Val x, DType dtype);

/// What a pointwise op accepts and gives.
enum class Rule : uint8_t {
  Any,      ///< Every dtype. Bools are computed as 0 and 1.
  Number,   ///< All but bool.
  ToFloat,  ///< Integers and bools become f32.
  Float,
  Bits,  ///< Integers and bool.
  Integer,
  Select,  ///< As Any, but scalars are first brought to the tensors' dtype by `nearest`.
  Test,    ///< As Any, but scalars are first converted to the tensors' dtype, and it gives bool.
  Logic,   ///< Every operand becomes bool.
};

/// The operands of one pointwise call, in the dtype of its arithmetic.
class Promoted {
 public:
  Promoted(Rule rule, std::vector<Val> operands);

  DType dtype() const { return dtype_; }
  Val operator[](size_t position) const { return operands_[position]; }
  /// A further operand, such as `alpha`, which has no say in the dtype. Absent if it is None.
  Val coefficient(const Argument& argument) const;
  Val finish(Val result) const;

 private:
  Rule rule_;
  std::vector<Val> operands_;
  bool is_scalar_;
  DType dtype_;
  DType compute_;
};

/// Rows for pointwise ops. Parameters without a default are promoted; the others are coefficients.
OpRow pointwise(std::string_view signature, Rule rule, ir::ScalarOp op);
OpRow pointwise(std::string_view signature, Rule rule, Val (*formula)(Val));
OpRow pointwise(std::string_view signature, Rule rule, Val (*formula)(Val, Val));
OpRow pointwise(std::string_view signature, Rule rule, Val (*formula)(Val, Val, Val));
OpRow pointwise(std::string_view signature, Rule rule, Val (*formula)(Val, Val, Val, Val));

}  // namespace polywell::frontend
