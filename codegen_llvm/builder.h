#pragma once

// Writes a function in LLVM's text form, so that only the module that compiles it needs LLVM.
//
//     const Value y = select(x < 0, 0, x * scale);

#include <functional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/kernel/kernel.h"

namespace polywell::codegen_llvm {

class Builder;

/// A scalar or a vector. A bool is an i1, and a narrow float the integer that holds its bits.
struct Value {
  Value() = default;
  /// A number that takes the type of the value beside it.
  Value(double number) : number(number) {}
  Value(Builder& builder, ir::Type type, std::string text)
      : builder(&builder), type(type), text(std::move(text)) {}

  DType dtype() const { return type.dtype; }
  int lanes() const { return type.lanes; }
  bool is_constant() const { return !text.starts_with('%'); }
  /// Such as "<8 x float> %v3".
  std::string typed() const;
  /// `other` with this value's type if it is a bare number, else as it is.
  Value like(const Value& other) const;

  Builder* builder = nullptr;
  ir::Type type;
  std::string text;
  double number = 0;
};

/// A place on the stack. LLVM turns it into phis.
struct Variable {
  Value address;
  ir::Type type;

  Value get() const;
  void set(const Value& value) const;
};

enum class Likelihood : uint8_t { Even, Rare };

class Builder {
 public:
  using Code = std::function<void()>;

  Value constant(const ir::Number& number, int lanes = 1);
  /// Adds an instruction whose result depends on its operands alone, unless the block has it.
  Value pure(ir::Type type, const std::string& instruction);
  Value impure(ir::Type type, const std::string& instruction);
  void line(const std::string& text);

  /// Calls a function without effects, and declares it.
  Value call(const std::string& function, ir::Type result, std::span<const Value> arguments);
  /// Adds a line to the module, once.
  void declare(std::string line) { declarations_.insert(std::move(line)); }

  Variable variable(ir::Type type);
  /// Runs `body` with each integer in [begin, end).
  void loop(const Value& begin, const Value& end, const std::function<void(const Value&)>& body);
  void branch(const Value& condition, Likelihood likelihood, const Code& then,
              const Code& otherwise = {});

  /// The module, with `signature` as what follows `define`.
  std::string finish(std::string_view signature) const;

 private:
  std::string new_name(std::string_view stem);
  void start_block(const std::string& label);

  std::string allocations_;
  std::string code_;
  std::set<std::string> declarations_;
  std::unordered_map<std::string, std::string> in_block_;
  int names_ = 0;
};

inline constexpr ir::Type kPointer{u8, 1, ir::Memory::Global};

std::string type_text(ir::Type type);
/// Such as "v8f32", as in the names of intrinsics.
std::string type_suffix(ir::Type type);

// Operands have one type. Integers wrap, and only u8 is unsigned. Comparisons with NaN are false,
// apart from `!=`.
Value binary(std::string_view instruction, const Value& a, const Value& b);
Value operator+(const Value& a, const Value& b);
Value operator-(const Value& a, const Value& b);
Value operator*(const Value& a, const Value& b);
Value operator/(const Value& a, const Value& b);
Value operator%(const Value& a, const Value& b);
Value operator&(const Value& a, const Value& b);
Value operator|(const Value& a, const Value& b);
Value operator^(const Value& a, const Value& b);
Value operator<<(const Value& a, const Value& b);
Value operator>>(const Value& a, const Value& b);
Value operator-(const Value& a);
Value operator~(const Value& a);
Value operator<(const Value& a, const Value& b);
Value operator<=(const Value& a, const Value& b);
Value equal(const Value& a, const Value& b);
Value unequal(const Value& a, const Value& b);
inline Value is_nan(const Value& a) { return unequal(a, a); }
inline Value shift_in_zeros(const Value& a, const Value& b) { return binary("lshr", a, b); }

Value select(const Value& condition, const Value& a, const Value& b);
/// Such as "fabs", for llvm.fabs on the type of the first argument.
Value intrinsic(std::string_view name, std::vector<Value> arguments);
/// Such as "sext" or "bitcast".
Value convert(std::string_view instruction, const Value& a, DType to);
inline Value bitcast(const Value& a, DType to) { return convert("bitcast", a, to); }
/// Sets every bit of the lanes where `condition` holds, which makes a float NaN. Cheaper than
/// `select`.
Value set_bits_where(const Value& condition, const Value& a);
/// Truncates an integer, or extends it with zeros.
Value resize(const Value& a, DType to);

}  // namespace polywell::codegen_llvm
