// The activations of torch.nn.functional, and the gradients that ATen has for them.

#include <numbers>

#include "frontend/promotion.h"

namespace polywell::frontend {
namespace {

// The tanh form of GELU is x * sigmoid(x * (kGeluLinear + kGeluCubic * x^2)).
constexpr double kGeluLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715 * kGeluLinear;

Val gelu_gate(Val x) { return sigmoid(x * (kGeluLinear + kGeluCubic * (x * x))); }
Val normal_cdf(Val x) { return 0.5 * map(ir::ScalarOp::Erf, x * (std::numbers::sqrt2 / 2)) + 0.5; }
bool uses_tanh(const Arguments& a) { return a["approximate"].choice({"none", "tanh"}) == "tanh"; }

Outcome define_gelu(const Arguments& a) {
  const Promoted x(Rule::Float, {a["input"].operand()});
  return x.finish(x[0] * (uses_tanh(a) ? gelu_gate(x[0]) : normal_cdf(x[0])));
}

Val gelu_slope(Val x, bool is_tanh) {
  if (is_tanh) {
    const Val gate = gelu_gate(x);
    return gate + x * (gate * (1 - gate)) * (kGeluLinear + 3 * kGeluCubic * (x * x));
  }
  constexpr double kPeakDensity = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  return normal_cdf(x) + x * (kPeakDensity * exp(-0.5 * (x * x)));
}

Outcome define_gelu_backward(const Arguments& a) {
  const Promoted x(Rule::Float, {a["grad_output"].operand(), a["input"].operand()});
  return x.finish(x[0] * gelu_slope(x[1], uses_tanh(a)));
}

Val silu_gradient(Val grad, Val x) {
  const Val gate = sigmoid(x);
  return grad * gate * (1 + x * (1 - gate));
}

Val scaled_elu(Val x) {
  constexpr double kAlpha = 1.6732632423543772, kScale = 1.0507009873554805;
  return choose(x > 0, x * kScale, expm1(x) * (kAlpha * kScale));
}

Val soft_plus(Val x, Val beta, Val threshold) {
  const Val scaled = x * beta;
  return choose(scaled > threshold, x, log1p(exp(scaled)) / beta);
}

Val soft_shrink(Val x, Val lambda) { return x - min(max(x, -lambda), lambda); }
Val hard_sigmoid(Val x) { return min(max(x + 3, 0), 6) / 6; }

/// Integers keep their dtype, and so their bounds are truncated.
Outcome define_hardtanh(const Arguments& a) {
  const Promoted x(Rule::Number, {a["input"].operand()});
  const Val low = nearest(a["min_val"].operand(), x[0].dtype());
  const Val high = nearest(a["max_val"].operand(), x[0].dtype());
  a["min_val"].require_lower_bound_of(x.dtype());
  a["max_val"].require_upper_bound_of(x.dtype());
  return x.finish(min(max(x[0], low), high));
}

Outcome define_threshold(const Arguments& a) {
  const Promoted x(Rule::Number,
                   {a["input"].operand(), a["threshold"].operand(), a["value"].operand()});
  a["threshold"].require_within(x.dtype());
  a["value"].require_within(x.dtype());
  return x.finish(choose(x[0] <= x[1], x[2], x[0]));
}

}  // namespace

OpRows activation_ops() {
  return {
      pointwise("sigmoid(input)", Rule::ToFloat, ir::ScalarOp::Sigmoid),
      pointwise("logsigmoid(input)", Rule::Float,
                [](Val x) { return min(x, 0) - log1p(exp(-abs(x))); }),
      pointwise("relu(input)", Rule::Number, [](Val x) { return max(x, 0); }),
      pointwise("relu6(input)", Rule::Number, [](Val x) { return min(max(x, 0), 6); }),
      pointwise("leaky_relu(input, negative_slope=0.01)", Rule::Float,
                [](Val x, Val slope) { return choose(x > 0, x, x * slope); }),
      pointwise("elu(input, alpha=1.0)", Rule::Float,
                [](Val x, Val alpha) { return choose(x > 0, x, alpha * expm1(x)); }),
      pointwise("celu(input, alpha=1.0)", Rule::Float,
                [](Val x, Val alpha) { return choose(x > 0, x, alpha * expm1(x / alpha)); }),
      pointwise("selu(input)", Rule::Float, scaled_elu),
      {"gelu(input, approximate='none')", define_gelu},
      pointwise("silu(input)", Rule::Float, [](Val x) { return x * sigmoid(x); }),
      pointwise("mish(input)", Rule::Float, [](Val x) { return x * tanh(log1p(exp(x))); }),
      pointwise("softplus(input, beta=1.0, threshold=20.0)", Rule::Float, soft_plus),
      pointwise("softsign(input)", Rule::ToFloat, [](Val x) { return x / (1 + abs(x)); }),
      {"hardtanh(input, min_val=-1.0, max_val=1.0)", define_hardtanh},
      pointwise("hardsigmoid(input)", Rule::Float, hard_sigmoid),
      pointwise("hardswish(input)", Rule::Float, [](Val x) { return x * hard_sigmoid(x); }),
      pointwise("hardshrink(input, lambd=0.5)", Rule::Float,
                [](Val x, Val lambda) { return choose(abs(x) <= lambda, 0, x); }),
      pointwise("softshrink(input, lambd=0.5)", Rule::Float, soft_shrink),
      pointwise("tanhshrink(input)", Rule::ToFloat, [](Val x) { return x - tanh(x); }),
      {"threshold(input, threshold, value)", define_threshold},

      {"gelu_backward(grad_output, input, approximate='none')", define_gelu_backward},
      pointwise("silu_backward(grad_output, input)", Rule::Float, silu_gradient),
      pointwise("sigmoid_backward(grad_output, output)", Rule::Float,
                [](Val grad, Val y) { return grad * (1 - y) * y; }),
      pointwise("tanh_backward(grad_output, output)", Rule::Float,
                [](Val grad, Val y) { return grad * (1 - y * y); }),
      pointwise("threshold_backward(grad_output, input, threshold)", Rule::Number,
                [](Val grad, Val x, Val limit) { return choose(x <= limit, 0, grad); }),
  };
}

}  // namespace polywell::frontend
