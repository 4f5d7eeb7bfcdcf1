#pragma once

#include <unordered_map>
#include <vector>

#include "ir/nest/loop_nest.h"
#include "passes/kernel/builder.h"

namespace polywell::passes {

/// Turns index expressions into kernel code. What depends on sizes alone is left to the host, as a
/// parameter, and a division by a size becomes a multiplication by its magic number.
class IndexCode {
 public:
  IndexCode(KernelBuilder& builder, const ir::Sizes& sizes) : b_(builder), sizes_(sizes) {}

  /// A variable for a scalar of the index type that lies in [0, extent).
  ir::Expr variable(ir::ValueId value, const ir::Expr& extent) const;

  ir::ValueId lower(const ir::Expr& expr);

  /// Whether all of the conditions hold.
  ir::ValueId test(const ir::Mask& mask);

  /// Between them, at least the magnitude of every value that has been computed.
  const std::vector<ir::Expr>& magnitudes() const { return magnitudes_; }

 private:
  ir::ValueId lower_sum(const ir::Expr& sum);
  ir::ValueId lower_linear(const ir::Expr& sum);
  ir::ValueId lower_atom(const ir::Atom& atom);
  ir::ValueId quotient(const ir::Expr& numerator, const ir::Expr& divisor);
  ir::ValueId size_parameter(const ir::Expr& size);
  void note_magnitude(const ir::Expr& expr);

  KernelBuilder& b_;
  const ir::Sizes& sizes_;
  std::unordered_map<Fingerprint, ir::ValueId> atoms_;
  std::unordered_map<ir::Expr, std::string> size_names_;
  std::unordered_map<ir::Expr, ir::Expr> bounds_;
  std::vector<ir::Expr> magnitudes_;
};

}  // namespace polywell::passes
