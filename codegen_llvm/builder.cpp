#include "codegen_llvm/builder.h"

#include <fmt/core.h>

#include <bit>

namespace polywell::codegen_llvm {
namespace {

bool is_real(DType dtype) { return dtype == f32 || dtype == f64; }
int bits_of(DType dtype) { return dtype == boolean ? 1 : 8 * size_of(dtype); }

Value typed_one(const Value& a, const Value& b) { return a.builder != nullptr ? a : b; }

/// The instruction for the operands' kind of number.
std::string_view by_kind(const Value& a, const Value& b, std::string_view for_real,
                         std::string_view for_signed, std::string_view for_unsigned) {
  const DType dtype = typed_one(a, b).dtype();
  if (is_real(dtype)) return for_real;
  return dtype == u8 || dtype == boolean ? for_unsigned : for_signed;
}

Value two_operands(std::string_view instruction, const Value& a, const Value& b, DType result) {
  const Value model = typed_one(a, b);
  return model.builder->pure(
      {result, model.lanes()},
      fmt::format("{} {}, {}", instruction, model.like(a).typed(), model.like(b).text));
}

}  // namespace

std::string type_text(ir::Type type) {
  if (type.memory != ir::Memory::None) return "ptr";
  std::string element = type.dtype == f32   ? "float"
                        : type.dtype == f64 ? "double"
                                            : fmt::format("i{}", bits_of(type.dtype));
  return type.lanes == 1 ? element : fmt::format("<{} x {}>", type.lanes, element);
}

std::string type_suffix(ir::Type type) {
  std::string element = fmt::format("{}{}", is_real(type.dtype) ? 'f' : 'i', bits_of(type.dtype));
  return type.lanes == 1 ? element : fmt::format("v{}{}", type.lanes, element);
}

std::string Value::typed() const { return type_text(type) + " " + text; }

Value Value::like(const Value& other) const {
  if (other.builder != nullptr) return other;
  return builder->constant(ir::Number::of(dtype(), other.number), lanes());
}

Value Variable::get() const {
  return address.builder->impure(type,
                                 fmt::format("load {}, {}", type_text(type), address.typed()));
}

void Variable::set(const Value& value) const {
  address.builder->line(fmt::format("store {}, {}", value.typed(), address.typed()));
}

Value Builder::constant(const ir::Number& number, int lanes) {
  std::string text = is_real(number.dtype)
                         ? fmt::format("0x{:016X}", std::bit_cast<uint64_t>(number.real))
                     : is_floating(number.dtype) ? std::to_string(number.bits())
                                                 : std::to_string(number.integer);
  if (lanes > 1) text = fmt::format("splat ({} {})", type_text({number.dtype}), text);
  return {*this, {number.dtype, lanes}, std::move(text)};
}

std::string Builder::new_name(std::string_view stem) { return fmt::format("{}{}", stem, ++names_); }

void Builder::line(const std::string& text) { code_ += "  " + text + "\n"; }

Value Builder::impure(ir::Type type, const std::string& instruction) {
  std::string name = new_name("%v");
  line(name + " = " + instruction);
  return {*this, type, std::move(name)};
}

Value Builder::pure(ir::Type type, const std::string& instruction) {
  std::string& name = in_block_[instruction];
  if (name.empty()) name = impure(type, instruction).text;
  return {*this, type, name};
}

Value Builder::call(const std::string& function, ir::Type result,
                    std::span<const Value> arguments) {
  std::string types;
  std::string values;
  for (const Value& argument : arguments) {
    const char* separator = types.empty() ? "" : ", ";
    types += separator + type_text(argument.type);
    values += separator + argument.typed();
  }
  const std::string callee = fmt::format("{} @{}", type_text(result), function);
  declare(fmt::format("declare {}({}) nounwind willreturn memory(none)", callee, types));
  return pure(result, fmt::format("call {}({})", callee, values));
}

Variable Builder::variable(ir::Type type) {
  const Value address(*this, kPointer, new_name("%slot"));
  allocations_ += fmt::format("  {} = alloca {}\n", address.text, type_text(type));
  return {address, type};
}

void Builder::start_block(const std::string& label) {
  code_ += label + ":\n";
  in_block_.clear();
}

void Builder::loop(const Value& begin, const Value& end,
                   const std::function<void(const Value&)>& body) {
  const std::string label = new_name("loop");
  const Variable counter = variable(end.type);
  counter.set(end.like(begin));
  line(fmt::format("br label %{}", label));
  start_block(label);
  const Value step = counter.get();
  line(fmt::format("br {0}, label %{1}.body, label %{1}.end", (step < end).typed(), label));
  start_block(label + ".body");
  body(step);
  counter.set(binary("add nsw", step, 1));
  line(fmt::format("br label %{}", label));
  start_block(label + ".end");
}

void Builder::branch(const Value& condition, Likelihood likelihood, const Code& then,
                     const Code& otherwise) {
  const std::string label = new_name("if");
  declare("!0 = !{!\"branch_weights\", i32 1, i32 100}");
  line(fmt::format("br {0}, label %{1}.then, label %{1}.else{2}", condition.typed(), label,
                   likelihood == Likelihood::Rare ? ", !prof !0" : ""));
  for (const auto& [suffix, code] : {std::pair(".then", &then), std::pair(".else", &otherwise)}) {
    start_block(label + suffix);
    if (*code) (*code)();
    line(fmt::format("br label %{}.end", label));
  }
  start_block(label + ".end");
}

std::string Builder::finish(std::string_view signature) const {
  std::string text =
      fmt::format("define {} {{\n{}{}  ret void\n}}\n\n", signature, allocations_, code_);
  for (const std::string& declaration : declarations_) text += declaration + "\n";
  return text;
}

Value binary(std::string_view instruction, const Value& a, const Value& b) {
  return two_operands(instruction, a, b, typed_one(a, b).dtype());
}

Value operator+(const Value& a, const Value& b) {
  return binary(by_kind(a, b, "fadd", "add", "add"), a, b);
}
Value operator-(const Value& a, const Value& b) {
  return binary(by_kind(a, b, "fsub", "sub", "sub"), a, b);
}
Value operator*(const Value& a, const Value& b) {
  return binary(by_kind(a, b, "fmul", "mul", "mul"), a, b);
}
Value operator/(const Value& a, const Value& b) {
  return binary(by_kind(a, b, "fdiv", "sdiv", "udiv"), a, b);
}
Value operator%(const Value& a, const Value& b) {
  return binary(by_kind(a, b, "frem", "srem", "urem"), a, b);
}
Value operator&(const Value& a, const Value& b) { return binary("and", a, b); }
Value operator|(const Value& a, const Value& b) { return binary("or", a, b); }
Value operator^(const Value& a, const Value& b) { return binary("xor", a, b); }
Value operator<<(const Value& a, const Value& b) { return binary("shl", a, b); }
Value operator>>(const Value& a, const Value& b) {
  return binary(by_kind(a, b, "", "ashr", "lshr"), a, b);
}
Value operator~(const Value& a) { return a ^ -1; }

Value operator-(const Value& a) {
  return is_real(a.dtype()) ? a.builder->pure(a.type, "fneg " + a.typed()) : 0 - a;
}

Value operator<(const Value& a, const Value& b) {
  return two_operands(by_kind(a, b, "fcmp olt", "icmp slt", "icmp ult"), a, b, boolean);
}
Value operator<=(const Value& a, const Value& b) {
  return two_operands(by_kind(a, b, "fcmp ole", "icmp sle", "icmp ule"), a, b, boolean);
}
Value equal(const Value& a, const Value& b) {
  return two_operands(by_kind(a, b, "fcmp oeq", "icmp eq", "icmp eq"), a, b, boolean);
}
Value unequal(const Value& a, const Value& b) {
  return two_operands(by_kind(a, b, "fcmp une", "icmp ne", "icmp ne"), a, b, boolean);
}

Value select(const Value& condition, const Value& a, const Value& b) {
  const Value model = typed_one(a, b);
  return model.builder->pure(model.type, fmt::format("select {}, {}, {}", condition.typed(),
                                                     model.like(a).typed(), model.like(b).typed()));
}

Value intrinsic(std::string_view name, std::vector<Value> arguments) {
  const Value model = arguments[0];
  for (Value& argument : arguments) argument = model.like(argument);
  return model.builder->call(fmt::format("llvm.{}.{}", name, type_suffix(model.type)), model.type,
                             arguments);
}

Value convert(std::string_view instruction, const Value& a, DType to) {
  const ir::Type type{to, a.lanes()};
  if (type_text(type) == type_text(a.type)) return {*a.builder, type, a.text};
  return a.builder->pure(type, fmt::format("{} {} to {}", instruction, a.typed(), type_text(type)));
}

Value set_bits_where(const Value& condition, const Value& a) {
  const DType integer = size_of(a.dtype()) == 8 ? i64 : i32;
  // Left as a select, which is what LLVM prefers, it would be merged with its neighbours into a
  // slow blend.
  const Value mask = a.builder->pure({integer, a.lanes()},
                                     "freeze " + convert("sext", condition, integer).typed());
  return bitcast(bitcast(a, integer) | mask, a.dtype());
}

Value resize(const Value& a, DType to) {
  return convert(bits_of(to) < bits_of(a.dtype()) ? "trunc" : "zext", a, to);
}

}  // namespace polywell::codegen_llvm
