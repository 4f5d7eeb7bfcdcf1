#include "frontend/arguments.h"

#include <algorithm>

#include "support/error.h"
#include "support/overloaded.h"

namespace polywell::frontend {
namespace {

constexpr int64_t kFar = int64_t{1} << 60;

}  // namespace

IntegerLimits limits_of(DType dtype) {
  if (dtype == boolean) return {0, 1};
  if (dtype == u8) return {0, 255};
  const int64_t most = INT64_MAX >> (64 - 8 * size_of(dtype));
  return {-most - 1, most};
}

bool Argument::is_extent() const {
  return value_->as<int64_t>() != nullptr || value_->as<Size>() != nullptr;
}

bool Argument::is_exact_extent() const {
  return is_extent() && extent() != kFar && extent() != -kFar;
}

std::optional<double> Argument::literal() const {
  if (const auto* real = value_->as<double>()) return *real;
  if (const auto* flag = value_->as<bool>()) return *flag;
  if (const auto* integer = value_->as<int64_t>()) return static_cast<double>(*integer);
  if (const auto* size = value_->as<Size>()) return Trace::expr_of(*size).constant();
  return std::nullopt;
}

Val Argument::operand() const {
  if (const auto* tensor = value_->as<Tensor>()) return Trace::current().slot(*tensor).value;
  if (const auto* real = value_->as<double>()) return {constant(f64, *real).node, true};
  if (const auto* flag = value_->as<bool>()) return {constant(boolean, *flag).node, true};
  if (const auto* integer = value_->as<int64_t>()) return {iota(*integer).node, true};
  if (const auto* size = value_->as<Size>()) return {iota(Trace::expr_of(*size)).node, true};
  refuse("a tensor or a number");
}

Val Argument::tensor() const {
  const Val x = Trace::current().slot(handle()).value;
  return x.is_scalar ? convert(x, x.dtype() == f64 ? f32 : x.dtype()) : x;
}

Val Argument::float_tensor() const {
  const Val x = tensor();
  if (!is_floating(x.dtype())) refuse("a floating-point tensor");
  return x;
}

Tensor Argument::handle() const {
  const auto* tensor = value_->as<Tensor>();
  if (tensor == nullptr) refuse("a tensor");
  return *tensor;
}

void Argument::require_within(DType dtype) const {
  if (!is_integer(dtype)) return;
  const auto [least, most] = limits_of(dtype);
  require_between(dtype == u8 ? -most : least, most, dtype);
}

void Argument::require_lower_bound_of(DType dtype) const {
  if (is_integer(dtype)) require_between(std::nullopt, limits_of(dtype).most, dtype);
}

void Argument::require_upper_bound_of(DType dtype) const {
  if (is_integer(dtype)) require_between(limits_of(dtype).least, std::nullopt, dtype);
}

void Argument::require_between(std::optional<int64_t> least, std::optional<int64_t> most,
                               DType dtype) const {
  constexpr std::string_view kReason = "a size fits the dtype that it is stored in";
  bool fits = true;
  if (const std::optional<double> number = literal()) {
    fits = (!least || *number >= static_cast<double>(*least)) &&
           (!most || *number <= static_cast<double>(*most));
  } else if (is_extent() && dtype != i64) {
    fits = (!least || at_most(*least, extent(), kReason)) &&
           (!most || at_most(extent(), *most, kReason));
  }
  if (!fits) refuse(fmt::format("a number that fits {}", name_of(dtype)));
}

int64_t Argument::integer() const {
  if (const auto* integer = value_->as<int64_t>()) return *integer;
  if (const auto* size = value_->as<Size>()) return size->value();
  refuse("an integer");
}

double Argument::real() const {
  if (const auto number = literal()) return *number;
  if (!is_extent()) refuse("a number that is known while tracing");
  return static_cast<double>(integer());
}

bool Argument::flag() const {
  const auto* flag = value_->as<bool>();
  if (flag == nullptr) refuse("true or false");
  return *flag;
}

const std::string& Argument::text() const {
  const auto* text = value_->as<std::string>();
  if (text == nullptr) refuse("a string");
  return *text;
}

std::string_view Argument::choice(std::initializer_list<std::string_view> choices) const {
  if (std::ranges::count(choices, text()) > 0) return text();
  std::string expected;
  for (const std::string_view choice : choices) {
    expected += fmt::format("{} '{}'", expected.empty() ? "one of" : ",", choice);
  }
  refuse(expected);
}

DType Argument::dtype() const {
  const auto* dtype = value_->as<DType>();
  if (dtype == nullptr) refuse("a dtype, such as f32");
  return *dtype;
}

ir::Expr Argument::extent() const {
  if (!is_extent()) refuse("an integer or a size");
  const auto* size = value_->as<Size>();
  const ir::Expr extent = size != nullptr ? Trace::expr_of(*size) : integer();
  return extent.constant() ? std::clamp(extent.offset(), -kFar, kFar) : extent;
}

std::vector<Argument> Argument::items() const {
  if (!is_list()) return is_given() ? std::vector{*this} : std::vector<Argument>{};
  std::vector<Argument> items;
  for (const Value& item : *value_->as<Value::List>()) items.emplace_back(name_, item);
  return items;
}

ir::Shape Argument::extents() const {
  if (!is_given()) refuse("a list of sizes");
  ir::Shape extents;
  for (const Argument& item : items()) extents.push_back(item.extent());
  return extents;
}

AxisList Argument::axes(int rank) const {
  AxisList axes;
  for (const Argument& item : items()) {
    const int axis = item.axis(rank);
    if (std::ranges::count(axes, axis) > 0) fail("'{}' names axis {} twice", name_, axis);
    axes.push_back(axis);
  }
  return rank == 0 ? AxisList{} : axes;
}

void Argument::refuse(std::string_view expected) const {
  fail("expected {} for '{}', got {}", expected, name_, describe(*value_));
}

Argument Arguments::operator[](std::string_view name) const {
  const auto found = std::ranges::find(op_.parameters, name, &OpDescription::Parameter::name);
  ensure(found != op_.parameters.end(), "an op reads a parameter that its signature lacks");
  return at(found - op_.parameters.begin());
}

std::string describe(const Value& value) {
  return match(
      value.data, [](std::monostate) -> std::string { return "None"; },
      [](const std::string& text) { return fmt::format("'{}'", text); },
      [](DType dtype) { return fmt::format("the dtype {}", name_of(dtype)); },
      [](const Size& size) { return fmt::format("{}", example(Trace::expr_of(size))); },
      [](const Tensor& tensor) {
        const Val x = Trace::current().slot(tensor).value;
        if (x.is_scalar) return fmt::format("a run-time scalar of dtype {}", name_of(x.dtype()));
        return fmt::format("a tensor {}{}", name_of(x.dtype()), describe(x.shape()));
      },
      [](const Value::List& list) { return fmt::format("a list of {}", list.size()); },
      [](double number) { return fmt::format("the float {}", number); },
      [](auto number) { return fmt::format("{}", number); });
}

}  // namespace polywell::frontend
