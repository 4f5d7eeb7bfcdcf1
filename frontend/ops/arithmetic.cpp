// Arithmetic, rounding and the functions of real numbers.

#include <cmath>
#include <limits>

#include "frontend/gradient/gradient.h"
#include "frontend/promotion.h"
#include "support/error.h"

namespace polywell::frontend {
namespace {

using enum ir::ScalarOp;

/// x times the argument, which costs nothing if that is 1.
Val scaled(Val x, const Promoted& operands, const Argument& factor) {
  if (!factor.is_given()) factor.refuse("a number");
  return factor.literal() == 1 ? x : x * operands.coefficient(factor);
}

Outcome define_add(const Arguments& a) {
  const Promoted x(Rule::Any, {a["input"].operand(), a["other"].operand()});
  return x.finish(x[0] + scaled(x[1], x, a["alpha"]));
}

Outcome define_sub(const Arguments& a) {
  const Val left = a["input"].operand(), right = a["other"].operand();
  if ((left.dtype() == boolean && !left.is_scalar) ||
      (right.dtype() == boolean && !right.is_scalar)) {
    fail("not defined for the dtype bool; cast it, or use logical_not or logical_xor");
  }
  const Promoted x(Rule::Number, {left, right});
  return x.finish(x[0] - scaled(x[1], x, a["alpha"]));
}

/// A 0-dim factor or divisor reaches a narrow float's arithmetic unrounded, as a number does. That
/// is what PyTorch does on a CPU, and it keeps a scale such as 1e5 finite beside f16.
Val scale_of(const Promoted& operands, Val given) {
  return given.rank() == 0 && is_narrow_float(operands.dtype()) ? convert(given, f32) : operands[1];
}

Outcome define_mul(const Arguments& a) {
  const Val left = a["input"].operand(), right = a["other"].operand();
  const Promoted x(Rule::Any, {left, right});
  return x.finish(x[0] * scale_of(x, right));
}

Outcome define_div(const Arguments& a) {
  const bool rounds = a["rounding_mode"].is_given();
  const Val left = a["input"].operand(), right = a["other"].operand();
  const Promoted x(rounds ? Rule::Number : Rule::ToFloat, {left, right});
  if (!rounds) return x.finish(x[0] / scale_of(x, right));
  if (a["rounding_mode"].choice({"trunc", "floor"}) == "floor") {
    return x.finish(map(FloorDiv, x[0], x[1]));
  }
  if (!is_floating(x.dtype())) return x.finish(map(TruncDiv, x[0], x[1]));
  // PyTorch rounds the quotient to its dtype first.
  return x.finish(map(Trunc, widen(convert(x[0] / x[1], x.dtype()))));
}

Outcome define_addcmul(const Arguments& a) {
  const Promoted x(Rule::Number,
                   {a["input"].operand(), a["tensor1"].operand(), a["tensor2"].operand()});
  return x.finish(x[0] + scaled(x[1], x, a["value"]) * x[2]);
}

Outcome define_addcdiv(const Arguments& a) {
  const Promoted x(Rule::Float,
                   {a["input"].operand(), a["tensor1"].operand(), a["tensor2"].operand()});
  return x.finish(x[0] + scaled(x[1], x, a["value"]) / x[2]);
}

Val multiplied_out(Val x, int exponent) {
  if (exponent == 1) return x;
  const Val half = multiplied_out(x, exponent / 2);
  return exponent % 2 == 0 ? half * half : half * half * x;
}

/// Absent if no cheaper form is known.
Val constant_power(Val x, double exponent) {
  // Each product adds half an ulp of error.
  constexpr int kMostFactors = 8;
  if (exponent == 0) return constant(x.dtype(), 1, x.shape());
  if (exponent == 0.5) return sqrt(x);
  if (exponent == -0.5) return rsqrt(x);
  if (exponent != std::trunc(exponent) || exponent < -2 || exponent > kMostFactors) return {};
  const Val power = multiplied_out(x, static_cast<int>(std::abs(exponent)));
  if (exponent > 0) return power;
  return differentiated_as(map(Reciprocal, power), [=] { return map(Pow, x, exponent); });
}

Outcome define_pow(const Arguments& a) {
  Val base = a["input"].operand();
  const std::optional<double> exponent = a["exponent"].literal();
  const bool is_negative = exponent && *exponent < 0;
  if (base.is_scalar && is_negative) base = {convert(base, f64).node, true};
  const Promoted x(Rule::Any, {base, a["exponent"].operand()});
  if (is_negative && !is_floating(x.dtype())) fail("integers have no negative integer powers");
  a["exponent"].require_within(x.dtype());
  const Val cheap = exponent ? constant_power(x[0], *exponent) : Val{};
  return x.finish(cheap ? cheap : map(Pow, x[0], x[1]));
}

Outcome define_square(const Arguments& a) {
  const Val given = a["input"].operand();
  const Promoted x(Rule::Any, {given.dtype() == boolean ? convert(given, i64) : given});
  return x.finish(x[0] * x[0]);
}

Val clamped(Val input, const Argument& low, const Argument& high) {
  const auto bound = [](const Argument& given) {
    return given.is_given() ? given.operand() : Val{};
  };
  const Promoted x(Rule::Select, {input, bound(low), bound(high)});
  if (!x[1] && !x[2]) fail("at least one of 'min' and 'max' must be given");
  low.require_lower_bound_of(x.dtype());
  high.require_upper_bound_of(x.dtype());
  const auto is_tensor = [](const Argument& given) {
    return given.is_given() && !given.operand().is_scalar;
  };
  if (!is_tensor(low) && !is_tensor(high)) return x.finish(clamp(x[0], x[1], x[2]));
  // A bound that is a tensor shares the gradient at a tie, unless the bounds meet or one is NaN.
  const Val raised = x[1] ? max(x[0], x[1]) : x[0];
  if (!x[2]) return x.finish(raised);
  const Val result = min(raised, x[2]);
  if (!x[1]) return x.finish(result);
  return x.finish(differentiated_as(result, [=] {
    const Val beyond = choose(x[0] < x[1], x[1], x[2]);
    return choose((result != result) | ((x[0] == x[1]) & (x[1] == x[2])), x[0],
                  choose(x[1] == x[2], beyond, result));
  }));
}

Outcome define_clamp(const Arguments& a) {
  return clamped(a["input"].operand(), a["min"], a["max"]);
}

Outcome define_clamp_min(const Arguments& a) {
  const Value none;
  return clamped(a["input"].operand(), a["min"], {"max", none});
}

Outcome define_clamp_max(const Arguments& a) {
  const Value none;
  return clamped(a["input"].operand(), {"min", none}, a["max"]);
}

Outcome define_round(const Arguments& a) {
  const int64_t decimals = a["decimals"].integer();
  const Promoted x(decimals == 0 ? Rule::Number : Rule::Float, {a["input"].operand()});
  if (decimals == 0) return x.finish(is_floating(x.dtype()) ? map(Round, x[0]) : x[0]);
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return x.finish(decimals > 0 ? map(Round, x[0] * scale) / scale
                               : map(Round, x[0] / scale) * scale);
}

template <ir::ScalarOp kRounding>
Val to_whole(Val x) {
  return is_floating(x.dtype()) ? map(kRounding, x) : x;
}

/// From the nearer end, so that the weights 0 and 1 give the ends exactly.
Val interpolate(Val start, Val end, Val weight) {
  const Val is_near_start = abs(weight) < 0.5;
  return choose(is_near_start, start, end) +
         choose(is_near_start, weight, -(1 - weight)) * (end - start);
}

Val log_of_exp_sum(Val a, Val b) {
  const Val is_infinite_tie = (a == b) & (abs(a) == std::numeric_limits<double>::infinity());
  return with_rule(choose(is_infinite_tie, a, max(a, b) + log1p(exp(-abs(a - b)))),
                   [=](Val gradient, Val) {
                     return Flows{{a, gradient * sigmoid(a - b)}, {b, gradient * sigmoid(b - a)}};
                   });
}

Val times_log(Val x, Val y) {
  const auto formula = [y](Val factor) {
    return choose((factor == 0) & (y == y), 0, factor * log(y));
  };
  return with_rule(formula(x), [=](Val gradient, Val) {
    return Flows{{x, choose((x == 0) & (y <= 0), 0, formula(gradient))}, {y, gradient * x / y}};
  });
}

Val log_odds(Val x, Val eps) {
  const Val p = eps ? choose(x < eps, eps, min(x, 1 - eps)) : x;
  return with_gradient(log(p / (1 - p)), x, [=](Val gradient, Val) {
    const Val least = eps ? eps : constant(x.dtype(), 0);
    return choose((x >= least) & (x <= 1 - least), gradient / (x * (1 - x)),
                  eps ? 0 : std::numeric_limits<double>::quiet_NaN());
  });
}

/// The larger or the smaller, where NaN always loses.
template <ir::ScalarOp kExtreme>
Val extreme_number(Val a, Val b) {
  const Val result = choose((kExtreme == Max ? a < b : b < a) | (a != a), b, a);
  return differentiated_as(result, [=] { return choose(a == b, map(kExtreme, a, b), result); });
}

}  // namespace

OpRows arithmetic_ops() {
  return {
      {"add(input, other, alpha=1)", define_add},
      {"sub|subtract(input, other, alpha=1)", define_sub},
      {"mul|multiply(input, other)", define_mul},
      {"div|divide|true_divide(input, other, rounding_mode=None)", define_div},
      pointwise("floor_divide(input, other)", Rule::Number, FloorDiv),
      pointwise("remainder(input, other)", Rule::Number, Remainder),
      pointwise("fmod(input, other)", Rule::Number, Fmod),
      {"pow(input, exponent)", define_pow},
      pointwise("neg|negative(input)", Rule::Number, Neg),
      pointwise("abs|absolute(input)", Rule::Number, Abs),
      pointwise("sign|sgn(input)", Rule::Any, sign_of),
      pointwise("copysign(input, other)", Rule::ToFloat, Copysign),
      {"square(input)", define_square},
      pointwise("reciprocal(input)", Rule::ToFloat, Reciprocal),
      pointwise("sqrt(input)", Rule::ToFloat, Sqrt),
      pointwise("rsqrt(input)", Rule::ToFloat, Rsqrt),
      pointwise("hypot(input, other)", Rule::Float, Hypot),
      pointwise("maximum(input, other)", Rule::Select, Max),
      pointwise("minimum(input, other)", Rule::Select, Min),
      pointwise("fmax(input, other)", Rule::Select, extreme_number<Max>),
      pointwise("fmin(input, other)", Rule::Select, extreme_number<Min>),
      {"clamp|clip(input, min=None, max=None)", define_clamp},
      {"clamp_min(input, min)", define_clamp_min},
      {"clamp_max(input, max)", define_clamp_max},
      pointwise("lerp(input, end, weight)", Rule::Float, interpolate),
      {"addcmul(input, tensor1, tensor2, value=1)", define_addcmul},
      {"addcdiv(input, tensor1, tensor2, value=1)", define_addcdiv},

      pointwise("floor(input)", Rule::Number, to_whole<Floor>),
      pointwise("ceil(input)", Rule::Number, to_whole<Ceil>),
      pointwise("trunc|fix(input)", Rule::Number, to_whole<Trunc>),
      {"round(input, decimals=0)", define_round},
      pointwise("frac(input)", Rule::Float, [](Val x) { return x - map(Trunc, x); }),

      pointwise("exp(input)", Rule::ToFloat, Exp),
      pointwise("exp2(input)", Rule::ToFloat, Exp2),
      pointwise("expm1(input)", Rule::ToFloat, Expm1),
      pointwise("log(input)", Rule::ToFloat, Log),
      pointwise("log2(input)", Rule::ToFloat, Log2),
      pointwise("log10(input)", Rule::ToFloat, Log10),
      pointwise("log1p(input)", Rule::ToFloat, Log1p),
      pointwise("logaddexp(input, other)", Rule::Float, log_of_exp_sum),
      pointwise("xlogy(input, other)", Rule::ToFloat, times_log),
      pointwise("logit(input, eps=None)", Rule::ToFloat, log_odds),
      pointwise("sin(input)", Rule::ToFloat, Sin),
      pointwise("cos(input)", Rule::ToFloat, Cos),
      pointwise("tan(input)", Rule::ToFloat, Tan),
      pointwise("asin|arcsin(input)", Rule::ToFloat, Asin),
      pointwise("acos|arccos(input)", Rule::ToFloat, Acos),
      pointwise("atan|arctan(input)", Rule::ToFloat, Atan),
      pointwise("atan2|arctan2(input, other)", Rule::ToFloat, Atan2),
      pointwise("sinh(input)", Rule::ToFloat, Sinh),
      pointwise("cosh(input)", Rule::ToFloat, Cosh),
      pointwise("tanh(input)", Rule::ToFloat, Tanh),
      pointwise("asinh|arcsinh(input)", Rule::ToFloat, Asinh),
      pointwise("acosh|arccosh(input)", Rule::ToFloat, Acosh),
      pointwise("atanh|arctanh(input)", Rule::ToFloat, Atanh),
      pointwise("erf(input)", Rule::ToFloat, Erf),
      pointwise("erfc(input)", Rule::ToFloat, Erfc),
      pointwise("erfinv(input)", Rule::ToFloat, Erfinv),
      pointwise("lgamma(input)", Rule::ToFloat, Lgamma),
  };
}

}  // namespace polywell::frontend
