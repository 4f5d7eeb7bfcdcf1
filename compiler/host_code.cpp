#include "compiler/host_code.h"

#include <bit>
#include <optional>
#include <utility>

#include "support/error.h"

namespace polywell::compiler {

using ir::Atom;
using ir::ScalarOp;

Register HostCode::emit(HostOp op, uint32_t a, uint32_t b) {
  const auto [entry, is_new] = emitted_.try_emplace({op, a, b}, emitted_.size());
  if (is_new) pending_.push_back({op, a, b});
  return entry->second;
}

Register HostCode::constant(int64_t value) {
  const auto bits = static_cast<uint64_t>(value);
  return emit(HostOp::Constant, static_cast<uint32_t>(bits), static_cast<uint32_t>(bits >> 32));
}

std::vector<runtime::HostInstruction> HostCode::take() { return std::exchange(pending_, {}); }

Register HostCode::value_of(const ir::Expr& expr) { return lower_sum(graph_.sizes.resolve(expr)); }

std::vector<Register> HostCode::values_of(std::span<const ir::Expr> list) {
  std::vector<Register> registers;
  for (const ir::Expr& expr : list) registers.push_back(value_of(expr));
  return registers;
}

Register HostCode::lower_sum(const ir::Expr& resolved) {
  const auto combine = [&](std::optional<Register>& total, HostOp op, Register next) {
    total = total ? emit(op, *total, next) : next;
  };
  std::optional<Register> sum;
  for (const ir::Term& term : resolved.terms()) {
    std::optional<Register> product;
    for (const ir::AtomRef& factor : term.factors)
      combine(product, HostOp::Mul, lower_atom(*factor));
    if (term.coefficient != 1) combine(product, HostOp::Mul, constant(term.coefficient));
    combine(sum, HostOp::Add, *product);
  }
  if (!sum || resolved.offset() != 0) combine(sum, HostOp::Add, constant(resolved.offset()));
  return *sum;
}

Register HostCode::lower_atom(const Atom& atom) {
  // Bounds and running totals share their atoms, exponentially often in a chain of views.
  if (const auto known = atoms_.find(atom.id); known != atoms_.end()) return known->second;
  return atoms_[atom.id] = lower_new_atom(atom);
}

Register HostCode::lower_new_atom(const Atom& atom) {
  const auto binary = [&](HostOp op) {
    const Register left = lower_sum(atom.left);
    return emit(op, left, lower_sum(atom.right));
  };
  switch (atom.kind) {
    case Atom::Kind::Size: {
      if (symbols_.contains(atom.number)) return symbols_[atom.number];
      const auto& definition = graph_.sizes.symbols()[atom.number].definition;
      ensure(definition.has_value(), "a size was not solved for");
      return value_of(*definition);
    }
    case Atom::Kind::Ranged: break;
    case Atom::Kind::Div: return binary(HostOp::Div);
    case Atom::Kind::Mod: return binary(HostOp::Mod);
    case Atom::Kind::Min: return binary(HostOp::Min);
    case Atom::Kind::Max: return binary(HostOp::Max);
  }
  internal_error("a launch depends on an axis");
}

Register HostCode::scalar(ir::NodeId id) {
  // Operands first, without recursion: a chain of scalar ops may be very long.
  std::vector<ir::NodeId> stack{id};
  while (!stack.empty()) {
    const ir::NodeId top = stack.back();
    for (const ir::NodeId operand : graph_[top].operands) {
      if (!scalars_.contains(operand)) stack.push_back(operand);
    }
    if (stack.back() != top) continue;
    scalars_[top] = lower_scalar(graph_[top]);
    stack.pop_back();
  }
  return scalars_[id];
}

Register HostCode::lower_scalar(const ir::Node& node) {
  ensure(ir::is_host_value(graph_, node), "a launch needs a value that the host cannot compute");
  if (const auto* input = node.as<ir::ScalarInput>()) {
    return emit(node.dtype == f64 ? HostOp::RealArgument : HostOp::IntArgument, input->position, 0);
  }
  if (const auto* number = node.as<ir::Constant>()) {
    return constant(static_cast<int64_t>(number->elements.front().bits()));
  }
  if (const auto* iota = node.as<ir::Iota>()) return value_of(iota->value);
  return lower_scalar_op(node, node.as<ir::Map>()->op);
}

Register HostCode::lower_scalar_op(const ir::Node& node, ScalarOp op) {
  const Register a = scalars_[node.operands.front()];
  const Register b = scalars_[node.operands.back()];
  const bool is_real = graph_[node.operands.front()].dtype == f64;
  switch (op) {
    case ScalarOp::Cast:
      if (node.dtype == f32) return emit(is_real ? HostOp::RealToFloat : HostOp::IntToFloat, a, a);
      return is_real ? a : emit(HostOp::IntToReal, a, a);
    case ScalarOp::Add: return emit(is_real ? HostOp::RealAdd : HostOp::WrappingAdd, a, b);
    case ScalarOp::Sub: return emit(is_real ? HostOp::RealSub : HostOp::WrappingSub, a, b);
    case ScalarOp::Mul: return emit(is_real ? HostOp::RealMul : HostOp::WrappingMul, a, b);
    case ScalarOp::Neg:
      return is_real ? emit(HostOp::RealNeg, a, a) : emit(HostOp::WrappingSub, constant(0), a);
    case ScalarOp::Div: return emit(HostOp::RealDiv, a, b);
    case ScalarOp::Pow: return emit(HostOp::RealPow, a, b);
    case ScalarOp::Reciprocal:
      return emit(HostOp::RealDiv, constant(std::bit_cast<int64_t>(1.0)), a);
    case ScalarOp::Sqrt: return emit(HostOp::RealSqrt, a, a);
    case ScalarOp::Exp: return emit(HostOp::RealExp, a, a);
    case ScalarOp::Log: return emit(HostOp::RealLog, a, a);
    default: internal_error("an op marked kOnHost has no host instruction");
  }
}

}  // namespace polywell::compiler
