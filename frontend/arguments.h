#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "frontend/builder.h"

namespace polywell::frontend {

struct IntegerLimits {
  int64_t least;
  int64_t most;
};

/// Of an integer dtype, or of bool.
IntegerLimits limits_of(DType dtype);

/// One argument of an op. Reading it as what it is not fails, with a message that names it.
class Argument {
 public:
  Argument(std::string_view name, const Value& value) : name_(name), value_(&value) {}

  std::string_view name() const { return name_; }
  const Value& value() const { return *value_; }
  bool is_given() const { return !value_->is_none(); }
  bool is_list() const { return value_->as<Value::List>() != nullptr; }
  /// Whether it is an integer or a size.
  bool is_extent() const;
  /// Whether `extent` gives it as it is.
  bool is_exact_extent() const;
  /// The number, if it is one that is known while tracing.
  std::optional<double> literal() const;

  /// A tensor, or a number or size as a scalar.
  Val operand() const;
  /// A tensor. A scalar becomes a 0-dim one, of the default dtype.
  Val tensor() const;
  Val float_tensor() const;
  Tensor handle() const;

  /// Fails for a number or a size that an integer dtype cannot hold. As in PyTorch, a u8 may be
  /// negative, and wraps.
  void require_within(DType dtype) const;
  /// These fail for a bound that every value of an integer dtype breaks.
  void require_lower_bound_of(DType dtype) const;
  void require_upper_bound_of(DType dtype) const;

  /// These fix a symbolic size at its example value.
  int64_t integer() const;
  double real() const;

  bool flag() const;
  const std::string& text() const;
  /// The text, which must be one of these.
  std::string_view choice(std::initializer_list<std::string_view> choices) const;
  DType dtype() const;
  DType dtype_or(DType fallback) const { return is_given() ? dtype() : fallback; }
  /// An integer beyond 2^60 gives that, which is as far off any axis and yet safe to add up.
  ir::Expr extent() const;
  int axis(int rank) const { return wrap_axis(integer(), rank); }

  // A lone value stands for a list of one, and None for an empty one.
  std::vector<Argument> items() const;
  ir::Shape extents() const;
  /// Distinct and in the order given. Those of a 0-dim tensor are left out.
  AxisList axes(int rank) const;

  [[noreturn]] void refuse(std::string_view expected) const;

 private:
  void require_between(std::optional<int64_t> least, std::optional<int64_t> most,
                       DType dtype) const;

  std::string_view name_;
  const Value* value_;
};

class Arguments {
 public:
  Arguments(const OpDescription& op, std::span<const Value> values) : op_(op), values_(values) {}

  const OpDescription& op() const { return op_; }
  Argument at(size_t position) const { return {op_.parameters[position].name, values_[position]}; }
  Argument operator[](std::string_view name) const;

 private:
  const OpDescription& op_;
  std::span<const Value> values_;
};

/// For messages: "a string", "a tensor f32[4, 3]".
std::string describe(const Value& value);

}  // namespace polywell::frontend
