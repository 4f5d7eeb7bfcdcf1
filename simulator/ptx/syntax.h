// PTX as it is written. Every string_view points into the text that was parsed.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace polywell::simulator {

enum class Space : uint8_t { Generic, Global, Shared, Local, Param, Const, Register };

struct Type {
  enum class Kind : uint8_t { Predicate, Bits, Unsigned, Signed, Float, BFloat, E4M3, E5M2 };

  Kind kind = Kind::Bits;
  int bits = 32;        // Of the whole value.
  bool packed = false;  // Two elements, as in f16x2.

  bool is_floating() const { return kind >= Kind::Float; }
  bool is_signed() const { return kind == Kind::Signed; }
  int element_bits() const { return packed ? bits / 2 : bits; }
  bool operator==(const Type&) const = default;
};

// Both take a name without its dot.
std::optional<Type> type_named(std::string_view name);
std::optional<Space> space_named(std::string_view name);

struct Operand {
  enum class Kind : uint8_t {
    Name,     // name + value
    Integer,  // value
    Single,   // The bits of a float in value.
    Double,   // The bits of a double in value.
    Address,  // [elements[0]]
    List,     // {a, b}, (a, b) or a|b
  };

  Kind kind = Kind::Name;
  bool negated = false;
  std::string_view name;
  int64_t value = 0;
  std::vector<Operand> elements;
};

// The bits of a literal as a value of `type`.
uint64_t literal_bits(const Operand& literal, Type type);

struct Variable {
  Space space = Space::Register;
  Type type;
  std::string_view name;
  uint32_t alignment = 1;
  uint64_t bytes = 0;       // Zero for an array of unknown size.
  uint32_t name_count = 0;  // %r<3> declares %r0, %r1 and %r2.
  std::vector<Operand> initializer;
};

struct Statement {
  enum class Kind : uint8_t { Instruction, Label, Declaration, OpenScope, CloseScope };

  Kind kind = Kind::Instruction;
  uint32_t line = 0;
  std::string_view name;  // The opcode with its modifiers, or the label.
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  std::vector<Variable> variables;
};

using Dimensions = std::array<uint32_t, 3>;

inline uint64_t volume(const Dimensions& size) { return uint64_t{size[0]} * size[1] * size[2]; }

struct LaunchBounds {
  std::optional<Dimensions> max_block;
  std::optional<Dimensions> required_block;
  std::optional<Dimensions> required_cluster;
};

struct FunctionSyntax {
  std::string_view name;
  bool is_kernel = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  LaunchBounds bounds;
  std::vector<Statement> body;  // With its outer braces.
};

struct ModuleSyntax {
  int version = 0;  // 87 for PTX 8.7.
  int target = 0;   // 90 for sm_90.
  std::vector<Variable> variables;
  std::vector<FunctionSyntax> functions;  // Those that have a body.
};

ModuleSyntax parse_ptx(std::string_view text);

}  // namespace polywell::simulator
