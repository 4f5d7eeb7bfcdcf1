#include "passes/nest/access.h"

#include <algorithm>

namespace polywell::passes {
namespace {

using namespace ir;

bool implies(const Mask& mask, const Expr& condition) {
  return provably_nonnegative(condition) || std::ranges::any_of(mask, [&](const Expr& known) {
           return provably_nonnegative(condition - known);
         });
}

Expr negation(const Expr& condition) { return -condition - 1; }

void narrow(Mask& mask, const Expr& condition) {
  std::erase_if(mask, [&](const Expr& known) { return provably_nonnegative(known - condition); });
  mask.insert(std::ranges::upper_bound(mask, condition.id(), {}, &Expr::id), condition);
}

Index substitute_all(const Index& list, const Index& index) {
  Index result;
  result.reserve(list.size());
  for (const Expr& item : list) result.push_back(ir::substitute_axes(item, index));
  return result;
}

}  // namespace

Fingerprint Access::key() const {
  Hasher hasher;
  hasher.add(node);
  for (const Expr& position : index) hasher.add(position.id());
  for (const Expr& condition : mask) hasher.add(condition.id());
  return hasher.finish();
}

ViewAccess look_through(const Node& view, const Access& access) {
  const Reindex& reindex = *view.as<Reindex>();
  ViewAccess result;
  Mask mask = access.mask;
  for (const Expr& condition : substitute_all(reindex.valid, access.index)) {
    if (implies(mask, negation(condition))) {
      return {.alternative = Access{view.operands[1], access.index, access.mask}};
    }
    if (implies(mask, condition)) continue;
    narrow(mask, condition);
    result.condition.push_back(condition);
  }
  result.source = {view.operands[0], substitute_all(reindex.index, access.index), std::move(mask)};
  if (result.condition.empty()) return result;
  result.alternative = {view.operands[1], access.index, access.mask};
  if (result.condition.size() == 1) narrow(result.alternative->mask, negation(result.condition[0]));
  return result;
}

Access look_through(const Node& gather, const Access& access, const Expr& position) {
  Access source{gather.operands[0], access.index, access.mask};
  source.index[gather.as<Gather>()->axis] = position;
  return source;
}

Access substitute_axes(const Access& access, const Index& index) {
  return {access.node, substitute_all(access.index, index), substitute_all(access.mask, index)};
}

std::optional<Expr> stride_along(const Expr& sum, int id, Variable kind) {
  std::vector<Term> stride;
  for (const Term& term : sum.terms()) {
    const Atom& first = *term.factors.front();
    const bool has_other_axes = term.factors.size() > 1 && term.factors[1]->has_axes;
    if (first.kind == Atom::Kind::Ranged && !has_other_axes) {
      if (!first.is(kind) || first.number != id) continue;
      stride.push_back({term.coefficient, {term.factors.begin() + 1, term.factors.end()}});
    } else if (first.has_axes && Expr::of({term}, 0).uses(Expr::variable(kind, id, 2))) {
      return std::nullopt;
    }
  }
  return Expr::of(std::move(stride), 0);
}

int64_t example_stride(const Expr& sum, int axis, const Sizes& sizes) {
  const auto at = [&](int64_t step) {
    return evaluate(sum, [&](const Atom& variable) {
      if (variable.kind == Atom::Kind::Size) return sizes.symbol_at(variable.number).example;
      return variable.is(Variable::Axis) && variable.number == axis ? step : 0;
    });
  };
  return at(1) - at(0);
}

std::vector<Expr> strides_in_order(const Shape& shape, const std::vector<int>& order) {
  if (order.empty()) return row_major_strides(shape);
  std::vector<Expr> strides(shape.size());
  Expr stride = 1;
  for (size_t k = order.size(); k-- > 0;) {
    strides[order[k]] = stride;
    stride = stride * shape[order[k]];
  }
  return strides;
}

}  // namespace polywell::passes
