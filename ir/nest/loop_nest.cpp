#include "ir/nest/loop_nest.h"

#include <algorithm>

namespace polywell::ir {

std::string_view name_of(Fold fold) {
  if (fold == Fold::Moments) return "moments";
  return fold == Fold::ExpSum ? "exp_sum" : name_of(static_cast<Combiner>(fold));
}

int LoopNest::add(Value value) {
  values.push_back(std::move(value));
  return static_cast<int>(values.size()) - 1;
}

void LoopNest::rewrite_exprs(const std::function<Expr(const Expr&)>& rewrite) {
  const auto apply = [&](Expr& expr, Mask& mask) {
    if (!expr.constant()) expr = rewrite(expr);
    for (Expr& condition : mask) condition = rewrite(condition);
  };
  for (Value& value : values) apply(value.expr, value.mask);
  for (Store& store : stores) apply(store.offset, store.mask);
}

AxisSet axes_in(const Expr& expr) {
  AxisSet axes = 0;
  for_each_atom(expr, [&](const Atom& atom) {
    if (atom.kind == Atom::Kind::Axis && atom.number < LoopNest::kFirstPosition) {
      axes |= AxisSet{1} << atom.number;
    }
  });
  return axes;
}

AxisSet axes_of(const LoopNest& nest, Span span) {
  AxisSet axes = 0;
  for (size_t k = 0; k < nest.axes.size(); ++k) {
    if (span == Span::Full || nest.axes[k].reduced == (span == Span::Column)) {
      axes |= AxisSet{1} << k;
    }
  }
  return axes;
}

std::vector<AxisSet> varying_axes(const LoopNest& nest) {
  std::vector<AxisSet> varying;
  for (const LoopNest::Value& value : nest.values) {
    AxisSet axes = axes_in(value.expr);
    for (const Expr& condition : value.mask) axes |= axes_in(condition);
    for (const int operand : value.operands) axes |= varying[operand];
    varying.push_back(value.kind == LoopNest::Value::Kind::Reduce ? axes_of(nest, value.span)
                                                                  : axes);
  }
  return varying;
}

std::vector<int> sweeps_before(const LoopNest& nest) {
  std::vector<int> sweeps;
  for (const LoopNest::Value& value : nest.values) {
    int latest = 0;
    for (const int operand : value.operands) latest = std::max(latest, sweeps[operand]);
    sweeps.push_back(latest + (value.kind == LoopNest::Value::Kind::Reduce));
  }
  return sweeps;
}

std::vector<int> needed_by(const LoopNest& nest, std::vector<int> roots,
                           const std::function<bool(int)>& stop) {
  std::vector<bool> seen(nest.values.size());
  std::vector<int> needed;
  while (!roots.empty()) {
    const int value = roots.back();
    roots.pop_back();
    if (seen[value]) continue;
    seen[value] = true;
    needed.push_back(value);
    if (stop && stop(value)) continue;
    roots.insert(roots.end(), nest[value].operands.begin(), nest[value].operands.end());
  }
  std::ranges::sort(needed);
  return needed;
}

std::vector<int> live_values(const LoopNest& nest) {
  std::vector<int> roots;
  for (const LoopNest::Store& store : nest.stores) roots.push_back(store.value);
  return needed_by(nest, std::move(roots));
}

}  // namespace polywell::ir
