// Floats are computed in double and then rounded. For f32 arithmetic and square roots that gives
// the correctly rounded result, and for the other functions very nearly.

#include "reference/scalar_ops.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "support/error.h"

namespace polywell::reference {
namespace {

using enum ir::ScalarOp;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

double inverse_erf(double y) {
  const double size = std::abs(y);
  if (!(size < 1)) return size == 1 ? y * std::numeric_limits<double>::infinity() : kNan;
  // Newton's method, from a start on the side from which it converges monotonically. In the tail it
  // works on the logarithm of erfc, which is nearly a parabola.
  const bool is_tail = size > 0.5;
  double x = is_tail ? std::sqrt(-std::log(1 - size)) : 0;
  for (int step = 0; step < 8; ++step) {
    const double slope = 2 * std::numbers::inv_sqrtpi * std::exp(-x * x);
    const double rest = std::erfc(x);
    x += (is_tail ? std::log(rest / (1 - size)) * rest : size - std::erf(x)) / slope;
  }
  return std::copysign(x, y);
}

/// Python's, in which the quotient agrees with the exact remainder.
template <class Real>
Real floored_quotient(Real a, Real b) {
  if (b == 0) return a / b;
  const Real rest = std::fmod(a, b);
  Real quotient = (a - rest) / b;
  if (rest != 0 && (b < 0) != (rest < 0)) quotient -= 1;
  if (quotient == 0) return std::copysign(Real{0}, a / b);
  const Real floored = std::floor(quotient);
  return quotient - floored > 0.5 ? floored + 1 : floored;
}

template <class Number>
Number with_sign_of_divisor(Number rest, Number divisor) {
  return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
}

double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);  // std::lgamma writes a global.
}

using Unary = double (*)(double);

/// As in PyTorch, it is 0 once the exponential overflows the dtype.
template <class Real>
double logistic(double x) {
  const double odds = std::exp(-x);
  return odds > std::numeric_limits<Real>::max() ? 0 : 1 / (1 + odds);
}

Unary real_function(ir::ScalarOp op, DType dtype) {
  switch (op) {
    case Floor: return std::floor;
    case Ceil: return std::ceil;
    case Trunc: return std::trunc;
    case Round: return std::nearbyint;
    case Neg: return [](double x) { return -x; };
    case Abs: return std::fabs;
    case Reciprocal: return [](double x) { return 1 / x; };
    case Sqrt: return std::sqrt;
    case Rsqrt: return [](double x) { return 1 / std::sqrt(x); };
    case Exp: return std::exp;
    case Exp2: return std::exp2;
    case Expm1: return std::expm1;
    case Log: return std::log;
    case Log2: return std::log2;
    case Log10: return std::log10;
    case Log1p: return std::log1p;
    case Sigmoid: return dtype == f32 ? logistic<float> : logistic<double>;
    case Sin: return std::sin;
    case Cos: return std::cos;
    case Tan: return std::tan;
    case Asin: return std::asin;
    case Acos: return std::acos;
    case Atan: return std::atan;
    case Sinh: return std::sinh;
    case Cosh: return std::cosh;
    case Tanh: return std::tanh;
    case Asinh: return std::asinh;
    case Acosh: return std::acosh;
    case Atanh: return std::atanh;
    case Erf: return std::erf;
    case Erfc: return std::erfc;
    case Erfinv: return inverse_erf;
    case Lgamma: return log_gamma;
    default: internal_error("the reference evaluator lacks a float op");
  }
}

void apply_to_reals(ir::ScalarOp op, DType dtype, std::span<Element> a, const Element* b,
                    const Element* c) {
  const auto each = [&](auto formula) {
    for (size_t k = 0; k < a.size(); ++k) a[k].real = formula(a[k].real, b[k].real);
  };
  switch (op) {
    case Add: return each([](double x, double y) { return x + y; });
    case Sub: return each([](double x, double y) { return x - y; });
    case Mul: return each([](double x, double y) { return x * y; });
    case Div: return each([](double x, double y) { return x / y; });
    case Max: return each([](double x, double y) { return x < y || std::isnan(y) ? y : x; });
    case Min: return each([](double x, double y) { return y < x || std::isnan(y) ? y : x; });
    case Fmod: return each([](double x, double y) { return std::fmod(x, y); });
    case Pow: return each([](double x, double y) { return std::pow(x, y); });
    case Copysign: return each([](double x, double y) { return std::copysign(x, y); });
    case Hypot: return each([](double x, double y) { return std::hypot(x, y); });
    case Atan2: return each([](double x, double y) { return std::atan2(x, y); });
    case Remainder:
      return each([](double x, double y) { return with_sign_of_divisor(std::fmod(x, y), y); });
    case FloorDiv:
      return dtype == f32 ? each(floored_quotient<float>) : each(floored_quotient<double>);
    case Fma:
      for (size_t k = 0; k < a.size(); ++k) {
        a[k].real = dtype == f32 ? std::fmaf(a[k].real, b[k].real, c[k].real)
                                 : std::fma(a[k].real, b[k].real, c[k].real);
      }
      return;
    default: break;
  }
  const Unary function = real_function(op, dtype);
  for (Element& x : a) x.real = function(x.real);
}

