#pragma once

#include <map>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "ir/graph/graph.h"
#include "runtime/plan/host_program.h"

namespace polywell::compiler {

using runtime::HostOp;
using runtime::Register;

/// Writes a plan's host program. Asking twice for one value gives one register.
class HostCode {
 public:
  explicit HostCode(const ir::Graph& graph) : graph_(graph) {}

  Register emit(HostOp op, uint32_t a, uint32_t b);
  Register constant(int64_t value);

  /// Says where a free symbol's value is. An expression needs this for all of its symbols.
  void define(int symbol, Register value) { symbols_[symbol] = value; }

  Register value_of(const ir::Expr& expr);
  std::vector<Register> values_of(std::span<const ir::Expr> list);

  /// A node for which `ir::is_host_value` holds.
  Register scalar(ir::NodeId id);

  /// The instructions since the last call of this.
  std::vector<runtime::HostInstruction> take();

 private:
  Register lower_sum(const ir::Expr& resolved);
  Register lower_atom(const ir::Atom& atom);
  Register lower_new_atom(const ir::Atom& atom);
  Register lower_scalar(const ir::Node& node);
  Register lower_scalar_op(const ir::Node& node, ir::ScalarOp op);

  const ir::Graph& graph_;
  std::vector<runtime::HostInstruction> pending_;
  std::map<std::tuple<HostOp, uint32_t, uint32_t>, Register> emitted_;
  std::unordered_map<int, Register> symbols_;
  std::unordered_map<Fingerprint, Register> atoms_;
  std::unordered_map<ir::NodeId, Register> scalars_;
};

}  // namespace polywell::compiler
