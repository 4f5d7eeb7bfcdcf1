#include "runtime/plan/host_program.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace polywell::runtime {
namespace {

double real(int64_t bits) { return std::bit_cast<double>(bits); }
int64_t bits_of(double value) { return std::bit_cast<int64_t>(value); }
int64_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }
uint64_t wrapping(int64_t value) { return static_cast<uint64_t>(value); }

int64_t floor_div(int64_t a, int64_t b) {
  if (b > 0 && std::has_single_bit(wrapping(b))) return a >> std::countr_zero(wrapping(b));
  if (b == 0) return 0;
  if (b == -1) return static_cast<int64_t>(-wrapping(a));
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

int magic_shift(int64_t divisor) {
  return divisor <= 1 ? 0 : static_cast<int>(std::bit_width(wrapping(divisor) - 1));
}

int64_t magic_multiplier(int64_t divisor, int width) {
  if (divisor <= 0) return 0;
  const __uint128_t excess = (uint64_t{1} << magic_shift(divisor)) - wrapping(divisor);
  return static_cast<int64_t>((excess << width) / wrapping(divisor) + 1);
}

}  // namespace

bool evaluate(std::span<const HostInstruction> code, std::span<const Argument> arguments,
              int64_t* registers) {
  const int64_t* r = registers;
  bool overflow = false;
  for (const auto [op, a, b] : code) {
    int64_t& out = *registers++;
    // clang-format off
    switch (op) {
      case HostOp::Constant:     out = static_cast<int64_t>(uint64_t{b} << 32 | a); break;
      case HostOp::Size:         out = arguments[a].view.sizes[b]; break;
      case HostOp::Stride:       out = arguments[a].view.strides[b]; break;
      case HostOp::IntArgument:  out = arguments[a].integer; break;
      case HostOp::RealArgument:
        out = bits_of(arguments[a].kind == Argument::Kind::Int
                          ? static_cast<double>(arguments[a].integer) : arguments[a].real);
        break;
      case HostOp::Add:          overflow |= __builtin_add_overflow(r[a], r[b], &out); break;
      case HostOp::Sub:          overflow |= __builtin_sub_overflow(r[a], r[b], &out); break;
      case HostOp::Mul:          overflow |= __builtin_mul_overflow(r[a], r[b], &out); break;
      case HostOp::Div:          out = floor_div(r[a], r[b]); break;
      case HostOp::Mod:          out = r[a] - wrapping(floor_div(r[a], r[b])) * r[b]; break;
      case HostOp::Min:          out = std::min(r[a], r[b]); break;
      case HostOp::Max:          out = std::max(r[a], r[b]); break;
      case HostOp::MagicShift:   out = magic_shift(r[a]); break;
      case HostOp::MagicMultiplier32: out = magic_multiplier(r[a], 32); break;
      case HostOp::MagicMultiplier64: out = magic_multiplier(r[a], 64); break;
      case HostOp::WrappingAdd:  out = wrapping(r[a]) + r[b]; break;
      case HostOp::WrappingSub:  out = wrapping(r[a]) - r[b]; break;
      case HostOp::WrappingMul:  out = wrapping(r[a]) * r[b]; break;
      case HostOp::RealAdd:      out = bits_of(real(r[a]) + real(r[b])); break;
      case HostOp::RealSub:      out = bits_of(real(r[a]) - real(r[b])); break;
      case HostOp::RealMul:      out = bits_of(real(r[a]) * real(r[b])); break;
      case HostOp::RealDiv:      out = bits_of(real(r[a]) / real(r[b])); break;
      case HostOp::RealPow:      out = bits_of(std::pow(real(r[a]), real(r[b]))); break;
      case HostOp::RealNeg:      out = bits_of(-real(r[a])); break;
      case HostOp::RealSqrt:     out = bits_of(std::sqrt(real(r[a]))); break;
      case HostOp::RealExp:      out = bits_of(std::exp(real(r[a]))); break;
      case HostOp::RealLog:      out = bits_of(std::log(real(r[a]))); break;
      case HostOp::IntToReal:    out = bits_of(static_cast<double>(r[a])); break;
      case HostOp::IntToFloat:   out = bits_of(static_cast<float>(r[a])); break;
      case HostOp::RealToFloat:  out = bits_of(static_cast<float>(real(r[a]))); break;
    }
    // clang-format on
  }
  return !overflow;
}

}  // namespace polywell::runtime
