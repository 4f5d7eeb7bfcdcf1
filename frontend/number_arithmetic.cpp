#include "frontend/number_arithmetic.h"

#include <algorithm>
#include <cmath>

#include "frontend/trace_state.h"
#include "support/error.h"

namespace polywell::frontend {
namespace {

std::optional<int64_t> as_integer(const Value& value) {
  if (const auto* flag = value.as<bool>()) return *flag;
  if (const auto* integer = value.as<int64_t>()) return *integer;
  const auto* size = value.as<Size>();
  return size != nullptr && !size->is_symbolic() ? std::optional(size->value()) : std::nullopt;
}

std::optional<double> as_real(const Value& value) {
  const auto* real = value.as<double>();
  return real != nullptr ? *real : std::optional<double>(as_integer(value));
}

std::optional<Size> as_size(const Value& value) {
  const auto* size = value.as<Size>();
  return size != nullptr ? *size : std::optional<Size>(as_integer(value));
}

int64_t fitting(__int128_t value) {
  if (value != static_cast<int64_t>(value)) fail("the result is out of the range of i64");
  return static_cast<int64_t>(value);
}

int64_t integer_power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  // From here on the powers of 0, 1 and -1 repeat, and all others have overflowed.
  for (int64_t k = std::min(exponent, 64 + exponent % 2); k > 0; --k) {
    result = fitting(__int128_t{result} * base);
  }
  return result;
}

std::optional<Value> on_integers(std::string_view op, __int128_t a, int64_t b) {
  if (op == "add") return fitting(a + b);
  if (op == "sub") return fitting(a - b);
  if (op == "mul") return fitting(a * b);
  if (op == "pow" && b >= 0) return integer_power(fitting(a), b);
  if (op == "min") return std::min(fitting(a), b);
  if (op == "max") return std::max(fitting(a), b);
  if (op == "bitwise_left_shift" && b >= 0) return fitting(a << std::min<int64_t>(b, 64));
  if (op == "bitwise_right_shift" && b >= 0) return fitting(a >> std::min<int64_t>(b, 64));
  if (op != "floor_divide" && op != "remainder") return std::nullopt;
  if (b == 0) fail("division by zero");
  const __int128_t rest = (a % b + b) % b;
  return fitting(op == "remainder" ? rest : (a - rest) / b);
}

std::optional<Value> on_reals(std::string_view op, double a, double b) {
  if (op == "add") return a + b;
  if (op == "sub") return a - b;
  if (op == "mul") return a * b;
  if (op == "div") return a / b;
  if (op == "pow") return std::pow(a, b);
  return std::nullopt;
}

std::optional<Value> on_sizes(std::string_view op, const Size& a, const Size& b) {
  if (op == "add") return a + b;
  if (op == "sub") return a - b;
  if (op == "mul") return a * b;
  if (op == "floor_divide") return a / b;
  if (op == "remainder") return a % b;
  if (op == "pow" && !b.is_symbolic() && b.value() >= 0 && b.value() <= 8) {
    Size power = 1;
    for (int64_t k = 0; k < b.value(); ++k) power = power * a;
    return power;
  }
  if (op != "min" && op != "max") return std::nullopt;
  // As a correction to b, which also holds the result to the limits on sizes.
  const ir::Expr excess = Trace::expr_of(a - b);
  return b + Trace::size_of(op == "min" ? ir::min(excess, 0) : ir::max(excess, 0));
}

}  // namespace

std::optional<Value> compute_now(std::string_view op, std::span<const Value> operands) {
  if (op == "neg") return compute_now("mul", std::vector<Value>{operands[0], -1});
  if (operands.size() != 2) return std::nullopt;
  const Value &a = operands[0], &b = operands[1];
  if (as_integer(a) && as_integer(b)) {
    if (auto result = on_integers(op, *as_integer(a), *as_integer(b))) return result;
  }
  if (as_real(a) && as_real(b)) return on_reals(op, *as_real(a), *as_real(b));
  if (as_size(a) && as_size(b)) return on_sizes(op, *as_size(a), *as_size(b));
  return std::nullopt;
}

}  // namespace polywell::frontend
