#pragma once

// The vocabulary in which a pass writes one node as several. Nothing here broadcasts or promotes.

#include "ir/graph/graph.h"

namespace polywell::passes {

/// A node of a graph under construction. Each node that is made from it gets its origin and round.
struct Formula {
  ir::Graph* graph;
  ir::NodeId id;
  ir::OriginRef origin;
  int round = 0;

  DType dtype() const { return (*graph)[id].dtype; }
  ir::Shape shape() const { return (*graph)[id].shape; }
  int rank() const { return static_cast<int>(shape().size()); }

  Formula add(ir::Operation operation, DType dtype, ir::Shape shape,
              std::vector<ir::NodeId> operands = {}) const;

  /// Of its shape, an expression over the axes: the value in its dtype, or whether it is >= 0.
  Formula like(const ir::Expr& value) const;
  Formula where(const ir::Expr& condition) const;

  Formula as(DType dtype) const;
  Formula bits_as(DType dtype) const;

  /// At `index` where all of `valid` are >= 0, and elsewhere the integer `otherwise`.
  Formula view(const ir::Shape& shape, ir::Index index, std::vector<ir::Expr> valid = {},
               int64_t otherwise = 0) const;
  /// With two axes swapped.
  Formula swapped(int a, int b) const;
  Formula gather(int axis, const Formula& positions, ir::Bounds bounds = ir::Bounds::Trusted) const;
  /// Over the last axis.
  Formula reduce(ir::Combiner combiner) const;
};

Formula map(ir::ScalarOp op, const Formula& a, const Formula& b);
Formula choose(const Formula& condition, const Formula& a, const Formula& b);

inline Formula operator~(const Formula& x) {
  return x.add(ir::Map{ir::ScalarOp::Not}, x.dtype(), x.shape(), {x.id});
}

#define POLYWELL_OPERATOR(symbol, op)                                  \
  inline Formula operator symbol(const Formula& a, const Formula& b) { \
    return map(ir::ScalarOp::op, a, b);                                \
  }                                                                    \
  inline Formula operator symbol(const Formula& a, const ir::Expr& b) { return a symbol a.like(b); }
POLYWELL_OPERATOR(+, Add)
POLYWELL_OPERATOR(-, Sub)
POLYWELL_OPERATOR(*, Mul)
POLYWELL_OPERATOR(/, TruncDiv)
POLYWELL_OPERATOR(&, And)
POLYWELL_OPERATOR(|, Or)
POLYWELL_OPERATOR(^, Xor)
POLYWELL_OPERATOR(<<, ShiftLeft)
POLYWELL_OPERATOR(>>, ShiftRight)
POLYWELL_OPERATOR(<, Lt)
POLYWELL_OPERATOR(<=, Le)
#undef POLYWELL_OPERATOR

}  // namespace polywell::passes
