#include "frontend/promotion.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/error.h"

namespace polywell::frontend {
namespace {

int kind_of(DType dtype) { return is_floating(dtype) ? 2 : static_cast<int>(is_integer(dtype)); }
bool is_fp8(DType dtype) { return dtype == f8e4m3 || dtype == f8e5m2; }

bool accepts(Rule rule, DType dtype) {
  switch (rule) {
    case Rule::Number: return dtype != boolean;
    case Rule::Float: return is_floating(dtype);
    case Rule::Bits: return !is_floating(dtype);
    case Rule::Integer: return is_integer(dtype);
    case Rule::Any:
    case Rule::ToFloat:
    case Rule::Select:
    case Rule::Test:
    case Rule::Logic: break;
  }
  return true;
}

using Formula = std::function<Val(const std::vector<Val>&)>;

OpRow row_of(std::string_view signature, Rule rule, Formula formula) {
  return {signature, [rule, formula = std::move(formula)](const Arguments& arguments) -> Outcome {
            const auto& parameters = arguments.op().parameters;
            std::vector<Val> values;
            while (values.size() < parameters.size() && !parameters[values.size()].default_value) {
              values.push_back(arguments.at(values.size()).operand());
            }
            const Promoted promoted(rule, values);
            for (size_t k = 0; k < values.size(); ++k) values[k] = promoted[k];
            for (size_t k = values.size(); k < parameters.size(); ++k) {
              const Argument argument = arguments.at(k);
              if (!argument.is_given() && parameters[k].default_value != "None") {
                argument.refuse("a number");
              }
              values.push_back(promoted.coefficient(argument));
            }
            return promoted.finish(formula(values));
          }};
}

}  // namespace

DType promote(DType a, DType b) {
  if (a == b) return a;
  if (is_fp8(a) || is_fp8(b)) {
    fail("{} and {} have no common dtype; cast one of them", name_of(a), name_of(b));
  }
  if (a > b) std::swap(a, b);
  if (a == u8 && b == i8) return i16;
  return a == f16 && b == bf16 ? f32 : b;
}

DType result_dtype(std::span<const Val> operands) {
  // By falling priority: tensors with axes, 0-dim tensors, scalars.
  std::optional<DType> groups[3];
  for (const Val& x : operands) {
    if (!x) continue;
    std::optional<DType>& group = groups[x.is_scalar ? 2 : static_cast<int>(x.rank() == 0)];
    const DType dtype = x.is_scalar && is_floating(x.dtype()) ? f32 : x.dtype();
    group = group ? promote(*group, dtype) : dtype;
  }
  std::optional<DType> result;
  for (const std::optional<DType>& group : groups) {
    if (group && (!result || kind_of(*group) > kind_of(*result))) result = group;
  }
  return *result;
}

double largest_finite(DType dtype) {
  constexpr double kLargest[] = {448,
                                 57344,
                                 65504,
                                 0x1.fep127,
                                 std::numeric_limits<float>::max(),
                                 std::numeric_limits<double>::max()};
  return kLargest[static_cast<int>(dtype) - static_cast<int>(f8e4m3)];
}

int significant_bits(DType dtype) {
  constexpr int kBits[] = {4, 3, 11, 8, 24, 53};
  return kBits[static_cast<int>(dtype) - static_cast<int>(f8e4m3)];
}

Val nearest(Val x, DType dtype) {
  if (!x.is_scalar || !is_integer(dtype) || dtype == i64) return convert(x, dtype);
  const auto [least, most] = limits_of(dtype);
  return convert(min(max(convert(x, i64), iota(least)), iota(most)), dtype);
}

Promoted::Promoted(Rule rule, std::vector<Val> operands)
    : rule_(rule),
      operands_(std::move(operands)),
      is_scalar_(std::ranges::all_of(operands_, [](Val x) { return !x || x.is_scalar; })),
      dtype_(rule == Rule::Logic ? boolean : result_dtype(operands_)) {
  if (rule == Rule::ToFloat && !is_floating(dtype_)) dtype_ = f32;
  // Scalars alone follow Python: floats are f64, and true + true is 2.
  if (is_scalar_ && dtype_ == f32) dtype_ = f64;
  if (is_scalar_ && dtype_ == boolean && (rule == Rule::Any || rule == Rule::Number)) dtype_ = i64;
  if (!accepts(rule, dtype_)) fail("not defined for the dtype {}", name_of(dtype_));

  const bool counts_bools = dtype_ == boolean && (rule == Rule::Any || rule == Rule::Select);
  compute_ = counts_bools ? u8 : compute_dtype(dtype_);
  const bool rounds_scalars = rule == Rule::Select || rule == Rule::Test;
  for (Val& x : operands_) {
    if (!x) continue;
    const bool goes_directly = (x.is_scalar && !rounds_scalars) || x.dtype() == boolean;
    if (!goes_directly) x = rule == Rule::Select ? nearest(x, dtype_) : convert(x, dtype_);
    x = convert(x, compute_);
  }
}

Val Promoted::coefficient(const Argument& argument) const {
  if (!argument.is_given()) return {};
  const Val x = argument.operand();
  if (is_floating(x.dtype()) && !is_floating(dtype_)) {
    const auto number = argument.literal();
    if (!number || *number != std::trunc(*number)) {
      argument.refuse("an integer, as the operands are");
    }
  }
  argument.require_within(dtype_);
  return convert(x, compute_);
}

Val Promoted::finish(Val result) const {
  return {convert(result, rule_ == Rule::Test ? boolean : dtype_).node,
          is_scalar_ && result.rank() == 0};
}

OpRow pointwise(std::string_view signature, Rule rule, ir::ScalarOp op) {
  return row_of(signature, rule, [op](const std::vector<Val>& x) {
    return x.size() == 1 ? map(op, x[0]) : map(op, x[0], x[1]);
  });
}

OpRow pointwise(std::string_view signature, Rule rule, Val (*formula)(Val)) {
  return row_of(signature, rule, [=](const std::vector<Val>& x) { return formula(x[0]); });
}

OpRow pointwise(std::string_view signature, Rule rule, Val (*formula)(Val, Val)) {
  return row_of(signature, rule, [=](const std::vector<Val>& x) { return formula(x[0], x[1]); });
}

OpRow pointwise(std::string_view signature, Rule rule, Val (*formula)(Val, Val, Val)) {
  return row_of(signature, rule,
                [=](const std::vector<Val>& x) { return formula(x[0], x[1], x[2]); });
}

OpRow pointwise(std::string_view signature, Rule rule, Val (*formula)(Val, Val, Val, Val)) {
  return row_of(signature, rule,
                [=](const std::vector<Val>& x) { return formula(x[0], x[1], x[2], x[3]); });
}

}  // namespace polywell::frontend
