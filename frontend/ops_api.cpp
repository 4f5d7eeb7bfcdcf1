// The functions of ops.h. Each only passes its arguments to the op table.

#include "polywell/call.h"
#include "polywell/ops.h"
#include "support/error.h"
#include "support/overloaded.h"

namespace polywell {
namespace {

/// Converts any parameter of ops.h to a Value.
struct Passed {
  template <class Plain>
    requires std::convertible_to<Plain, Value>
  Passed(const Plain& plain) : value(plain) {}
  template <class Item>
  Passed(const std::optional<Item>& item) : value(item ? Value(*item) : Value()) {}
  Passed(const Axes& axes) : value(axes.list) {}
  Passed(KeepDim keep) : value(keep == keepdim) {}
  Passed(const Operand& operand)
      : value(match(
            operand.value, [](std::monostate) { return Value(); },
            [](const auto& held) { return Value(held); })) {}
  Passed(const std::vector<Operand>& operands) {
    Value::List list;
    for (const Operand& operand : operands) list.push_back(Passed(operand).value);
    value = std::move(list);
  }

  Value value;
};

using PassedList = std::initializer_list<Passed>;

Value or_none(const Axes& axes) { return axes.list.empty() ? Value() : Value(axes.list); }

std::vector<Tensor> many(std::string_view op, Location at, PassedList passed) {
  std::vector<Value> arguments;
  for (const Passed& argument : passed) arguments.push_back(argument.value);
  const Value result = call(op, arguments, {}, at);
  if (const auto* tensor = result.as<Tensor>()) return {*tensor};
  std::vector<Tensor> tensors;
  for (const Value& item : *result.as<Value::List>()) tensors.push_back(*item.as<Tensor>());
  return tensors;
}

Tensor one(std::string_view op, Location at, PassedList passed) { return many(op, at, passed)[0]; }

TensorPair two(std::string_view op, Location at, PassedList passed) {
  const std::vector<Tensor> results = many(op, at, passed);
  return {results[0], results[1]};
}

TensorTriple three(std::string_view op, Location at, PassedList passed) {
  const std::vector<Tensor> results = many(op, at, passed);
  return {results[0], results[1], results[2]};
}

Tensor unary(std::string_view op, const Operand& x) { return one(op, x.location, {x}); }

Tensor binary(std::string_view op, const Operand& a, const Operand& b) {
  return one(op, a.location, {a, b});
}

}  // namespace

void detail::require_same_length(std::initializer_list<size_t> lengths) {
  for (const size_t length : lengths) {
    if (length != *lengths.begin()) {
      fail("foreach: the lists have {} and {} tensors", *lengths.begin(), length);
    }
  }
}

Tensor neg(const Operand& x) { return unary("neg", x); }
Tensor abs(const Operand& x) { return unary("abs", x); }
Tensor sign(const Operand& x) { return unary("sign", x); }
Tensor square(const Operand& x) { return unary("square", x); }
Tensor reciprocal(const Operand& x) { return unary("reciprocal", x); }
Tensor sqrt(const Operand& x) { return unary("sqrt", x); }
Tensor rsqrt(const Operand& x) { return unary("rsqrt", x); }
Tensor floor(const Operand& x) { return unary("floor", x); }
Tensor ceil(const Operand& x) { return unary("ceil", x); }
Tensor trunc(const Operand& x) { return unary("trunc", x); }
Tensor frac(const Operand& x) { return unary("frac", x); }
Tensor exp(const Operand& x) { return unary("exp", x); }
Tensor exp2(const Operand& x) { return unary("exp2", x); }
Tensor expm1(const Operand& x) { return unary("expm1", x); }
Tensor log(const Operand& x) { return unary("log", x); }
Tensor log2(const Operand& x) { return unary("log2", x); }
Tensor log10(const Operand& x) { return unary("log10", x); }
Tensor log1p(const Operand& x) { return unary("log1p", x); }
Tensor sin(const Operand& x) { return unary("sin", x); }
Tensor cos(const Operand& x) { return unary("cos", x); }
Tensor tan(const Operand& x) { return unary("tan", x); }
Tensor asin(const Operand& x) { return unary("asin", x); }
Tensor acos(const Operand& x) { return unary("acos", x); }
Tensor atan(const Operand& x) { return unary("atan", x); }
Tensor sinh(const Operand& x) { return unary("sinh", x); }
Tensor cosh(const Operand& x) { return unary("cosh", x); }
Tensor tanh(const Operand& x) { return unary("tanh", x); }
Tensor asinh(const Operand& x) { return unary("asinh", x); }
Tensor acosh(const Operand& x) { return unary("acosh", x); }
Tensor atanh(const Operand& x) { return unary("atanh", x); }
Tensor erf(const Operand& x) { return unary("erf", x); }
Tensor erfc(const Operand& x) { return unary("erfc", x); }
Tensor lgamma(const Operand& x) { return unary("lgamma", x); }
Tensor erfinv(const Operand& x) { return unary("erfinv", x); }
Tensor isnan(const Operand& x) { return unary("isnan", x); }
Tensor isinf(const Operand& x) { return unary("isinf", x); }
Tensor isposinf(const Operand& x) { return unary("isposinf", x); }
Tensor isneginf(const Operand& x) { return unary("isneginf", x); }
Tensor isfinite(const Operand& x) { return unary("isfinite", x); }
Tensor signbit(const Operand& x) { return unary("signbit", x); }
Tensor logical_not(const Operand& x) { return unary("logical_not", x); }
Tensor bitwise_not(const Operand& x) { return unary("bitwise_not", x); }
Tensor sigmoid(const Operand& x) { return unary("sigmoid", x); }
Tensor logsigmoid(const Operand& x) { return unary("logsigmoid", x); }
Tensor relu(const Operand& x) { return unary("relu", x); }
Tensor relu6(const Operand& x) { return unary("relu6", x); }
Tensor selu(const Operand& x) { return unary("selu", x); }
Tensor silu(const Operand& x) { return unary("silu", x); }
Tensor mish(const Operand& x) { return unary("mish", x); }
Tensor softsign(const Operand& x) { return unary("softsign", x); }
Tensor hardsigmoid(const Operand& x) { return unary("hardsigmoid", x); }
Tensor hardswish(const Operand& x) { return unary("hardswish", x); }
Tensor tanhshrink(const Operand& x) { return unary("tanhshrink", x); }
Tensor allow_alias(const Operand& x) { return unary("allow_alias", x); }

Tensor mul(const Operand& a, const Operand& b) { return binary("mul", a, b); }
Tensor floor_divide(const Operand& a, const Operand& b) { return binary("floor_divide", a, b); }
Tensor remainder(const Operand& a, const Operand& b) { return binary("remainder", a, b); }
Tensor fmod(const Operand& a, const Operand& b) { return binary("fmod", a, b); }
Tensor copysign(const Operand& a, const Operand& b) { return binary("copysign", a, b); }
Tensor hypot(const Operand& a, const Operand& b) { return binary("hypot", a, b); }
Tensor maximum(const Operand& a, const Operand& b) { return binary("maximum", a, b); }
Tensor minimum(const Operand& a, const Operand& b) { return binary("minimum", a, b); }
Tensor fmax(const Operand& a, const Operand& b) { return binary("fmax", a, b); }
Tensor fmin(const Operand& a, const Operand& b) { return binary("fmin", a, b); }
Tensor logaddexp(const Operand& a, const Operand& b) { return binary("logaddexp", a, b); }
Tensor eq(const Operand& a, const Operand& b) { return binary("eq", a, b); }
Tensor ne(const Operand& a, const Operand& b) { return binary("ne", a, b); }
Tensor lt(const Operand& a, const Operand& b) { return binary("lt", a, b); }
Tensor le(const Operand& a, const Operand& b) { return binary("le", a, b); }
Tensor gt(const Operand& a, const Operand& b) { return binary("gt", a, b); }
Tensor ge(const Operand& a, const Operand& b) { return binary("ge", a, b); }
Tensor logical_and(const Operand& a, const Operand& b) { return binary("logical_and", a, b); }
Tensor logical_or(const Operand& a, const Operand& b) { return binary("logical_or", a, b); }
Tensor logical_xor(const Operand& a, const Operand& b) { return binary("logical_xor", a, b); }
Tensor bitwise_and(const Operand& a, const Operand& b) { return binary("bitwise_and", a, b); }
Tensor bitwise_or(const Operand& a, const Operand& b) { return binary("bitwise_or", a, b); }
Tensor bitwise_xor(const Operand& a, const Operand& b) { return binary("bitwise_xor", a, b); }
Tensor bitwise_left_shift(const Operand& a, const Operand& b) {
  return binary("bitwise_left_shift", a, b);
}
Tensor bitwise_right_shift(const Operand& a, const Operand& b) {
  return binary("bitwise_right_shift", a, b);
}
Tensor matmul(const Operand& a, const Operand& b) { return binary("matmul", a, b); }

Tensor add(const Operand& a, const Operand& b, const Operand& alpha) {
  return one("add", a.location, {a, b, alpha});
}

Tensor sub(const Operand& a, const Operand& b, const Operand& alpha) {
  return one("sub", a.location, {a, b, alpha});
}

Tensor div(const Operand& a, const Operand& b, std::string_view rounding_mode) {
  return one("div", a.location, {a, b, rounding_mode.empty() ? Value() : Value(rounding_mode)});
}

Tensor pow(const Operand& base, const Operand& exponent) {
  return one("pow", base.location, {base, exponent});
}

Tensor clamp(const Operand& x, const Operand& low, const Operand& high) {
  return one("clamp", x.location, {x, low, high});
}

Tensor lerp(const Operand& start, const Operand& end, const Operand& weight) {
  return one("lerp", start.location, {start, end, weight});
}

Tensor addcmul(const Operand& x, const Operand& a, const Operand& b, const Operand& value) {
  return one("addcmul", x.location, {x, a, b, value});
}

Tensor addcdiv(const Operand& x, const Operand& a, const Operand& b, const Operand& value) {
  return one("addcdiv", x.location, {x, a, b, value});
}

Tensor round(const Operand& x, int decimals) { return one("round", x.location, {x, decimals}); }

Tensor atan2(const Operand& y, const Operand& x) { return one("atan2", y.location, {y, x}); }

Tensor xlogy(const Operand& x, const Operand& y) { return one("xlogy", x.location, {x, y}); }

Tensor logit(const Operand& x, const Operand& eps) { return one("logit", x.location, {x, eps}); }

Tensor where(const Operand& condition, const Operand& a, const Operand& b) {
  return one("where", condition.location, {condition, a, b});
}

Tensor masked_fill(const Operand& x, const Operand& mask, const Operand& value) {
  return one("masked_fill", x.location, {x, mask, value});
}

Tensor nan_to_num(const Operand& x, const Operand& nan, const Operand& posinf,
                  const Operand& neginf) {
  return one("nan_to_num", x.location, {x, nan, posinf, neginf});
}

Tensor cast(const Operand& x, DType dtype, bool saturate) {
  return one("cast", x.location, {x, dtype, saturate});
}

Tensor bitcast(const Operand& x, DType dtype) { return one("bitcast", x.location, {x, dtype}); }

Tensor leaky_relu(const Operand& x, const Operand& negative_slope) {
  return one("leaky_relu", x.location, {x, negative_slope});
}

Tensor elu(const Operand& x, const Operand& alpha) { return one("elu", x.location, {x, alpha}); }

Tensor celu(const Operand& x, const Operand& alpha) { return one("celu", x.location, {x, alpha}); }

Tensor gelu(const Operand& x, std::string_view approximate) {
  return one("gelu", x.location, {x, approximate});
}

Tensor softplus(const Operand& x, const Operand& beta, const Operand& threshold) {
  return one("softplus", x.location, {x, beta, threshold});
}

Tensor hardtanh(const Operand& x, const Operand& low, const Operand& high) {
  return one("hardtanh", x.location, {x, low, high});
}

Tensor hardshrink(const Operand& x, const Operand& lambda) {
  return one("hardshrink", x.location, {x, lambda});
}

Tensor softshrink(const Operand& x, const Operand& lambda) {
  return one("softshrink", x.location, {x, lambda});
}

Tensor threshold(const Operand& x, const Operand& limit, const Operand& value) {
  return one("threshold", x.location, {x, limit, value});
}

Tensor glu(const Operand& x, int axis) { return one("glu", x.location, {x, axis}); }

Tensor reshape(const Operand& x, const Shape& shape) {
  return one("reshape", x.location, {x, shape});
}

Tensor flatten(const Operand& x, int first, int last) {
  return one("flatten", x.location, {x, first, last});
}

Tensor unflatten(const Operand& x, int axis, const Shape& sizes) {
  return one("unflatten", x.location, {x, axis, sizes});
}

Tensor squeeze(const Operand& x, const Axes& axes) {
  return one("squeeze", x.location, {x, or_none(axes)});
}

Tensor unsqueeze(const Operand& x, int axis) { return one("unsqueeze", x.location, {x, axis}); }

Tensor permute(const Operand& x, const Axes& order) {
  return one("permute", x.location, {x, order});
}

Tensor transpose(const Operand& x, int a, int b) { return one("transpose", x.location, {x, a, b}); }

Tensor expand(const Operand& x, const Shape& shape) {
  return one("expand", x.location, {x, shape});
}

Tensor repeat(const Operand& x, const Shape& repeats) {
  return one("repeat", x.location, {x, repeats});
}

Tensor slice(const Operand& x, int axis, const Size& start, const std::optional<Size>& end,
             const Size& step) {
  return one("slice", x.location, {x, axis, start, end, step});
}

Tensor select(const Operand& x, int axis, const Size& index) {
  return one("select", x.location, {x, axis, index});
}

std::vector<Tensor> split(const Operand& x, const Size& size, int axis) {
  return many("split", x.location, {x, size, axis});
}

std::vector<Tensor> split_with_sizes(const Operand& x, const Shape& sizes, int axis) {
  return many("split_with_sizes", x.location, {x, sizes, axis});
}

std::vector<Tensor> chunk(const Operand& x, int chunks, int axis) {
  return many("chunk", x.location, {x, chunks, axis});
}

Tensor cat(const std::vector<Tensor>& parts, int axis, Location at) {
  return one("cat", at, {parts, axis});
}

Tensor stack(const std::vector<Tensor>& parts, int axis, Location at) {
  return one("stack", at, {parts, axis});
}

Tensor flip(const Operand& x, const Axes& axes) { return one("flip", x.location, {x, axes}); }

Tensor roll(const Operand& x, const Shape& shifts, const Axes& axes) {
  return one("roll", x.location, {x, shifts, or_none(axes)});
}

Tensor tril(const Operand& x, const Size& diagonal) {
  return one("tril", x.location, {x, diagonal});
}

Tensor triu(const Operand& x, const Size& diagonal) {
  return one("triu", x.location, {x, diagonal});
}

Tensor pad(const Operand& x, const Shape& amounts, std::string_view mode, const Operand& value) {
  return one("pad", x.location, {x, amounts, mode, value});
}

Tensor index_select(const Operand& x, int axis, const Operand& index) {
  return one("index_select", x.location, {x, axis, index});
}

Tensor gather(const Operand& x, int axis, const Operand& index) {
  return one("gather", x.location, {x, axis, index});
}

Tensor embedding(const Operand& ids, const Operand& table) {
  return one("embedding", ids.location, {ids, table});
}

Tensor full(const Shape& shape, const Operand& value, std::optional<DType> dtype) {
  return one("full", value.location, {shape, value, dtype});
}

Tensor zeros(const Shape& shape, DType dtype, Location at) {
  return one("zeros", at, {shape, dtype});
}

Tensor ones(const Shape& shape, DType dtype, Location at) {
  return one("ones", at, {shape, dtype});
}

Tensor arange(const Operand& end, std::optional<DType> dtype) {
  return one("arange", end.location, {0, end, 1, dtype});
}

Tensor arange(const Operand& start, const Operand& end, const Operand& step,
              std::optional<DType> dtype) {
  return one("arange", start.location, {start, end, step, dtype});
}

Tensor eye(const Size& rows, const Size& columns, DType dtype, Location at) {
  return one("eye", at, {rows, columns, dtype});
}

Tensor tensor(const std::vector<Operand>& values, std::optional<DType> dtype, Location at) {
  return one("tensor", at, {values, dtype});
}

Tensor rand(const Shape& shape, DType dtype, Location at) {
  return one("rand", at, {shape, dtype});
}

Tensor randn(const Shape& shape, DType dtype, Location at) {
  return one("randn", at, {shape, dtype});
}

Tensor randint(const Operand& low, const Operand& high, const Shape& shape, DType dtype) {
  return one("randint", low.location, {low, high, shape, dtype});
}

Tensor dropout(const Operand& x, const Operand& p, bool training) {
  return one("dropout", x.location, {x, p, training});
}

Tensor sum(const Operand& x, const Axes& axes, KeepDim keep) {
  return one("sum", x.location, {x, axes, keep});
}

Tensor prod(const Operand& x, const Axes& axes, KeepDim keep) {
  return one("prod", x.location, {x, axes, keep});
}

Tensor mean(const Operand& x, const Axes& axes, KeepDim keep) {
  return one("mean", x.location, {x, axes, keep});
}

Tensor amax(const Operand& x, const Axes& axes, KeepDim keep) {
  return one("amax", x.location, {x, axes, keep});
}

Tensor amin(const Operand& x, const Axes& axes, KeepDim keep) {
  return one("amin", x.location, {x, axes, keep});
}

Tensor argmax(const Operand& x, const Axes& axes, KeepDim keep) {
  return one("argmax", x.location, {x, axes, keep});
}

Tensor argmin(const Operand& x, const Axes& axes, KeepDim keep) {
  return one("argmin", x.location, {x, axes, keep});
}

Tensor any(const Operand& x, const Axes& axes, KeepDim keep) {
  return one("any", x.location, {x, or_none(axes), keep});
}

Tensor all(const Operand& x, const Axes& axes, KeepDim keep) {
  return one("all", x.location, {x, or_none(axes), keep});
}

Tensor logsumexp(const Operand& x, const Axes& axes, KeepDim keep) {
  return one("logsumexp", x.location, {x, axes, keep});
}

Tensor var(const Operand& x, const Axes& axes, double correction, KeepDim keep) {
  return one("var", x.location, {x, axes, Value(), keep, correction});
}

Tensor stddev(const Operand& x, const Axes& axes, double correction, KeepDim keep) {
  return one("std", x.location, {x, axes, Value(), keep, correction});
}

TensorPair var_mean(const Operand& x, const Axes& axes, double correction, KeepDim keep) {
  return two("var_mean", x.location, {x, axes, Value(), keep, correction});
}

Tensor softmax(const Operand& x, int axis) { return one("softmax", x.location, {x, axis}); }

Tensor log_softmax(const Operand& x, int axis) { return one("log_softmax", x.location, {x, axis}); }

Tensor layer_norm(const Operand& x, const Shape& shape, const Operand& weight, const Operand& bias,
                  const Operand& eps) {
  return one("layer_norm", x.location, {x, shape, weight, bias, eps});
}

Tensor rms_norm(const Operand& x, const Shape& shape, const Operand& weight, const Operand& eps) {
  return one("rms_norm", x.location, {x, shape, weight, eps});
}

Tensor batch_norm(const Operand& x, const Operand& running_mean, const Operand& running_var,
                  const Operand& weight, const Operand& bias, bool training,
                  const Operand& momentum, const Operand& eps) {
  return one("batch_norm", x.location,
             {x, running_mean, running_var, weight, bias, training, momentum, eps});
}

Tensor instance_norm(const Operand& x, const Operand& running_mean, const Operand& running_var,
                     const Operand& weight, const Operand& bias, bool use_input_stats,
                     const Operand& momentum, const Operand& eps) {
  return one("instance_norm", x.location,
             {x, running_mean, running_var, weight, bias, use_input_stats, momentum, eps});
}

Tensor group_norm(const Operand& x, const Size& groups, const Operand& weight, const Operand& bias,
                  const Operand& eps) {
  return one("group_norm", x.location, {x, groups, weight, bias, eps});
}

Tensor cross_entropy(const Operand& logits, const Operand& target, const Operand& weight,
                     std::string_view reduction, int64_t ignore_index, double label_smoothing) {
  return one("cross_entropy", logits.location,
             {logits, target, weight, Value(), ignore_index, Value(), reduction, label_smoothing});
}

TensorTriple native_layer_norm(const Operand& x, const Shape& shape, const Operand& weight,
                               const Operand& bias, const Operand& eps) {
  return three("native_layer_norm", x.location, {x, shape, weight, bias, eps});
}

TensorPair native_rms_norm(const Operand& x, const Shape& shape, const Operand& weight,
                           const Operand& eps) {
  return two("native_rms_norm", x.location, {x, shape, weight, eps});
}

TensorTriple native_batch_norm(const Operand& x, const Operand& weight, const Operand& bias,
                               const Operand& running_mean, const Operand& running_var,
                               bool training, const Operand& momentum, const Operand& eps) {
  return three("native_batch_norm", x.location,
               {x, weight, bias, running_mean, running_var, training, momentum, eps});
}

TensorTriple native_group_norm(const Operand& x, const Size& groups, const Operand& weight,
                               const Operand& bias, const Operand& eps) {
  return three("native_group_norm", x.location,
               {x, weight, bias, Value(), Value(), Value(), groups, eps});
}

Tensor gelu_backward(const Operand& grad, const Operand& x, std::string_view approximate) {
  return one("gelu_backward", grad.location, {grad, x, approximate});
}

Tensor silu_backward(const Operand& grad, const Operand& x) {
  return one("silu_backward", grad.location, {grad, x});
}

Tensor sigmoid_backward(const Operand& grad, const Operand& result) {
  return one("sigmoid_backward", grad.location, {grad, result});
}

Tensor tanh_backward(const Operand& grad, const Operand& result) {
  return one("tanh_backward", grad.location, {grad, result});
}

Tensor threshold_backward(const Operand& grad, const Operand& x, const Operand& limit) {
  return one("threshold_backward", grad.location, {grad, x, limit});
}

Tensor softmax_backward(const Operand& grad, const Operand& result, int axis) {
  return one("softmax_backward", grad.location, {grad, result, axis});
}

Tensor log_softmax_backward(const Operand& grad, const Operand& result, int axis) {
  return one("log_softmax_backward", grad.location, {grad, result, axis});
}

TensorTriple layer_norm_backward(const Operand& grad, const Operand& x, const Shape& shape,
                                 const Operand& mean, const Operand& rstd, const Operand& weight) {
  return three("layer_norm_backward", grad.location, {grad, x, shape, mean, rstd, weight});
}

TensorPair rms_norm_backward(const Operand& grad, const Operand& x, const Shape& shape,
                             const Operand& rstd, const Operand& weight) {
  return two("rms_norm_backward", grad.location, {grad, x, shape, rstd, weight});
}

TensorTriple batch_norm_backward(const Operand& grad, const Operand& x, const Operand& mean,
                                 const Operand& rstd, const Operand& weight) {
  return three("batch_norm_backward", grad.location,
               {grad, x, weight, Value(), Value(), mean, rstd});
}

TensorTriple group_norm_backward(const Operand& grad, const Operand& x, const Size& groups,
                                 const Operand& mean, const Operand& rstd, const Operand& weight) {
  return three("group_norm_backward", grad.location,
               {grad, x, mean, rstd, weight, Value(), Value(), Value(), groups});
}

TensorTriple instance_norm_backward(const Operand& grad, const Operand& x, const Operand& weight,
                                    const Operand& eps) {
  return three("instance_norm_backward", grad.location, {grad, x, weight, eps});
}

Tensor cross_entropy_backward(const Operand& grad, const Operand& logits, const Operand& target,
                              const Operand& weight, std::string_view reduction,
                              int64_t ignore_index, double label_smoothing) {
  return one("cross_entropy_backward", grad.location,
             {grad, logits, target, weight, ignore_index, reduction, label_smoothing});
}

Tensor linear(const Operand& x, const Operand& weight, const Operand& bias) {
  return one("linear", x.location, {x, weight, bias});
}

std::vector<Tensor> external(std::string_view name, const std::vector<Tensor>& operands,
                             const std::vector<Shape>& shapes, const std::vector<DType>& dtypes,
                             bool takes_strides, Location at) {
  return many("external", at, {name, operands, shapes, dtypes, takes_strides});
}

Tensor update(const Operand& argument, const Operand& value) {
  return one("update", argument.location, {argument, value});
}

std::vector<Tensor> update(const std::vector<Tensor>& arguments, const std::vector<Tensor>& values,
                           Location at) {
  return foreach ([&](const Tensor& argument,
                      const Tensor& value) { return one("update", at, {argument, value}); },
                  arguments, values);
}

Tensor with_memory_order(const Operand& x, const Axes& order) {
  return one("with_memory_order", x.location, {x, order});
}

}  // namespace polywell
