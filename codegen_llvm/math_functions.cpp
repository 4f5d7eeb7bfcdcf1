// Each function reduces its argument to a short interval, and applies a polynomial there. The
// coefficients are minimax fits for relative error.

#include "codegen_llvm/math_functions.h"

#include <fmt/core.h>

#include <limits>
#include <numbers>

#include "codegen_llvm/conversions.h"
#include "codegen_llvm/lanes.h"

namespace polywell::codegen_llvm {
namespace {

using ir::Precision;
using ir::ScalarOp;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
// A float of this size has no fraction, so adding it leaves an integer in the low bits.
constexpr double kRounder = 0x1.8p23;
// The high part is short enough that its product with an exponent is exact.
constexpr double kLn2High = 0x1.62ep-1;
constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

Value multiply_add(const Value& a, const Value& b, const Value& c) {
  return intrinsic("fmuladd", {a, b, c});
}
Value magnitude_of(const Value& x) { return intrinsic("fabs", {x}); }

// Both let NaN through.
Value at_most(const Value& x, double limit) { return select(limit < x, limit, x); }
Value at_least(const Value& x, double limit) { return select(x < limit, limit, x); }

/// The highest coefficient comes first.
Value polynomial(const Value& x, std::initializer_list<double> coefficients) {
  Value sum = *coefficients.begin();
  for (const double c : std::span(coefficients).subspan(1)) sum = multiply_add(x, sum, c);
  return sum;
}

Value from_library(ScalarOp op, const std::vector<Value>& operands) {
  const DType dtype = operands[0].dtype();
  // The module supplies what C lacks, and an lgamma that writes no global.
  const bool is_ours = op == ScalarOp::Erfinv || op == ScalarOp::Lgamma;
  const std::string name =
      fmt::format("{}{}{}", is_ours ? "polywell_" : "", info(op).name, dtype == f32 ? "f" : "");
  return lane_by_lane(operands, dtype, [&](const std::vector<Value>& lane) {
    return lane[0].builder->call(name, {dtype}, lane);
  });
}

/// An exponential as 2^n * (1 + fraction).
struct Power {
  Value exponent;  ///< Its low bits are n + bias.
  Value fraction;
};

/// Splits e^x, or 2^x.
Power split_power(const Value& x, bool is_base_two, int bias, Precision precision) {
  const double rounder = kRounder + bias;
  const Value shifted = multiply_add(x, is_base_two ? 1 : std::numbers::log2e, rounder);
  const Value n = shifted - rounder;
  const Value r = is_base_two ? (x - n) * std::numbers::ln2
                              : multiply_add(n, -kLn2Low, multiply_add(n, -kLn2High, x));
  const Value tail =
      precision == Precision::Fast
          ? polynomial(r, {0.008338089, 0.04187276, 0.16666831, 0.499994})
          : polynomial(r, {0.001388253, 0.008366543, 0.0416672, 0.16666543, 0.49999997});
  return {bitcast(shifted, i32), multiply_add(r * r, tail, r)};
}

Value power_of_two(const Value& biased_exponent) { return bitcast(biased_exponent << 23, f32); }

/// 2^t for Precision::Fast. At the ends of the clamp, the scale's bits are those of 0 and infinity.
Value flushing_exp2(const Value& t) {
  const Value bounded = at_least(at_most(t, 128), -127);
  const Value n = intrinsic("floor", {bounded});
  return polynomial(bounded - n, {0.0134268515, 0.052242205, 0.24128033, 0.69304484, 1}) *
         power_of_two(bitcast(n + (kRounder + 127), i32));
}

Value exponential(const Value& x, bool is_base_two, Precision precision) {
  if (precision == Precision::Fast && !is_base_two) {
    // bf16 has subnormals too, so the smallest results are worked out 2^32 times too large.
    const Value t = x * std::numbers::log2e;
    const Value is_tiny = t < -126;
    const Value power = flushing_exp2(select(is_tiny, t + 32, t));
    return select(is_tiny, power * 0x1p-32, power);
  }
  // Arithmetic that underflows is slow on some processors, and masked scores would all do so.
  const Value vanishes = x < (is_base_two ? -150 : -104);
  const Value bounded = select(vanishes, 0, at_most(x, is_base_two ? 128 : 89));
  const Power power = split_power(bounded, is_base_two, 2 * 127, precision);
  // 2^n takes two factors where the result is subnormal or near overflow.
  const Value half = power.exponent >> 1;
  const Value first = power_of_two(half);
  return select(vanishes, 0,
                multiply_add(power.fraction, first, first) * power_of_two(power.exponent - half));
}

/// (e^x - 1) / 2, for x in [-80, 89].
Value half_expm1(const Value& x, Precision precision) {
  const Power power = split_power(x, false, 126, precision);
  const Value scale = power_of_two(power.exponent);
  return multiply_add(power.fraction, scale, scale - 0.5);
}

Value expm1(const Value& x, Precision precision) {
  return select(magnitude_of(x) < 0x1p-25, x,
                half_expm1(at_least(at_most(x, 89), -20), precision) * 2);
}

Value tanh(const Value& x, Precision precision) {
  const Value half = half_expm1(at_most(magnitude_of(x), 10) * 2, precision);
  return intrinsic("copysign", {half / (half + 1), x});
}

Value sigmoid(const Value& x, Precision precision) {
  if (precision == Precision::Fast) return 1 / (1 + flushing_exp2(x * -std::numbers::log2e));
  // Below -88.4 the scale is infinite, and the result 0 in place of a subnormal.
  const Power power = split_power(at_least(at_most(-x, 89), -20), false, 127, precision);
  return 1 / multiply_add(power.fraction + 1, power_of_two(power.exponent), 1);
}

Value logarithm(const Value& x, ScalarOp op) {
  constexpr int kRootOfHalf = 0x3f3504f3;
  const Value is_subnormal = x < 0x1p-126;
  const Value bits = bitcast(select(is_subnormal, x * 0x1p23, x), i32) - kRootOfHalf;
  // x = 2^n * (1 + f), with 1 + f between the square roots of 1/2 and 2.
  const Value n = cast(bits >> 23, f32) - select(is_subnormal, x.like(23), 0);
  const Value f = bitcast((bits & 0x7fffff) + kRootOfHalf, f32) - 1;
  const Value tail = polynomial(f, {-0.0762393, 0.12907033, -0.13243431, 0.14181468, -0.16608989,
                                    0.20001988, -0.25001588, 0.33333325, -0.49999988});
  const Value near_one = multiply_add(f * f, tail, f);
  Value result;
  if (op == ScalarOp::Log2) {
    result = multiply_add(near_one, std::numbers::log2e, n);
  } else if (op == ScalarOp::Log10) {
    result =
        multiply_add(n, std::numbers::ln2 * std::numbers::log10e, near_one * std::numbers::log10e);
  } else {
    result = multiply_add(n, kLn2High, multiply_add(n, kLn2Low, near_one));
  }
  const Value special = select(x < 0, kNan, select(equal(x, 0), -kInfinity, x));
  return select((0 < x) & (x < kInfinity), result, special);
}

Value log1p(const Value& x) {
  const Value sum = x + 1;
  const Value log = logarithm(sum, ScalarOp::Log);
  // The second term restores what rounding the sum has lost.
  const Value corrected = select(magnitude_of(log) < kInfinity, log + (x - (sum - 1)) / sum, log);
  return select(equal(sum, 1), x, corrected);
}

Value erf(const Value& x) {
  constexpr double kRoundsToOne = 3.92;
  const Value t = magnitude_of(x);
  const Value square = t * t;
  const Value above = polynomial(
      square, {2.0500595e-06, 0.00028488357, 0.003765696, 0.052748963, 0.19040842, 1.1283791});
  const Value below =
      polynomial(square, {3.809147e-05, 0.001162553, 0.014969375, 0.1141099, 0.5020778, 1});
  return intrinsic("copysign", {select(kRoundsToOne < t, 1, at_most(t * above / below, 1)), x});
}

Value sine(const Value& x, ScalarOp op) {
  constexpr double kPiHigh = 0x1.921fb544p+1;
  constexpr double kPiLow = 0x1.0b4611a626331p-33;
  // x = k * pi + r, where k is an integer, or for a cosine a half less than one.
  const double phase = op == ScalarOp::Cos ? 0.5 : 0;
  const Value wide = cast(x, f64);
  const Value shifted = multiply_add(wide, std::numbers::inv_pi, phase) + 0x1.8p52;
  const Value k = shifted - 0x1.8p52 - phase;
  const Value r = cast(multiply_add(k, -kPiLow, multiply_add(k, -kPiHigh, wide)), f32);
  const Value square = r * r;
  const Value tail = polynomial(square, {2.6057353e-06, -0.00019809583, 0.008333066, -0.1666666});
  const Value unturned = intrinsic("copysign", {multiply_add(r * square, tail, r), r});
  const Value sign = resize(bitcast(shifted, i64), i32) << 31;
  return except_where(~(magnitude_of(x) < 0x1p20), bitcast(bitcast(unturned, i32) ^ sign, f32),
                      [&] { return from_library(op, {x}); });
}

}  // namespace

Value math_function(ScalarOp op, Precision precision, const std::vector<Value>& operands) {
  const Value& x = operands[0];
  if (x.dtype() == f64) {
    return op == ScalarOp::Sigmoid ? 1 / (1 + from_library(ScalarOp::Exp, {-x}))
                                   : from_library(op, operands);
  }
  switch (op) {
    case ScalarOp::Exp:
    case ScalarOp::Exp2: return exponential(x, op == ScalarOp::Exp2, precision);
    case ScalarOp::Expm1: return expm1(x, precision);
    case ScalarOp::Log:
    case ScalarOp::Log2:
    case ScalarOp::Log10: return logarithm(x, op);
    case ScalarOp::Log1p: return log1p(x);
    case ScalarOp::Sigmoid: return sigmoid(x, precision);
    case ScalarOp::Tanh: return tanh(x, precision);
    case ScalarOp::Erf: return erf(x);
    case ScalarOp::Sin:
    case ScalarOp::Cos: return sine(x, op);
    default: return from_library(op, operands);
  }
}

}  // namespace polywell::codegen_llvm
