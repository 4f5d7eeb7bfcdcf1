// Comparisons, tests, logic, bits, selection and conversion.

#include <limits>

#include "frontend/gradient/gradient.h"
#include "frontend/promotion.h"
#include "frontend/reshape.h"
#include "support/error.h"

namespace polywell::frontend {
namespace {

using enum ir::ScalarOp;

constexpr double kInf = std::numeric_limits<double>::infinity();

/// A test of a float, whose answer for an integer is always `otherwise`.
template <Val (*kTest)(Val), bool kOtherwise = false>
Val float_test(Val x) {
  return is_floating(x.dtype()) ? kTest(x) : constant(boolean, kOtherwise, x.shape());
}

Val is_nan(Val x) { return x != x; }
Val is_infinite(Val x) { return abs(x) == kInf; }
Val is_finite(Val x) { return abs(x) < kInf; }
Val is_plus_infinity(Val x) { return x == kInf; }
Val is_minus_infinity(Val x) { return x == -kInf; }

Val has_sign_bit(Val x) { return (is_floating(x.dtype()) ? map(Copysign, 1, x) : x) < 0; }

Val mask_of(const Argument& argument) {
  const Val mask = argument.operand();
  if (mask.dtype() != boolean) argument.refuse("a bool tensor");
  return mask;
}

Outcome define_where(const Arguments& a) {
  const Val condition = mask_of(a["condition"]);
  const Val sides[] = {a["input"].operand(), a["other"].operand()};
  const bool is_scalar = condition.is_scalar && sides[0].is_scalar && sides[1].is_scalar;
  DType dtype = result_dtype(sides);
  if (is_scalar && dtype == f32) dtype = f64;
  a["input"].require_within(dtype);
  a["other"].require_within(dtype);
  return Val{choose(condition, convert(sides[0], dtype), convert(sides[1], dtype)).node, is_scalar};
}

Outcome define_masked_fill(const Arguments& a) {
  const Val x = a["input"].tensor(), value = a["value"].operand();
  if (value.rank() > 0) a["value"].refuse("a number or a 0-dim tensor");
  a["value"].require_within(x.dtype());
  return choose(mask_of(a["mask"]), convert(value, x.dtype()), x);
}

Outcome define_nan_to_num(const Arguments& a) {
  const Promoted x(Rule::Any, {a["input"].operand()});
  if (!is_floating(x.dtype())) return x.finish(x[0]);
  const auto given_or = [&](std::string_view name, double fallback) -> Factor {
    if (a[name].is_given()) return x.coefficient(a[name]);
    return fallback;
  };
  const double largest = largest_finite(x.dtype());
  Val result = choose(is_nan(x[0]), given_or("nan", 0), x[0]);
  result = choose(is_plus_infinity(x[0]), given_or("posinf", largest), result);
  return x.finish(choose(is_minus_infinity(x[0]), given_or("neginf", -largest), result));
}

DType integer_of_size(int bytes) {
  if (bytes <= 2) return bytes == 1 ? i8 : i16;
  return bytes == 4 ? i32 : i64;
}

/// Splits each element of the last axis into `parts`, the low bits first.
Val split_elements(Val words, DType part, int parts) {
  ir::Shape shape = words.shape();
  shape.emplace_back(parts);
  const ir::Expr position = ir::identity_index(shape).back();
  const Val shift = convert(iota(position * 8 * size_of(part), i64, shape), words.dtype());
  const Val pieces = convert(map(ShiftRight, insert_axes(words, {words.rank()}), shift), part);
  shape.pop_back();
  shape.back() = shape.back() * parts;
  return reshape_to(pieces, shape);
}

/// Joins each `parts` elements of the last axis into one, the first giving the low bits.
Val join_elements(Val pieces, DType word, int parts) {
  const int last = pieces.rank() - 1, bits = 8 * size_of(pieces.dtype());
  const ir::Expr extent = pieces.shape()[last];
  if (!sizes().divisible(extent, parts, "a bitcast joins whole elements")) {
    fail("the last size, {}, is no multiple of {}", example(extent), parts);
  }
  Val words;
  for (int k = 0; k < parts; ++k) {
    const Val piece =
        convert(narrow(pieces, last, k, sizes().resolve(extent) / parts, parts), word);
    const Val placed =
        map(ShiftLeft, piece & static_cast<double>((int64_t{1} << bits) - 1), k * bits);
    words = words ? words | placed : placed;
  }
  return words;
}

Outcome define_cast(const Arguments& a) {
  const Val x = a["input"].operand();
  const DType dtype = a["dtype"].dtype();
  if (!a["saturate"].flag()) return convert(x, dtype);
  if (!is_floating(dtype))
    fail("only a cast to a float can saturate, not one to {}", name_of(dtype));
  const Val wide = convert(x, x.dtype() == f64 ? f64 : compute_dtype(dtype));
  const double largest = largest_finite(dtype);
  return convert(min(max(wide, -largest), largest), dtype);
}

Outcome define_bitcast(const Arguments& a) {
  Val x = a["input"].tensor();
  const DType dtype = a["dtype"].dtype();
  if (x.dtype() == dtype) return x;
  if (x.dtype() == boolean) x = convert(x, u8);
  const int from = size_of(x.dtype()), to = size_of(dtype);
  if (from != to) {
    if (x.rank() == 0) fail("a 0-dim tensor can only become a dtype of the same width");
    x = reinterpret(x, integer_of_size(from));
    x = from > to ? split_elements(x, integer_of_size(to), from / to)
                  : join_elements(x, integer_of_size(to), to / from);
  }
  return dtype == boolean ? convert(reinterpret(x, u8), boolean) : reinterpret(x, dtype);
}

}  // namespace

OpRows logic_ops() {
  return {
      pointwise("eq(input, other)", Rule::Test, Eq),
      pointwise("ne|not_equal(input, other)", Rule::Test, Ne),
      pointwise("lt|less(input, other)", Rule::Test, Lt),
      pointwise("le|less_equal(input, other)", Rule::Test, Le),
      pointwise("gt|greater(input, other)", Rule::Test, [](Val a, Val b) { return a > b; }),
      pointwise("ge|greater_equal(input, other)", Rule::Test, [](Val a, Val b) { return a >= b; }),
      pointwise("isnan(input)", Rule::Test, float_test<is_nan>),
      pointwise("isinf(input)", Rule::Test, float_test<is_infinite>),
      pointwise("isposinf(input)", Rule::Test, float_test<is_plus_infinity>),
      pointwise("isneginf(input)", Rule::Test, float_test<is_minus_infinity>),
      pointwise("isfinite(input)", Rule::Test, float_test<is_finite, true>),
      pointwise("signbit(input)", Rule::Test, has_sign_bit),

      pointwise("logical_not(input)", Rule::Logic, Not),
      pointwise("logical_and(input, other)", Rule::Logic, And),
      pointwise("logical_or(input, other)", Rule::Logic, Or),
      pointwise("logical_xor(input, other)", Rule::Logic, Xor),
      pointwise("bitwise_not(input)", Rule::Bits, Not),
      pointwise("bitwise_and(input, other)", Rule::Bits, And),
      pointwise("bitwise_or(input, other)", Rule::Bits, Or),
      pointwise("bitwise_xor(input, other)", Rule::Bits, Xor),
      pointwise("bitwise_left_shift(input, other)", Rule::Integer, ShiftLeft),
      pointwise("bitwise_right_shift(input, other)", Rule::Integer, ShiftRight),

      {"where(condition, input, other)", define_where},
      {"masked_fill(input, mask, value)", define_masked_fill},
      {"nan_to_num(input, nan=0.0, posinf=None, neginf=None)", define_nan_to_num},
      {"cast|to(input, dtype, saturate=false)", define_cast},
      {"bitcast(input, dtype)", define_bitcast},
      {"clone|contiguous(input)", [](const Arguments& a) { return twin_of(a["input"].operand()); }},
      {"detach(input)", [](const Arguments& a) { return detach(a["input"].operand()); }},
  };
}

}  // namespace polywell::frontend
