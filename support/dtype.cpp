#include "polywell/dtype.h"

namespace polywell {
namespace {

struct Spelling {
  std::string_view ours;
  std::string_view pytorch;
};

constexpr Spelling kSpellings[] = {
    {"bool", "bool"},
    {"u8", "uint8"},
    {"i8", "int8"},
    {"i16", "int16"},
    {"i32", "int32"},
    {"i64", "int64"},
    {"f8e4m3", "float8_e4m3fn"},
    {"f8e5m2", "float8_e5m2"},
    {"f16", "float16"},
    {"bf16", "bfloat16"},
    {"f32", "float32"},
    {"f64", "float64"},
};

}  // namespace

std::string_view name_of(DType dtype) { return kSpellings[static_cast<int>(dtype)].ours; }

std::optional<DType> parse_dtype(std::string_view name) {
  for (const DType dtype : kAllDTypes) {
    const Spelling& spelling = kSpellings[static_cast<int>(dtype)];
    if (name == spelling.ours || name == spelling.pytorch) return dtype;
  }
  return std::nullopt;
}

}  // namespace polywell
