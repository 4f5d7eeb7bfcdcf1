// The .approx instructions. Each computes its function in f64 and then strays from it, by an amount
// that depends only on the operands and stays within the error that the PTX ISA documents.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "polywell/simulator.h"
#include "simulator/isa/float_steps.h"
#include "simulator/isa/lanewise.h"
#include "simulator/machine/launch.h"

namespace polywell::simulator {
namespace {

// Rounding to f32 adds up to half an ulp, so each error below is the documented one less that.
constexpr double kHalfUlp = 0x1p-24;  // Relative: at most this, and more than half of it.

// Sets a register to 1 where results are to carry their error, and to 0 where not.
void read_error_switch(Warp& warp, const Instruction& instruction, Mask lanes) {
  const bool is_on = (warp.worker->launch.checks & POLYWELL_SIM_CHECK_APPROXIMATE) != 0;
  write_register<float>(warp, instruction.operands[0], lanes,
                        [=](int) { return is_on ? 1.0F : 0; });
}

// Chooses by bit masks, which the compiler cannot turn into branches that stop vectorization.
float choose(bool condition, float if_true, float if_false) {
  const uint32_t mask = -uint32_t{condition};
  return std::bit_cast<float>((std::bit_cast<uint32_t>(if_true) & mask) |
                              (std::bit_cast<uint32_t>(if_false) & ~mask));
}

// Exact results and powers of two are left alone, as the hardware's tables have them right and the
// math library counts on it.
float stray(double exact, double error) {
  const float nearest = static_cast<float>(exact);
  const uint32_t bits = std::bit_cast<uint32_t>(nearest);
  const uint32_t mixed = (bits ^ bits >> 13) * 0x9e3779b1;
  const float share = static_cast<float>(static_cast<int32_t>(mixed)) * 0x1p-31F;
  const bool is_exact = static_cast<float>((exact - nearest) * 0x1p60) == 0;
  return choose(is_exact | (bits << 9 == 0), nearest, static_cast<float>(exact + share * error));
}

float stray_by(double exact, double relative_error) { return stray(exact, exact * relative_error); }

// Unlike std::exp2 this vectorizes. Its relative error is below 2^-31.
double power_of_two(float x) {
  const float bounded = choose(std::fabs(x) > 200, std::copysign(200.0F, x), x);
  constexpr double kShifter = 0x1.8p52 + 1023;
  const double shifted = bounded + kShifter;  // Its low bits are the biased exponent.
  const double t = (bounded - (shifted - kShifter)) * std::numbers::ln2;
  const double square = t * t;
  const double low = (1 + t) + square * (1.0 / 2 + t * (1.0 / 6));
  const double high = (1.0 / 24 + t * (1.0 / 120)) +
                      square * (1.0 / 720 + t * (1.0 / 5040) + square * (1.0 / 40320));
  return (low + square * square * high) *
         std::bit_cast<double>(std::bit_cast<uint64_t>(shifted) << 52);
}

float hyperbolic_tangent(float x, float relative_error) {
  const double growth = power_of_two(x * (2 * std::numbers::log2e_v<float>));
  const float near_zero = stray_by(x * (1 - double{x} * x * (1.0 / 3)), relative_error);
  const float elsewhere = stray_by((growth - 1) / (growth + 1), relative_error);
  const float result = choose(std::fabs(x) < 0x1p-6F, near_zero, elsewhere);
  return choose(std::fabs(result) > 1, std::copysign(1.0F, x), result);
}

// The f64 forms with .ftz see and produce only the upper word of a double.
double upper_word(double x) {
  const uint64_t bits =
      std::bit_cast<uint64_t>(std::fabs(x) < 0x1p-1022 ? std::copysign(0.0, x) : x);
  return std::bit_cast<double>(std::isnan(x) ? 0x7fffffff00000000 : bits >> 32 << 32);
}

void emit_double_approximation(Decoder& d, Slot to, Slot input, bool flushes) {
  if (d.opcode() == "rcp") {
    assign(d, to, [](double x) { return upper_word(1 / upper_word(x)); }, input);
  } else if (d.opcode() == "rsqrt" && flushes) {
    assign(d, to, [](double x) { return upper_word(1 / std::sqrt(upper_word(x))); }, input);
  } else if (d.opcode() == "rsqrt") {
    assign(d, to, [](double x) { return 1 / std::sqrt(x); }, input);
  } else {
    d.reject();
  }
}

void emit_division(Decoder& d, Slot to, Slot a, Slot b, Slot on) {
  // div.approx multiplies by a reciprocal, which is flushed to zero for the largest divisors.
  const auto divide = [](float x, float y, float largest_divisor, float on) {
    const float divisor = choose(std::fabs(y) > largest_divisor, y * INFINITY, y);
    return stray_by(double{x} / divisor, on * 1.5 * kHalfUlp);
  };
  const float largest = d.full_name().find(".full") == std::string_view::npos ? 0x1p126F : INFINITY;
  assign(d, to, divide, a, b, d.constant(kSingle, std::bit_cast<uint32_t>(largest)), on);
}

}  // namespace

void emit_approximation(Decoder& d, Slot to, std::span<const Slot> inputs, Type type,
                        bool flushes) {
  const std::string_view name = d.opcode();
  if (inputs.size() != (name == "div" ? 2 : 1)) d.reject("wrong number of operands");
  if (type == kDouble) return emit_double_approximation(d, to, inputs[0], flushes);

  // For a small float, rounding alone takes up the documented error.
  const Slot on = is_small_float(type) ? d.constant(kSingle, 0) : d.temporary(kSingle);
  if (!is_small_float(type)) d.emit(read_error_switch, {on}, {});
  const auto emit = [&](auto function) { assign(d, to, function, inputs[0], on); };
  if (name == "div") {  // 2 ulp
    emit_division(d, to, inputs[0], inputs[1], on);
  } else if (name == "ex2") {  // 2 ulp
    emit([](float x, float on) { return stray_by(power_of_two(x), on * 1.49 * kHalfUlp); });
  } else if (name == "rcp") {  // 1 ulp
    emit([](float x, float on) { return stray_by(1.0 / x, on * 0.5 * kHalfUlp); });
  } else if (name == "sqrt") {  // 2^-23 relative
    emit([](float x, float on) { return stray_by(std::sqrt(double{x}), on * kHalfUlp); });
  } else if (name == "rsqrt") {  // 2^-22.9 relative
    emit([](float x, float on) { return stray_by(1 / std::sqrt(double{x}), on * 1.1 * kHalfUlp); });
  } else if (name == "tanh") {  // 2^-11 relative
    emit([](float x, float on) { return hyperbolic_tangent(x, on * 0.99F * 0x1p-11F); });
  } else if (name == "lg2") {  // 2^-22: absolute between 0.5 and 2, and relative elsewhere
    emit([](float x, float on) {
      const double exact = std::log2(double{x});
      return stray(exact, on * 3 * kHalfUlp * std::max(std::fabs(exact), 1.0));
    });
  } else if (name == "sin") {  // 2^-20.5 absolute
    emit([](float x, float on) { return stray(std::sin(double{x}), on * 10 * kHalfUlp); });
  } else if (name == "cos") {
    emit([](float x, float on) { return stray(std::cos(double{x}), on * 10 * kHalfUlp); });
  } else {
    d.reject();
  }
}

}  // namespace polywell::simulator
