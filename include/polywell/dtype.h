#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace polywell {

/// An element type. The values are stored in saved plans and never change.
enum class DType : uint8_t { Bool, U8, I8, I16, I32, I64, F8E4M3, F8E5M2, F16, BF16, F32, F64 };

inline constexpr DType boolean = DType::Bool;
inline constexpr DType u8 = DType::U8;
inline constexpr DType i8 = DType::I8;
inline constexpr DType i16 = DType::I16;
inline constexpr DType i32 = DType::I32;
inline constexpr DType i64 = DType::I64;
inline constexpr DType f8e4m3 = DType::F8E4M3;
inline constexpr DType f8e5m2 = DType::F8E5M2;
inline constexpr DType f16 = DType::F16;
inline constexpr DType bf16 = DType::BF16;
inline constexpr DType f32 = DType::F32;
inline constexpr DType f64 = DType::F64;

inline constexpr DType kAllDTypes[] = {boolean, u8,     i8,  i16,  i32, i64,
                                       f8e4m3,  f8e5m2, f16, bf16, f32, f64};

/// Bytes per element.
constexpr int size_of(DType dtype) {
  constexpr int kBytes[] = {1, 1, 1, 2, 4, 8, 1, 1, 2, 2, 4, 8};
  return kBytes[static_cast<int>(dtype)];
}

constexpr bool is_floating(DType dtype) { return dtype >= f8e4m3; }
constexpr bool is_integer(DType dtype) { return dtype >= u8 && dtype <= i64; }

/// A float of fewer than 32 bits. Arithmetic on it runs in f32.
constexpr bool is_narrow_float(DType dtype) { return dtype >= f8e4m3 && dtype <= bf16; }

/// The name used in graph files, such as "bf16".
std::string_view name_of(DType dtype);

/// Accepts the names above and PyTorch's, such as "bfloat16".
std::optional<DType> parse_dtype(std::string_view name);

}  // namespace polywell
