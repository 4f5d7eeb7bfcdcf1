// One derivative for each scalar op.

#include <limits>
#include <numbers>

#include "frontend/gradient/adjoints.h"
#include "frontend/gradient/gradient.h"
#include "support/error.h"

namespace polywell::frontend {
namespace {

using enum ir::ScalarOp;
using std::numbers::inv_sqrtpi, std::numbers::ln10, std::numbers::ln2, std::numbers::pi;

/// By its asymptotic series from 10 on, a recurrence below that, and reflection below 0.
Val digamma(Val x) {
  constexpr int kSteps = 10;
  // Bernoulli's B(2k) / 2k, from k = 7 down.
  constexpr double kSeries[] = {1.0 / 12,  -691.0 / 32760, 1.0 / 132, -1.0 / 240,
                                1.0 / 252, -1.0 / 120,     1.0 / 12};
  const Val reflects = x < 0, positive = choose(reflects, 1 - x, x);
  const Val far = positive + kSteps, square = 1 / (far * far);
  Val series = constant(x.dtype(), 0);
  for (const double coefficient : kSeries) series = (series + coefficient) * square;
  Val result = log(far) - 0.5 / far - series;
  for (int step = kSteps - 1; step >= 0; --step) result = result - 1 / (positive + step);

  const Val fraction = choose(reflects, x - map(Round, x), 0.25);
  const Val reflected = choose(fraction == 0, std::numeric_limits<double>::quiet_NaN(),
                               result - pi / map(Tan, pi * fraction));
  return choose(reflects, reflected, result);
}

/// For y = op(x), and the gradient g of y.
Val unary_gradient(ir::ScalarOp op, Val g, Val x, Val y) {
  switch (op) {
    case Cast: return g;
    case Neg: return -g;
    case Abs: return g * sign_of(x);
    case Reciprocal: return -g * (y * y);
    case Sqrt: return g / (2 * y);
    case Rsqrt: return -0.5 * g * (y * y * y);
    case Exp: return g * y;
    case Exp2: return g * y * ln2;
    case Expm1: return g * exp(x);
    case Log: return g / x;
    case Log2: return g / (x * ln2);
    case Log10: return g / (x * ln10);
    case Log1p: return g / (x + 1);
    case Sigmoid: return g * (1 - y) * y;
    case Sin: return g * map(Cos, x);
    case Cos: return -g * map(Sin, x);
    case Tan: return g * (1 + y * y);
    case Asin: return g * rsqrt((1 - x) * (1 + x));
    case Acos: return -g * rsqrt((1 - x) * (1 + x));
    case Atan: return g / (x * x + 1);
    case Sinh: return g * map(Cosh, x);
    case Cosh: return g * map(Sinh, x);
    case Tanh: return g * (1 - y * y);
    case Asinh: return g * rsqrt(x * x + 1);
    case Acosh: return g * rsqrt((x - 1) * (x + 1));
    case Atanh: return g / ((1 - x) * (1 + x));
    case Erf: return g * (2 * inv_sqrtpi * exp(-(x * x)));
    case Erfc: return g * (-2 * inv_sqrtpi * exp(-(x * x)));
    case Erfinv: return g * (0.5 / inv_sqrtpi * exp(y * y));
    case Lgamma: return g * digamma(x);
    default: internal_error("a scalar op has no row among the derivatives");
  }
}

/// For y = op(a, b), with respect to a or else to b.
Val binary_gradient(ir::ScalarOp op, bool is_left, Val g, Val a, Val b, Val y) {
  const Val own = is_left ? a : b, other = is_left ? b : a;
  switch (op) {
    case Add: return g;
    case Sub: return is_left ? g : -g;
    case Mul: return g * other;
    case Div: return is_left ? g / b : -(g / b) * y;
    case Remainder: return is_left ? g : -g * map(FloorDiv, a, b);
    case Fmod: return is_left ? g : -g * map(Trunc, a / b);
    case Pow:
      return is_left ? choose(b == 0, 0, g * (b * map(Pow, a, b - 1)))
                     : g * choose((a == 0) & (b >= 0), 0, y * log(a));
    case Max: return choose(own < other, 0, choose(a == b, 0.5 * g, g));
    case Min: return choose(own > other, 0, choose(a == b, 0.5 * g, g));
    case Copysign: return g * (sign_of(a) * sign_of(y));
    case Hypot: return g * (own / y);
    case Atan2: {
      const Val square = a * a + b * b;
      return g * (is_left ? b : -a) * choose(square == 0, 0, 1 / square);
    }
    default: internal_error("a scalar op has no row among the derivatives");
  }
}

bool is_flat_in(ir::ScalarOp op, int operand) {
  return op == Floor || op == Ceil || op == Trunc || op == Round || op == FloorDiv ||
         (op == Copysign && operand == 1);
}

}  // namespace

void differentiate(const ir::Map& map, const Backward& at) {
  const ir::ScalarOp op = map.op;
  const Val g = at.gradient;
  if (op == Bitcast) refuse_gradient(at.node);
  if (op == Where) {
    at.send(1, [&] { return choose(at.operand(0), g, 0); });
    at.send(2, [&] { return choose(at.operand(0), 0, g); });
    return;
  }
  const int operands = ir::info(op).operands;
  for (int k = 0; k < operands; ++k) {
    if (is_flat_in(op, k)) continue;
    at.send(k, [&] {
      return operands == 1
                 ? unary_gradient(op, g, at.operand(0), at.result)
                 : binary_gradient(op, k == 0, g, at.operand(0), at.operand(1), at.result);
    });
  }
}

}  // namespace polywell::frontend
