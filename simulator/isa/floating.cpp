// Floating-point arithmetic.
#include <cmath>

#include "simulator/isa/float_steps.h"
#include "simulator/isa/instruction_set.h"
#include "simulator/isa/lanewise.h"
#include "simulator/isa/small_float.h"

namespace polywell::simulator {
namespace {

struct Form {
  Type type;
  Rounding rounding;
  bool flushes;
  bool approximates;
  bool keeps_nan;
};

// Rounds once, though the result will be rounded again to a small float.
float small_float_fma(float a, float b, float c) {
  const double product = double{a} * b;
  const double sum = product + c;
  const double part = sum - product;
  return round_to_odd(sum, (product - (sum - part)) + (c - part));
}

// Orders -0 before +0. A NaN loses, unless `keeps_nan`.
template <bool kIsMax, typename T>
T extremum(T a, T b, bool keeps_nan) {
  const bool tie_goes_to_a = (std::copysign(T{1}, a) > 0) == kIsMax;
  const bool a_wins = (kIsMax ? a > b : a < b) | ((a == b) & tie_goes_to_a);
  const bool a_by_nan = (keeps_nan & std::isnan(a)) | (!keeps_nan & std::isnan(b));
  const bool b_by_nan = keeps_nan & std::isnan(b);
  return (a_wins | a_by_nan) & !b_by_nan ? a : b;
}

template <typename T>
Instruction& emit_exact(Decoder& d, Slot to, std::span<const Slot> in, const Form& form) {
  const auto is = [&](std::string_view opcode, size_t arity) {
    return d.opcode() == opcode && in.size() == arity;
  };
  if (is("add", 2)) return assign(d, to, [](T a, T b) { return a + b; }, in[0], in[1]);
  if (is("sub", 2)) return assign(d, to, [](T a, T b) { return a - b; }, in[0], in[1]);
  if (is("mul", 2)) return assign(d, to, [](T a, T b) { return a * b; }, in[0], in[1]);
  if (is("div", 2)) return assign(d, to, [](T a, T b) { return a / b; }, in[0], in[1]);
  if (is("rcp", 1)) return assign(d, to, [](T a) { return 1 / a; }, in[0]);
  if (is("sqrt", 1)) return assign(d, to, [](T a) { return std::sqrt(a); }, in[0]);
  if (is("neg", 1)) return assign(d, to, [](T a) { return -a; }, in[0]);
  if (is("abs", 1)) return assign(d, to, [](T a) { return std::fabs(a); }, in[0]);
  if (is("fma", 3) && is_small_float(form.type)) {
    const auto fused = [](float a, float b, float c) { return small_float_fma(a, b, c); };
    return assign(d, to, fused, in[0], in[1], in[2]);
  }
  if (is("fma", 3) || is("mad", 3)) {
    return assign(d, to, [](T a, T b, T c) { return std::fma(a, b, c); }, in[0], in[1], in[2]);
  }
  if (is("min", 3) || is("max", 3)) {
    const Slot rest[] = {d.temporary(kTypeOf<T>), in[2]};
    emit_exact<T>(d, rest[0], in.first(2), form);
    return emit_exact<T>(d, to, rest, form);
  }
  if (!is("min", 2) && !is("max", 2)) d.reject();
  const auto choose = [&]<bool kIsMax>(std::bool_constant<kIsMax>) -> Instruction& {
    const auto with_nan = [](T a, T b) { return extremum<kIsMax>(a, b, true); };
    const auto without_nan = [](T a, T b) { return extremum<kIsMax>(a, b, false); };
    return form.keeps_nan ? assign(d, to, with_nan, in[0], in[1])
                          : assign(d, to, without_nan, in[0], in[1]);
  };
  return d.opcode() == "max" ? choose(std::true_type()) : choose(std::false_type());
}

void emit_element(Decoder& d, Slot to, std::span<const Slot> inputs, const Form& form) {
  if (form.approximates) return emit_approximation(d, to, inputs, form.type, form.flushes);
  set_rounding(form.type == kDouble ? emit_exact<double>(d, to, inputs, form)
                                    : emit_exact<float>(d, to, inputs, form),
               form.rounding);
}

void decode_arithmetic(Decoder& d) {
  const Form form{.type = d.take_type(),
                  .rounding = take_rounding(d),
                  .flushes = d.take("ftz"),
                  .approximates = d.take("approx") || d.take("full"),
                  .keeps_nan = d.take("NaN")};
  const Clamps clamps = Clamps::take(d);
  const Type type = form.type;
  const Slot to = d.destination(0, type);
  const bool is_direct = type == computed_as(type) && !form.flushes && !clamps.any();

  Slot results[2] = {};
  for (int element = 0; element < element_count(type); ++element) {
    std::vector<Slot> inputs;
    for (size_t i = 1; i < d.operand_count(); ++i) {
      const Slot input = emit_unpack(d, d.source(i, type), type, element);
      inputs.push_back(form.flushes ? emit_flush(d, input, type) : input);
    }
    const Slot result = is_direct ? to : d.temporary(computed_as(type));
    emit_element(d, result, inputs, form);
    results[element] = clamps.emit(d, form.flushes ? emit_flush(d, result, type) : result, type);
  }
  if (!is_direct) emit_pack(d, to, type, results[0], results[1]);
}

constexpr Opcode kOpcodes[] = {
    {"add", decode_arithmetic}, {"sub", decode_arithmetic},   {"mul", decode_arithmetic},
    {"fma", decode_arithmetic}, {"mad", decode_arithmetic},   {"div", decode_arithmetic},
    {"rcp", decode_arithmetic}, {"sqrt", decode_arithmetic},  {"neg", decode_arithmetic},
    {"abs", decode_arithmetic}, {"min", decode_arithmetic},   {"max", decode_arithmetic},
    {"ex2", decode_arithmetic}, {"lg2", decode_arithmetic},   {"sin", decode_arithmetic},
    {"cos", decode_arithmetic}, {"rsqrt", decode_arithmetic}, {"tanh", decode_arithmetic},
};

}  // namespace

std::span<const Opcode> floating_opcodes() { return kOpcodes; }

}  // namespace polywell::simulator
