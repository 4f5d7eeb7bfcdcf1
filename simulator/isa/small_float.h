// Floats of 16 and 8 bits. The conversions have no branches, so that loops over them vectorize.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace polywell::simulator {

template <int kExponentBits, int kFractionBits, bool kHasInfinity = true>
struct SmallFloat {
  static constexpr int kBits = 1 + kExponentBits + kFractionBits;
  static constexpr uint32_t kSign = 1U << (kBits - 1);
  static constexpr uint32_t kNan = kSign - 1;
  static constexpr uint32_t kLargest =
      (kHasInfinity ? kNan >> kFractionBits << kFractionBits : kNan) - 1;

  // Reads the low kBits of `bits`.
  static float widen(uint32_t bits) {
    if (kExponentBits == 8) return std::bit_cast<float>(bits << 16);
    const uint32_t magnitude = bits & kNan;
    const uint32_t normal = (magnitude << kDropped) + kRebias;
    const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(normal + kUnit) -
                                                       std::bit_cast<float>(kRebias + kUnit));
    const uint32_t finite = magnitude >> kFractionBits == 0 ? subnormal : normal;
    const uint32_t wide = magnitude > kLargest ? magnitude << kDropped | kInfinity : finite;
    return std::bit_cast<float>(wide | (bits & kSign) << (32 - kBits));
  }

  // To nearest, ties to even. No magnitude exceeds `limit`: kLargest, or the infinity after it.
  static uint32_t round(float value, uint32_t limit = kLargest + 1) {
    const uint32_t bits = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = bits & ~(1U << 31);
    const uint32_t normal =
        (magnitude - kRebias + (1U << (kDropped - 1)) - 1 + (magnitude >> kDropped & 1)) >>
        kDropped;
    // Adding this aligns a subnormal's bits with the sum's last ones, and the host rounds.
    constexpr uint32_t kAligner = kRebias + (kDropped + 1) * kUnit;
    const uint32_t subnormal =
        std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + std::bit_cast<float>(kAligner)) -
        kAligner;
    const uint32_t rounded = kExponentBits != 8 && magnitude < kRebias + kUnit ? subnormal : normal;
    return magnitude > kInfinity ? kNan : std::min(rounded, limit) | (bits >> (32 - kBits) & kSign);
  }

 private:
  // In terms of a float's bits.
  static constexpr int kDropped = 23 - kFractionBits;
  static constexpr uint32_t kUnit = 1U << 23;
  static constexpr uint32_t kRebias = (128 - (1U << (kExponentBits - 1))) * kUnit;
  static constexpr uint32_t kInfinity = 0x7f800000;
};

using Half = SmallFloat<5, 10>;
using BFloat = SmallFloat<8, 7>;
using E4M3 = SmallFloat<4, 3, false>;
using E5M2 = SmallFloat<5, 2>;

// value + error as a float whose last bit is set if any was lost. Rounding that again to a small
// float gives what rounding the exact sum once would.
inline float round_to_odd(double value, double error) {
  const float nearest = static_cast<float>(value);
  const double lost = (value - nearest) + error;
  const uint32_t bits = std::bit_cast<uint32_t>(nearest);
  const bool inexact = lost < 0 || lost > 0;
  const bool overshot = inexact && (lost < 0) != (bits >> 31 != 0);
  return std::bit_cast<float>((bits - (overshot ? 1 : 0)) | (inexact ? 1 : 0));
}

}  // namespace polywell::simulator
