#include "support/float_formats.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace polywell {
namespace {

constexpr int kF32Mantissa = 23;
constexpr int kF32Bias = 127;

struct Format {
  int exponent;
  int mantissa;
  bool has_infinity;

  uint32_t sign() const { return 1U << (exponent + mantissa); }
  int bias() const { return (1 << (exponent - 1)) - 1; }
  uint32_t nan() const { return sign() - 1; }
  /// The first pattern that is not a finite number.
  uint32_t overflow() const { return has_infinity ? sign() - (1U << mantissa) : nan(); }
};

Format format_of(DType dtype) {
  switch (dtype) {
    case f8e4m3: return {4, 3, false};
    case f8e5m2: return {5, 2, true};
    case f16: return {5, 10, true};
    default: return {8, 7, true};
  }
}

uint32_t shift_to_nearest_even(uint32_t value, int shift) {
  return (value + (1U << (shift - 1)) - 1 + ((value >> shift) & 1)) >> shift;
}

}  // namespace

uint16_t encode_narrow(DType dtype, float value) {
  const Format format = format_of(dtype);
  const uint32_t sign = std::signbit(value) ? format.sign() : 0;
  if (std::isnan(value)) return sign | format.nan();

  const auto magnitude = std::bit_cast<uint32_t>(std::fabs(value));
  const int dropped = kF32Mantissa - format.mantissa;
  const int rebias = kF32Bias - format.bias();
  const int exponent = std::max<int>(magnitude >> kF32Mantissa, 1);
  // Below the normal range the exponent stays at its least, and more of the mantissa is dropped.
  const int subnormal_shift = std::max(rebias + 1 - exponent, 0);
  const uint32_t rebiased = magnitude - (std::min(rebias, exponent - 1) << kF32Mantissa);
  const uint32_t bits = shift_to_nearest_even(rebiased, std::min(dropped + subnormal_shift, 31));
  return sign | std::min(bits, format.overflow());
}

float decode_narrow(DType dtype, uint16_t bits) {
  if (dtype == bf16) return std::bit_cast<float>(uint32_t{bits} << 16);
  const Format format = format_of(dtype);
  const uint32_t magnitude = bits & (format.sign() - 1);
  float value = std::numeric_limits<float>::quiet_NaN();
  if (magnitude < format.overflow()) {
    // Read as an f32 with the same fields, the value is too small by the difference in bias.
    const auto scale = std::bit_cast<float>((2 * kF32Bias - format.bias()) << kF32Mantissa);
    value = std::bit_cast<float>(magnitude << (kF32Mantissa - format.mantissa)) * scale;
  } else if (format.has_infinity && magnitude == format.overflow()) {
    value = std::numeric_limits<float>::infinity();
  }
  return (bits & format.sign()) != 0 ? -value : value;
}

}  // namespace polywell
