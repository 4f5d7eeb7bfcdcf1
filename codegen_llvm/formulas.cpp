#include "codegen_llvm/formulas.h"

#include <fmt/core.h>

#include "codegen_llvm/conversions.h"
#include "codegen_llvm/lanes.h"
#include "codegen_llvm/math_functions.h"
#include "support/error.h"

namespace polywell::codegen_llvm {
namespace {

using ir::ScalarOp;

/// Whether a quotient that was rounded toward zero, leaving `rest`, lies above its floor.
Value rounded_up(const Value& rest, const Value& divisor) {
  return unequal(rest, 0) & ((rest < 0) ^ (divisor < 0));
}

Value integer_division(ScalarOp op, const Value& a, const Value& b) {
  // These two divisors trap: -1 on the most negative dividend.
  const Value by_zero = equal(b, 0);
  const Value negates = equal(b, -1) & (b < 0);
  const Value divisor = select(by_zero | negates, 1, b);
  Value rest = a % divisor;
  if (op == ScalarOp::Fmod) return rest;
  if (op == ScalarOp::Remainder) return select(rounded_up(rest, b), rest + b, rest);
  const Value quotient = select(by_zero, 0, select(negates, -a, a / divisor));
  return op == ScalarOp::TruncDiv ? quotient : quotient - cast(rounded_up(rest, b), a.dtype());
}

Value integer_power(const Value& base, const Value& exponent) {
  Builder& builder = *base.builder;
  const Variable power = builder.variable(base.type);
  const Variable square = builder.variable(base.type);
  power.set(base.like(1));
  square.set(base);
  const Value width = builder.constant(ir::Number::of_integer(i32, 8 * size_of(base.dtype())));
  builder.loop(0, width, [&](const Value& bit) {
    const Value is_set =
        unequal(exponent >> broadcast(resize(bit, base.dtype()), base.lanes()) & 1, 0);
    const Value factor = square.get();
    power.set(power.get() * select(is_set, factor, 1));
    square.set(factor * factor);
  });
  return select((exponent < 0) & unequal(base, 1) & unequal(base, -1), 0, power.get());
}

Value shift(ScalarOp op, const Value& a, const Value& count) {
  const int width = 8 * size_of(a.dtype());
  const Value fits = (0 <= count) & (count < width);
  if (op == ScalarOp::ShiftLeft) return select(fits, a << count, 0);
  return a.dtype() == u8 ? select(fits, a >> count, 0) : a >> select(fits, count, width - 1);
}

Value integer_formula(ScalarOp op, const Value& a, const Value& b) {
  switch (op) {
    case ScalarOp::Abs: return select(a < 0, -a, a);
    case ScalarOp::Max: return select(a < b, b, a);
    case ScalarOp::Min: return select(a < b, a, b);
    case ScalarOp::TruncDiv:
    case ScalarOp::FloorDiv:
    case ScalarOp::Remainder:
    case ScalarOp::Fmod: return integer_division(op, a, b);
    case ScalarOp::Pow: return integer_power(a, b);
    case ScalarOp::ShiftLeft:
    case ScalarOp::ShiftRight: return shift(op, a, b);
    default: internal_error(fmt::format("{} does not take integers", info(op).name));
  }
}

/// Max or Min. The select is one instruction, which gives `b` if either is NaN.
Value extreme(ScalarOp op, const Value& a, const Value& b) {
  if (b.is_constant() && !a.is_constant()) return extreme(op, b, a);
  const Value ordered = select(op == ScalarOp::Max ? b < a : a < b, a, b);
  return set_bits_where(is_nan(a), ordered);
}

Value float_division(ScalarOp op, const Value& a, const Value& b) {
  const Value rest = math_function(ScalarOp::Fmod, ir::Precision::Full, {a, b});
  if (op == ScalarOp::Remainder) return select(rounded_up(rest, b), rest + b, rest);
  const Value nearly_whole = (a - rest) / b - cast(rounded_up(rest, b), a.dtype());
  const Value whole = intrinsic("floor", {nearly_whole});
  const Value nearest = select(0.5 < nearly_whole - whole, whole + 1, whole);
  const Value zero = intrinsic("copysign", {a.like(0), a / b});
  return select(equal(b, 0), a / b, select(equal(nearly_whole, 0), zero, nearest));
}

Value float_formula(ScalarOp op, ir::Precision precision, const std::vector<Value>& x) {
  switch (op) {
    case ScalarOp::Div: return x[0] / x[1];
    case ScalarOp::Reciprocal: return 1 / x[0];
    case ScalarOp::Rsqrt: return 1 / intrinsic("sqrt", x);
    case ScalarOp::Abs: return intrinsic("fabs", x);
    case ScalarOp::Round: return intrinsic("roundeven", x);
    case ScalarOp::Fma:
    case ScalarOp::Sqrt:
    case ScalarOp::Floor:
    case ScalarOp::Ceil:
    case ScalarOp::Trunc:
    case ScalarOp::Copysign: return intrinsic(info(op).name, x);
    case ScalarOp::Max:
    case ScalarOp::Min: return extreme(op, x[0], x[1]);
    case ScalarOp::FloorDiv:
    case ScalarOp::Remainder: return float_division(op, x[0], x[1]);
    default: return math_function(op, precision, x);
  }
}

Value high_product(const Value& a, const Value& b) {
  if (a.dtype() == i32) return resize(shift_in_zeros(resize(a, i64) * resize(b, i64), 32), i32);
  // No dtype is as wide as these steps, which only mention each other's names.
  const auto step = [&](const std::string& text) { return a.builder->pure(a.type, text); };
  const std::string x = step(fmt::format("zext {} to i128", a.typed())).text;
  const std::string y = step(fmt::format("zext {} to i128", b.typed())).text;
  const std::string product = step(fmt::format("mul i128 {}, {}", x, y)).text;
  return step(
      fmt::format("trunc i128 {} to i64", step(fmt::format("lshr i128 {}, 64", product)).text));
}

}  // namespace

Value formula(const ir::Instruction& instruction, const std::vector<Value>& operands) {
  const Value& a = operands.front();
  const Value& b = operands.back();
  switch (instruction.op) {
    case ScalarOp::Cast: return cast(a, instruction.type.dtype);
    case ScalarOp::Bitcast:
      if (a.dtype() == boolean) return resize(a, instruction.type.dtype);
      if (instruction.type.dtype == boolean) return unequal(bitcast(a, u8), 0);
      return bitcast(a, instruction.type.dtype);
    case ScalarOp::Where: return select(a, operands[1], b);
    default: break;
  }
  if (is_narrow_float(a.dtype())) {
    return cast(formula(instruction, {cast(a, f32), cast(b, f32)}), a.dtype());
  }
  switch (instruction.op) {
    case ScalarOp::Add: return a + b;
    case ScalarOp::Sub: return a - b;
    case ScalarOp::Mul: return a * b;
    case ScalarOp::Neg: return -a;
    case ScalarOp::Eq: return equal(a, b);
    case ScalarOp::Ne: return unequal(a, b);
    case ScalarOp::Lt: return a < b;
    case ScalarOp::Le: return a <= b;
    case ScalarOp::Not: return ~a;
    case ScalarOp::And: return a & b;
    case ScalarOp::Or: return a | b;
    case ScalarOp::Xor: return a ^ b;
    default:
      return is_floating(a.dtype()) ? float_formula(instruction.op, instruction.precision, operands)
                                    : integer_formula(instruction.op, a, b);
  }
}

Value formula(ir::IndexOp op, const std::vector<Value>& operands) {
  const Value& a = operands[0];
  const Value& b = operands[1];
  switch (op) {
    case ir::IndexOp::Add: return binary("add nsw", a, b);
    case ir::IndexOp::Sub: return binary("sub nsw", a, b);
    case ir::IndexOp::Mul: return binary("mul nsw", a, b);
    case ir::IndexOp::Div: return binary("udiv", a, b);
    case ir::IndexOp::Mod: return binary("urem", a, b);
    case ir::IndexOp::ShiftRight: return a >> b;
    case ir::IndexOp::And: return a & b;
    case ir::IndexOp::Xor: return a ^ b;
    case ir::IndexOp::Min: return intrinsic("smin", operands);
    case ir::IndexOp::Max: return intrinsic("smax", operands);
    case ir::IndexOp::MagicDiv: return shift_in_zeros(high_product(a, b) + a, operands[2]);
  }
  internal_error("unknown index op");
}

std::vector<Value> philox(const Value& seed, const Value& offset, const Value& position,
                          int64_t sequence) {
  // Each word is the low half of an i64, whose high half may hold anything: products are then
  // single instructions on vectors too, and nothing is packed until the end.
  const auto low = [](const Value& x) { return x & 0xffffffff; };
  const auto high = [](const Value& x) { return shift_in_zeros(x, 32); };
  const auto each = [&](const Value& x) { return broadcast(x, position.lanes()); };
  const Value wide = resize(position, i64);
  std::vector<Value> words = {wide, high(wide) | static_cast<double>(sequence << 16), each(offset),
                              each(high(offset))};
  for (int round = 0; round < 10; ++round) {
    const Value first = low(words[0]) * 0xd2511f53;
    const Value second = low(words[2]) * 0xcd9e8d57;
    words = {high(second) ^ words[1] ^ each(seed + round * double{0x9e3779b9}), second,
             high(first) ^ words[3] ^ each(high(seed) + round * double{0xbb67ae85}), first};
  }
  for (Value& word : words) word = resize(word, i32);
  return words;
}

}  // namespace polywell::codegen_llvm
