#include "simulator/ptx/syntax.h"

#include <bit>
#include <utility>

namespace polywell::simulator {

std::optional<Type> type_named(std::string_view name) {
  using enum Type::Kind;
  static constexpr std::pair<std::string_view, Type> kTypes[] = {
      {"b32", {Bits, 32}},          {"u32", {Unsigned, 32}},
      {"s32", {Signed, 32}},        {"b64", {Bits, 64}},
      {"u64", {Unsigned, 64}},      {"s64", {Signed, 64}},
      {"b16", {Bits, 16}},          {"u16", {Unsigned, 16}},
      {"s16", {Signed, 16}},        {"b8", {Bits, 8}},
      {"u8", {Unsigned, 8}},        {"s8", {Signed, 8}},
      {"f32", {Float, 32}},         {"f64", {Float, 64}},
      {"pred", {Predicate, 1}},     {"f16", {Float, 16}},
      {"bf16", {BFloat, 16}},       {"bf16x2", {BFloat, 32, true}},
      {"f16x2", {Float, 32, true}}, {"f32x2", {Float, 64, true}},
      {"e4m3x2", {E4M3, 16, true}}, {"e5m2x2", {E5M2, 16, true}},
  };
  for (const auto& [spelling, type] : kTypes) {
    if (name == spelling) return type;
  }
  return std::nullopt;
}

std::optional<Space> space_named(std::string_view name) {
  name = name.substr(0, name.find("::"));  // An address says whose shared memory it is in.
  if (name == "global") return Space::Global;
  if (name == "shared") return Space::Shared;
  if (name == "local") return Space::Local;
  if (name == "param") return Space::Param;
  if (name == "const") return Space::Const;
  if (name == "reg") return Space::Register;
  return std::nullopt;
}

uint64_t literal_bits(const Operand& literal, Type type) {
  if (type.kind == Type::Kind::Predicate) return literal.value != 0 ? ~uint32_t{0} : 0;
  if (literal.kind == Operand::Kind::Double && type.bits == 32) {
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(literal.value)));
  }
  if (literal.kind == Operand::Kind::Single && type.bits == 64) {
    return std::bit_cast<uint64_t>(
        double{std::bit_cast<float>(static_cast<uint32_t>(literal.value))});
  }
  return literal.value;
}

}  // namespace polywell::simulator
