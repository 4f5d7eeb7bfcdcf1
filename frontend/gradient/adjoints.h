#pragma once

// The derivative of each kind of node. At ties, zeros and infinities they give what PyTorch does.

#include <functional>

#include "frontend/builder.h"

namespace polywell::frontend {

/// A node whose gradient is complete.
struct Backward {
  Val operand(int k) const { return {node.operands[k]}; }
  Val full_gradient() const { return broadcast(gradient, result.shape()); }

  /// Adds to the gradient of operand k, unless nothing asks for that.
  void send(int k, const std::function<Val()>& part) const { send_to(operand(k), part); }

  ir::Node node;
  Val result;
  /// Of the result's dtype and rank. It may have size 1 along axes where it does not vary, which
  /// turns sums over those into products.
  Val gradient;
  std::function<void(Val, const std::function<Val()>&)> send_to;
};

void differentiate(const ir::Map& map, const Backward& at);
void differentiate(const ir::Reindex& view, const Backward& at);
void differentiate(const ir::Gather& gather, const Backward& at);
void differentiate(const ir::Scatter& scatter, const Backward& at);
void differentiate(const ir::Order& order, const Backward& at);
void differentiate(const ir::Reduce& reduce, const Backward& at);
void differentiate(const ir::Scan& scan, const Backward& at);
void differentiate(const ir::Dot& dot, const Backward& at);

/// Of two parts of a gradient. The gradients of slices that do not overlap become a concatenation.
Val sum_of_parts(Val earlier, Val later);

/// Fails, naming the op that made the node and its line.
[[noreturn]] void refuse_gradient(const ir::Node& node);

/// What a product needs to give each factor the product of the others without dividing by zero.
struct Factors {
  static Factors of(Val x);
  /// `each` is among those that were joined into these.
  Val without(Val each) const;

  Val nonzero;  ///< The product of those that are not 0.
  Val zeros;    ///< How many are.
  Val nothing;  ///< The sum of those: 0, but with their derivatives.
};

}  // namespace polywell::frontend
