// Tensors made from sizes and numbers.

#include <cmath>

#include "frontend/limits.h"
#include "frontend/promotion.h"
#include "support/error.h"

namespace polywell::frontend {
namespace {

using ir::Expr;

Val number_of(const Argument& argument) {
  const Val value = argument.operand();
  if (value.rank() > 0) argument.refuse("a number");
  return value;
}

Outcome define_full(const Arguments& a) {
  const Val value = number_of(a["fill_value"]);
  const DType dtype = a["dtype"].dtype_or(result_dtype({&value, 1}));
  a["fill_value"].require_within(dtype);
  return broadcast(convert(value, dtype), settle(a["size"].extents()));
}

Val filled(const Arguments& a, double value) {
  return constant(a["dtype"].dtype_or(f32), value, settle(a["size"].extents()));
}

Val filled_like(const Arguments& a, Val value) {
  const Val model = a["input"].tensor();
  return broadcast(convert(value, a["dtype"].dtype_or(model.dtype())), model.shape());
}

Outcome define_full_like(const Arguments& a) {
  const Val result = filled_like(a, number_of(a["fill_value"]));
  a["fill_value"].require_within(result.dtype());
  return result;
}

constexpr std::string_view kWrongWay = "the step does not lead from the start to the end";
constexpr std::string_view kTooLong = "the range passes the limit of 2^48 elements";

Val integer_range(const Expr& start, const Expr& end, const Expr& step) {
  constexpr std::string_view kReason = "a range runs the way of its step";
  const int sign = at_most(1, step, kReason) ? 1 : -1;
  if (!at_most(1, step * sign, kReason) || !at_most(0, (end - start) * sign, kReason)) {
    fail(kWrongWay);
  }
  const ir::Shape shape = settle({ir::ceil_div((end - start) * sign, step * sign)});
  return iota(start + step * Expr::axis(0, shape[0]), i64, shape);
}

/// For integers too large for sizes. What wraps on the way comes back, as each result fits.
Val far_range(int64_t start, int64_t end, int64_t step) {
  const __int128_t length = step > 0 ? __int128_t{end} - start : __int128_t{start} - end;
  const __int128_t stride = step > 0 ? step : -__int128_t{step};
  if (step == 0 || length < 0) fail(kWrongWay);
  const __int128_t count = (length + stride - 1) / stride;
  if (count > kMaxElements) fail(kTooLong);
  const ir::Shape shape = {static_cast<int64_t>(count)};
  return iota(start) + iota(step) * iota(Expr::axis(0, shape[0]), i64, shape);
}

/// In f64, as PyTorch computes it. It truncates the start and the step of integers, and for i64
/// also counts them that way.
Val real_range(double start, double end, double step, DType dtype) {
  const auto whole = [&](double x) { return is_integer(dtype) ? std::trunc(x) : x; };
  const double count =
      std::ceil(dtype == i64 ? (whole(end) - whole(start)) / whole(step) : (end - start) / step);
  if (!std::isfinite(count) || (end - start) * step < 0) fail(kWrongWay);
  if (count > kMaxElements) fail(kTooLong);
  const ir::Shape shape = {static_cast<int64_t>(count)};
  return whole(start) + whole(step) * convert(iota(Expr::axis(0, shape[0]), i64, shape), f64);
}

Outcome define_arange(const Arguments& a) {
  const Value zero = 0;
  const bool has_both = a["start"].is_given() && a["end"].is_given();
  const Argument start = has_both ? a["start"] : Argument("start", zero);
  const Argument end = a["end"].is_given() ? a["end"] : a["start"];
  const Argument step = a["step"];
  const bool is_integral = start.is_extent() && end.is_extent() && step.is_extent();
  const DType dtype = a["dtype"].dtype_or(is_integral ? i64 : f32);
  if (dtype == boolean) fail("not defined for the dtype bool");
  if (is_integral &&
      !(start.is_exact_extent() && end.is_exact_extent() && step.is_exact_extent())) {
    return convert(far_range(start.integer(), end.integer(), step.integer()), dtype);
  }

  // A float that is a whole number, as in arange(0.0, N), need not fix the sizes beside it.
  const auto whole = [](const Argument& bound) -> std::optional<Expr> {
    if (bound.is_extent()) return bound.extent();
    const double number = bound.real();
    if (number != std::trunc(number) || std::abs(number) > 0x1p53) return std::nullopt;
    return static_cast<int64_t>(number);
  };
  const auto first = whole(start), last = whole(end), stride = whole(step);
  return convert(first && last && stride ? integer_range(*first, *last, *stride)
                                         : real_range(start.real(), end.real(), step.real(), dtype),
                 dtype);
}

Outcome define_eye(const Arguments& a) {
  const Expr rows = a["n"].extent();
  const ir::Shape shape = settle({rows, a["m"].is_given() ? a["m"].extent() : rows});
  const ir::Index at = ir::identity_index(shape);
  return convert(iota(at[0] - at[1], boolean, shape) & iota(at[1] - at[0], boolean, shape),
                 a["dtype"].dtype_or(f32));
}

/// Appends the numbers of nested lists, which must have the shape from `depth` on.
void collect_numbers(const Argument& data, const ir::Shape& shape, size_t depth,
                     std::vector<Argument>& numbers) {
  if (depth == shape.size()) {
    if (data.is_list()) data.refuse("lists of one depth");
    numbers.push_back(data);
    return;
  }
  if (!data.is_list() || std::ssize(data.items()) != shape[depth]) {
    data.refuse(fmt::format("a list of {}, like the first at its depth", example(shape[depth])));
  }
  for (const Argument& item : data.items()) collect_numbers(item, shape, depth + 1, numbers);
}

Outcome define_tensor(const Arguments& a) {
  const Argument data = a["data"];
  if (!data.is_list()) {
    const Val value = data.operand();
    const DType dtype = a["dtype"].dtype_or(result_dtype({&value, 1}));
    data.require_within(dtype);
    return convert(value, dtype);
  }
  ir::Shape shape;
  for (const Value::List* list = data.value().as<Value::List>(); list != nullptr;
       list = list->empty() ? nullptr : list->front().as<Value::List>()) {
    shape.emplace_back(std::ssize(*list));
  }
  check_shape(shape);
  std::vector<Argument> numbers;
  collect_numbers(data, shape, 0, numbers);

  DType dtype = numbers.empty() ? f32 : boolean;
  for (const Argument& number : numbers) {
    if (number.value().as<bool>() == nullptr) {
      dtype = promote(dtype, number.is_extent() ? i64 : f32);
    }
  }
  dtype = a["dtype"].dtype_or(dtype);
  if (numbers.empty()) return constant(dtype, 0, shape);
  ir::Constant elements;
  for (const Argument& number : numbers) {
    number.require_within(dtype);
    elements.elements.push_back(number.is_extent() ? ir::Number::of_integer(dtype, number.integer())
                                                   : ir::Number::of(dtype, number.real()));
  }
  return Trace::current().add(std::move(elements), dtype, shape, {});
}

}  // namespace

OpRows factory_ops() {
  return {
      {"full(size, fill_value, dtype=None)", define_full},
      {"zeros(*size, dtype=None)", [](const Arguments& a) { return filled(a, 0); }},
      {"ones(*size, dtype=None)", [](const Arguments& a) { return filled(a, 1); }},
      {"full_like(input, fill_value, dtype=None)", define_full_like},
      {"zeros_like(input, dtype=None)", [](const Arguments& a) { return filled_like(a, iota(0)); }},
      {"ones_like(input, dtype=None)", [](const Arguments& a) { return filled_like(a, iota(1)); }},
      {"arange(start=None, end=None, step=1, dtype=None)", define_arange},
      {"eye(n, m=None, dtype=None)", define_eye},
      {"tensor(data, dtype=None)", define_tensor},
  };
}

}  // namespace polywell::frontend
