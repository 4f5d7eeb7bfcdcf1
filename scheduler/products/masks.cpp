#include "scheduler/products/masks.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace polywell::scheduler::products {
namespace {

using namespace ir;
using enum ScalarOp;

/// Conditions, each with whether it holds, without which an element adds nothing to a sum.
using Conditions = std::set<std::pair<int, bool>>;

bool is(const LoopNest& nest, int id, ScalarOp op) {
  return nest[id].is<Map>() && nest[id].as<Map>()->op == op;
}

class ConditionFinder {
 public:
  explicit ConditionFinder(const LoopNest& nest) : nest_(nest) {}

  /// Takes note of those without which a value is -inf.
  void visit_score(int id) {
    if (!seen_.emplace(id, true).second) return;
    const std::vector<int>& operands = nest_[id].operands;
    if (is(id, Where)) {
      for (const int side : {1, 2}) {
        if (number_of(operands[side]) != -HUGE_VAL) continue;
        found.emplace(operands[0], side == 2);
        visit_score(operands[3 - side]);
      }
    } else if (is(id, Add)) {
      for (const int operand : operands) visit_score(operand);
    } else if (is(id, Fma)) {
      visit_score(operands[2]);
    } else if (is(id, Sub) || is_float_cast(id) ||
               ((is(id, Mul) || is(id, Div)) && number_of(operands[1]) > 0)) {
      visit_score(operands[0]);
    }
  }

  /// Likewise for the scores under any `exp` that the value is a multiple of.
  void visit_multiple(int id) {
    if (!seen_.emplace(id, false).second) return;
    const std::vector<int>& operands = nest_[id].operands;
    if (is(id, Exp)) {
      visit_score(operands[0]);
    } else if (is(id, Mul)) {
      for (const int operand : operands) visit_multiple(operand);
    } else if (is(id, Div) || is(id, Neg) || is_float_cast(id)) {
      visit_multiple(operands[0]);
    } else if (is(id, Where)) {
      for (const int side : {1, 2}) {
        if (number_of(operands[side]) == 0) visit_multiple(operands[3 - side]);
      }
    }
  }

  Conditions found;

 private:
  bool is(int id, ScalarOp op) const { return products::is(nest_, id, op); }
  bool is_float_cast(int id) const {
    return is(id, Cast) && size_of(nest_[id].dtype) > 1 && is_floating(nest_[id].dtype);
  }
  double number_of(int id) const {
    return nest_[id].is<Literal>() ? nest_[id].as<Literal>()->number.value() : NAN;
  }

  const LoopNest& nest_;
  std::set<std::pair<int, bool>> seen_;
};

Conditions conditions_of(const LoopNest& nest, int id) {
  const Reduction& sum = *nest[id].as<Reduction>();
  ConditionFinder finder(nest);
  if (sum.is_weighted() || sum.monoid == &monoid_of(Combiner::Max)) {
    finder.visit_score(nest[id].operands.back());
  } else if (sum.monoid == &monoid_of(Combiner::Sum)) {
    for (const int factor : nest[id].operands) finder.visit_multiple(factor);
  }
  return std::move(finder.found);
}

class WindowFinder {
 public:
  WindowFinder(LoopNest& nest, const std::vector<int>& axes)
      : nest_(nest),
        varying_(varying_axes(nest)),
        waits_(reductions_before(nest)),
        window_{set_of(axes)} {
    for (const int axis : axes) column_ = column_ * nest.extents[axis] + nest.variable(axis);
  }

  const Window& window() const { return window_; }

  void visit_condition(int id, bool holds) {
    const std::vector<int> operands = nest_[id].operands;
    if (const Condition* condition = nest_[id].as<Condition>()) {
      const Mask mask = condition->mask;
      if (!operands.empty() || (!holds && mask.size() > 1)) return;
      for (const Expr& each : mask) require(holds ? each : -1 - each, -1, 0);
    } else if (is(id, Not)) {
      visit_condition(operands[0], !holds);
    } else if (is(id, holds ? And : Or)) {
      for (const int operand : operands) visit_condition(operand, holds);
    } else if (is(id, Lt) || is(id, Le)) {
      // As `high - low - gap >= 0`.
      const int low = operands[holds ? 0 : 1];
      const int high = operands[holds ? 1 : 0];
      const int gap = is(id, Lt) == holds ? 1 : 0;
      if (const std::optional<Expr> position = position_of(low)) require(-*position - gap, high, 1);
      if (const std::optional<Expr> position = position_of(high)) require(*position - gap, low, -1);
    }
  }

 private:
  bool is(int id, ScalarOp op) const { return products::is(nest_, id, op); }

  std::optional<Expr> position_of(int id) const {
    if (is(id, Cast) && nest_[id].dtype == i32) id = nest_[id].operands[0];
    const IndexValue* index = nest_[id].as<IndexValue>();
    return index != nullptr && nest_[id].operands.empty() ? std::optional(index->index)
                                                          : std::nullopt;
  }

  int add(ScalarOp op, std::vector<int> operands) {
    return nest_.add({Map{op}, i64, std::move(operands)});
  }

  /// That `expr + sign * value >= 0`, where the value is -1 for none.
  void require(const Expr& expr, int value, int sign) {
    if (value >= 0 && ((varying_[value] & window_.axes) != 0 || waits_[value] > 0)) return;
    const bool is_begin = (axes_in(expr - column_) & window_.axes) == 0;
    if (!is_begin && (axes_in(expr + column_) & window_.axes) != 0) return;
    int bound = nest_.add({IndexValue{is_begin ? column_ - expr : expr + column_ + 1}, i64});
    if (value >= 0) {
      // So that a length such as the largest i64 does not wrap around.
      const auto limit = [&](int64_t number) {
        return nest_.add({Literal{Number::of_integer(i64, number)}, i64});
      };
      constexpr int64_t kFar = int64_t{1} << 56;
      const int near = add(Min, {add(Max, {add(Cast, {value}), limit(-kFar)}), limit(kFar)});
      bound = add((sign > 0) == is_begin ? Sub : Add, {bound, near});
    }
    int& known = is_begin ? window_.begin : window_.end;
    known = known < 0 ? bound : add(is_begin ? Max : Min, {known, bound});
  }

  LoopNest& nest_;
  std::vector<AxisSet> varying_;
  std::vector<int> waits_;
  Window window_;
  Expr column_;
};

}  // namespace

std::optional<Window> find_window(LoopNest& nest, const Form& form, const std::vector<int>& axes) {
  std::vector<int> sums = form.across;
  for (const Product& second : form.seconds) sums.push_back(second.id);
  std::optional<Conditions> common;
  for (const int id : sums) {
    if (nest[id].as<Reduction>()->over != form.columns) return std::nullopt;
    const Conditions own = conditions_of(nest, id);
    if (!common) common = own;
    std::erase_if(*common, [&](const auto& condition) { return !own.contains(condition); });
  }
  const auto is_for_each_column = [&](const LoopNest::Store& store) {
    return (store.axes & form.columns) != 0;
  };
  if (!common || std::ranges::any_of(nest.stores, is_for_each_column)) return std::nullopt;

  WindowFinder finder(nest, axes);
  for (const auto& [condition, holds] : *common) finder.visit_condition(condition, holds);
  return std::max(finder.window().begin, finder.window().end) >= 0 ? std::optional(finder.window())
                                                                   : std::nullopt;
}

}  // namespace polywell::scheduler::products
