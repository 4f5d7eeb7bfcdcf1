// The activations of torch.nn.functional, and the gradients that ATen has for them.

#include <numbers>

#include "frontend/gradient/gradient.h"
#include "frontend/promotion.h"

namespace polywell::frontend {
namespace {

// The tanh form of GELU is x * sigmoid(x * (kGeluLinear + kGeluCubic * x^2)).
constexpr double kGeluLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715 * kGeluLinear;

Val gelu_gate(Val x) { return sigmoid(x * (kGeluLinear + kGeluCubic * (x * x))); }
Val normal_cdf(Val x) { return 0.5 * map(ir::ScalarOp::Erf, x * (std::numbers::sqrt2 / 2)) + 0.5; }

std::function<Val(Val)> gelu_formula(const Arguments& a) {
  const bool uses_tanh = a["approximate"].choice({"none", "tanh"}) == "tanh";
  return [=](Val x) { return x * (uses_tanh ? gelu_gate(x) : normal_cdf(x)); };
}

Outcome define_gelu(const Arguments& a) {
  const Promoted x(Rule::Float, {a["input"].operand()});
  return x.finish(gelu_formula(a)(x[0]));
}

Val swish(Val x) { return x * sigmoid(x); }

/// The two broadcast, as the operands of any pointwise op do.
Val backward_of(const std::function<Val(Val)>& formula, Val gradient, Val x) {
  return gradient_through(formula, broadcast(x, broadcast_shapes(gradient.shape(), x.shape())),
                          gradient);
}

Outcome define_gelu_backward(const Arguments& a) {
  const Promoted x(Rule::Float, {a["grad_output"].operand(), a["input"].operand()});
  return x.finish(backward_of(gelu_formula(a), x[0], x[1]));
}

Val above_threshold(Val gradient, Val x, Factor limit) { return choose(x <= limit, 0, gradient); }

Val rectify(Val x) {
  return with_gradient(max(x, 0), x,
                       [](Val gradient, Val y) { return above_threshold(gradient, y, 0); });
}

/// `linear` where the condition holds, and else `curve(x)`. The curve may overflow where it is not
/// taken, and that must not reach the gradient.
Val linear_where(Val condition, Val linear, Val x, const std::function<Val(Val)>& curve) {
  return differentiated_as(choose(condition, linear, curve(x)), [=] {
    return choose(condition, linear, curve(choose(condition, 0, x)));
  });
}

Val exponential_unit(Val x, Val alpha) {
  return linear_where(x > 0, x, x, [=](Val low) { return alpha * expm1(low); });
}

Val continuous_unit(Val x, Val alpha) {
  return linear_where(x > 0, x, x, [=](Val low) { return alpha * expm1(low / alpha); });
}

Val scaled_elu(Val x) {
  constexpr double kAlpha = 1.6732632423543772, kScale = 1.0507009873554805;
  return linear_where(x > 0, x * kScale, x, [](Val low) { return expm1(low) * (kAlpha * kScale); });
}

Val soft_plus(Val x, Val beta, Val threshold) {
  const Val scaled = x * beta;
  return linear_where(scaled > threshold, x, scaled,
                      [=](Val low) { return log1p(exp(low)) / beta; });
}

Val log_sigmoid(Val x) {
  return with_gradient(min(x, 0) - log1p(exp(-abs(x))), x,
                       [=](Val gradient, Val) { return gradient * sigmoid(-x); });
}

Val mish(Val x) {
  return x * tanh(with_gradient(log1p(exp(x)), x,
                                [=](Val gradient, Val) { return gradient * sigmoid(x); }));
}

Val soft_shrink(Val x, Val lambda) {
  return differentiated_as(x - min(max(x, -lambda), lambda), [=] {
    return choose(x > lambda, x - lambda, choose(x < -lambda, x + lambda, 0));
  });
}

Val up_to_six(Val x) { return clamp(x, constant(x.dtype(), 0), constant(x.dtype(), 6)); }
Val hard_sigmoid(Val x) { return up_to_six(x + 3) / 6; }

/// Integers keep their dtype, and so their bounds are truncated.
Outcome define_hardtanh(const Arguments& a) {
  const Promoted x(Rule::Number, {a["input"].operand()});
  const Val low = nearest(a["min_val"].operand(), x[0].dtype());
  const Val high = nearest(a["max_val"].operand(), x[0].dtype());
  a["min_val"].require_lower_bound_of(x.dtype());
  a["max_val"].require_upper_bound_of(x.dtype());
  return x.finish(clamp(x[0], low, high));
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
      pointwise("logsigmoid(input)", Rule::Float, log_sigmoid),
      pointwise("relu(input)", Rule::Number, rectify),
      pointwise("relu6(input)", Rule::Number, up_to_six),
      pointwise("leaky_relu(input, negative_slope=0.01)", Rule::Float,
                [](Val x, Val slope) { return choose(x > 0, x, x * slope); }),
      pointwise("elu(input, alpha=1.0)", Rule::Float, exponential_unit),
      pointwise("celu(input, alpha=1.0)", Rule::Float, continuous_unit),
      pointwise("selu(input)", Rule::Float, scaled_elu),
      {"gelu(input, approximate='none')", define_gelu},
      pointwise("silu(input)", Rule::Float, swish),
      pointwise("mish(input)", Rule::Float, mish),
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
      pointwise("silu_backward(grad_output, input)", Rule::Float,
                [](Val grad, Val x) { return backward_of(swish, grad, x); }),
      pointwise("sigmoid_backward(grad_output, output)", Rule::Float,
                [](Val grad, Val y) { return grad * (1 - y) * y; }),
      pointwise("tanh_backward(grad_output, output)", Rule::Float,
                [](Val grad, Val y) { return grad * (1 - y * y); }),
      pointwise("threshold_backward(grad_output, input, threshold)", Rule::Number,
                [](Val grad, Val x, Val limit) { return above_threshold(grad, x, limit); }),
  };
}

}  // namespace polywell::frontend
