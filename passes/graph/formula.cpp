#include "passes/graph/formula.h"

#include <algorithm>

namespace polywell::passes {

using namespace ir;

Formula Formula::add(Operation operation, DType dtype, Shape shape,
                     std::vector<NodeId> operands) const {
  Formula made = *this;
  made.id = graph->add(
      {std::move(operation), dtype, std::move(shape), std::move(operands), origin, {}, round});
  return made;
}

Formula Formula::like(const Expr& value) const {
  if (!value.constant()) return add(Iota{value}, i64, shape()).as(dtype());
  return add(Constant{{Number::of_integer(dtype(), value.offset())}}, dtype(), shape());
}

Formula Formula::where(const Expr& condition) const {
  return add(Iota{condition}, boolean, shape());
}

Formula Formula::as(DType dtype) const {
  return dtype == this->dtype() ? *this : add(Map{ScalarOp::Cast}, dtype, shape(), {id});
}

Formula Formula::bits_as(DType dtype) const {
  return add(Map{ScalarOp::Bitcast}, dtype, shape(), {id});
}

Formula Formula::view(const Shape& shape, Index index, std::vector<Expr> valid,
                      int64_t otherwise) const {
  std::vector<NodeId> operands = {id};
  if (!valid.empty()) {
    operands.push_back(add(Constant{{Number::of_integer(dtype(), otherwise)}}, dtype(), shape).id);
  }
  return add(Reindex{std::move(index), std::move(valid)}, dtype(), shape, std::move(operands));
}

Formula Formula::swapped(int a, int b) const {
  Shape turned = shape();
  std::swap(turned[a], turned[b]);
  Index index = identity_index(turned);
  std::swap(index[a], index[b]);
  return view(turned, std::move(index));
}

Formula Formula::gather(int axis, const Formula& positions, Bounds bounds) const {
  return add(Gather{axis, bounds}, dtype(), positions.shape(), {id, positions.id});
}

Formula Formula::reduce(Combiner combiner) const {
  Shape kept = shape();
  kept.pop_back();
  return add(Reduce{combiner, {rank() - 1}}, dtype(), std::move(kept), {id});
}

Formula map(ScalarOp op, const Formula& a, const Formula& b) {
  return a.add(Map{op}, info(op).is(kCompares) ? boolean : a.dtype(), a.shape(), {a.id, b.id});
}

Formula choose(const Formula& condition, const Formula& a, const Formula& b) {
  return a.add(Map{ScalarOp::Where}, a.dtype(), a.shape(), {condition.id, a.id, b.id});
}

}  // namespace polywell::passes