// Integers are computed unsigned, which wraps, and are then cut to their dtype.

uint64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1, square = base;
  for (uint64_t bits = exponent; bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return result;
}

uint64_t truncated_quotient(int64_t x, int64_t y) {
  if (y == -1) return -static_cast<uint64_t>(x);
  return y == 0 ? 0 : x / y;
}

int64_t truncated_rest(int64_t x, int64_t y) { return y == 0 || y == -1 ? 0 : x % y; }

void apply_to_integers(ir::ScalarOp op, DType dtype, std::span<Element> a, const Element* b) {
  const auto each = [&](auto formula) {
    for (size_t k = 0; k < a.size(); ++k) a[k].integer = formula(a[k].integer, b[k].integer);
  };
  const uint64_t width = 8 * size_of(dtype);
  switch (op) {
    case Add: return each([](uint64_t x, uint64_t y) { return x + y; });
    case Sub: return each([](uint64_t x, uint64_t y) { return x - y; });
    case Mul: return each([](uint64_t x, uint64_t y) { return x * y; });
    case Neg: return each([](uint64_t x, uint64_t) { return -x; });
    case Abs: return each([](uint64_t x, uint64_t) { return x >> 63 != 0 ? -x : x; });
    case Max: return each([](int64_t x, int64_t y) { return x < y ? y : x; });
    case Min: return each([](int64_t x, int64_t y) { return y < x ? y : x; });
    case Not: return each([=](uint64_t x, uint64_t) { return dtype == boolean ? x ^ 1 : ~x; });
    case And: return each([](uint64_t x, uint64_t y) { return x & y; });
    case Or: return each([](uint64_t x, uint64_t y) { return x | y; });
    case Xor: return each([](uint64_t x, uint64_t y) { return x ^ y; });
    case ShiftLeft: return each([=](uint64_t x, uint64_t y) { return y < width ? x << y : 0; });
    case ShiftRight: return each([=](int64_t x, uint64_t y) { return x >> (y < width ? y : 63); });
    case Pow: return each(integer_power);
    case TruncDiv: return each(truncated_quotient);
    case Fmod: return each(truncated_rest);
    case Remainder:
      return each(
          [](int64_t x, int64_t y) { return with_sign_of_divisor(truncated_rest(x, y), y); });
    case FloorDiv:
      return each([](int64_t x, int64_t y) {
        return truncated_quotient(x, y) - (truncated_rest(x, y) != 0 && (x < 0) != (y < 0));
      });
    default: internal_error("the reference evaluator lacks an integer op");
  }
}

template <class Number>
void compare(ir::ScalarOp op, Number Element::* member, std::span<Element> a, const Element* b) {
  for (size_t k = 0; k < a.size(); ++k) {
    const Number x = a[k].*member, y = b[k].*member;
    a[k] = {.integer = op == Eq ? x == y : op == Ne ? x != y : op == Lt ? x < y : x <= y};
  }
}

}  // namespace

void apply(ir::ScalarOp op, DType from, DType to, std::span<Element> a, const Element* b,
           const Element* c) {
  switch (op) {
    case Cast: return cast(from, to, a);
    case Where:
      for (size_t k = 0; k < a.size(); ++k) a[k] = a[k].integer != 0 ? b[k] : c[k];
      return;
    case Eq:
    case Ne:
    case Lt:
    case Le:
      return is_floating(from) ? compare(op, &Element::real, a, b)
                               : compare(op, &Element::integer, a, b);
    default: break;
  }
  if (is_floating(from)) {
    apply_to_reals(op, from, a, b, c);
  } else {
    apply_to_integers(op, from, a, b);
  }
  round_to(to, a);
}

std::array<uint32_t, 4> philox(std::array<uint32_t, 4> counter, uint64_t key) {
  auto key_low = static_cast<uint32_t>(key), key_high = static_cast<uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round, key_low += 0x9E3779B9, key_high += 0xBB67AE85) {
    const uint64_t first = uint64_t{0xD2511F53} * counter[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * counter[2];
    counter = {
        static_cast<uint32_t>(second >> 32) ^ counter[1] ^ key_low, static_cast<uint32_t>(second),
        static_cast<uint32_t>(first >> 32) ^ counter[3] ^ key_high, static_cast<uint32_t>(first)};
  }
  return counter;
}

}  // namespace polywell::reference
