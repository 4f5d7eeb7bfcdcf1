#include "passes/lower/accumulator.h"

#include <algorithm>
#include <limits>

namespace polywell::passes {
namespace {

using namespace ir;
using enum ScalarOp;

ScalarOp op_of(Combiner combiner, DType dtype) {
  switch (combiner) {
    case Combiner::Sum: return Add;
    case Combiner::Product: return Mul;
    case Combiner::Max: return dtype == boolean ? Or : Max;
    default: return dtype == boolean ? And : Min;
  }
}

/// Combines neighbours first, for a small rounding error and a short chain of dependences.
template <class T, class Combine>
T combine_pairwise(std::span<const T> items, const Combine& combine) {
  if (items.size() == 1) return items[0];
  const T first = combine_pairwise(items.first(items.size() / 2), combine);
  return combine(first, combine_pairwise(items.subspan(items.size() / 2), combine));
}

}  // namespace

Accumulator::Accumulator(KernelBuilder& builder, const LoopNest& nest, int reduction)
    : b_(&builder),
      fold_(nest[reduction].fold),
      dtype_(nest[nest[reduction].operands[0]].dtype),
      precision_(nest[reduction].precision),
      contracts_(fold_ == Fold::Moments || nest[reduction].op == Fma) {}

ValueId Accumulator::add(ValueId state, ValueId value) const {
  return contracts_ ? b_->add_contracted(state, value) : merge({state}, {value})[0];
}

ValueId Accumulator::number(double value) const { return b_->constant(Number::of(dtype_, value)); }

State Accumulator::identity(int lanes, bool lanes_differ) const {
  const auto of = [&](Combiner combiner, DType dtype, int width) {
    return b_->constant(identity_of(combiner, dtype), width);
  };
  const ValueId zero = of(Combiner::Sum, dtype_, lanes);
  switch (fold_) {
    case Fold::Moments: return {zero, zero, of(Combiner::Sum, dtype_, lanes_differ ? lanes : 1)};
    case Fold::ExpSum: return {of(Combiner::Max, dtype_, lanes), zero};
    case Fold::ArgMax:
    case Fold::ArgMin:
      return {of(static_cast<Combiner>(fold_), dtype_, lanes),
              of(Combiner::Min, b_->index_type(), lanes)};
    default: return {of(static_cast<Combiner>(fold_), dtype_, lanes)};
  }
}

ValueId Accumulator::total(Combiner combiner, std::span<const Item> items, bool fold_lanes,
                           const std::function<ValueId(ValueId)>& term) const {
  const ScalarOp op = op_of(combiner, dtype_);
  const ValueId neutral = b_->constant(identity_of(combiner, dtype_));
  std::vector<ValueId> terms;
  if (contracts_ &&
      std::ranges::none_of(items, [](const Item& item) { return item.valid.has_value(); })) {
    ValueId sum = term(items.front().value);
    for (const Item& item : items.subspan(1)) {
      sum = fold_ == Fold::Sum || term(item.value) != item.value
                ? b_->add_contracted(sum, term(item.value))
                : b_->map(Add, {sum, item.value});
    }
    return fold_lanes ? b_->fold(op, b_->broadcast(sum, b_->type(items[0].value).lanes)) : sum;
  }
  for (const Item& item : items) {
    ValueId value = term(item.value);
    // A mask that all lanes share is cheaper to apply to their total.
    const bool masks_total = item.valid && fold_lanes && b_->type(*item.valid).lanes == 1;
    if (item.valid && !masks_total) value = b_->map(Where, {*item.valid, value, neutral});
    if (fold_lanes) value = b_->fold(op, b_->broadcast(value, b_->type(item.value).lanes));
    terms.push_back(masks_total ? b_->map(Where, {*item.valid, value, neutral}) : value);
  }
  return combine_pairwise<ValueId>(terms,
                                   [&](ValueId a, ValueId b) { return b_->map(op, {a, b}); });
}

/// Subtracting an infinite maximum would turn a run of -inf into NaN.
ValueId Accumulator::finite(ValueId maximum) const {
  const double largest =
      dtype_ == f32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  return b_->map(Min, {b_->map(Max, {maximum, number(-largest)}), number(largest)});
}

State Accumulator::gather(std::span<const Item> items, bool folds) const {
  const auto itself = [](ValueId value) { return value; };
  switch (fold_) {
    case Fold::Moments: {
      const ValueId count = total(Combiner::Sum, items, folds, [&](ValueId) { return number(1); });
      const ValueId sum = total(Combiner::Sum, items, folds, itself);
      const ValueId share = b_->map(Reciprocal, {b_->map(Max, {count, number(1)})});
      const ValueId mean = b_->map(Mul, {sum, share});
      const ValueId squares = total(Combiner::Sum, items, folds, [&](ValueId value) {
        const ValueId distance = b_->map(Sub, {value, mean});
        return b_->map(Mul, {distance, distance});
      });
      return {sum, squares, count};
    }
    case Fold::ExpSum: {
      const ValueId maximum = total(Combiner::Max, items, folds, itself);
      const ValueId base = finite(maximum);
      return {maximum, total(Combiner::Sum, items, folds, [&](ValueId value) {
                return b_->map(Exp, {b_->map(Sub, {value, base})}, precision_);
              })};
    }
    case Fold::ArgMax:
    case Fold::ArgMin: {
      std::vector<State> states;
      for (const Item& item : items) {
        const State state = {item.value, b_->broadcast(b_->cast(*item.position, b_->index_type()),
                                                       b_->type(item.value).lanes)};
        states.push_back(item.valid ? keep_if(*item.valid, state) : state);
      }
      const State best = merge_all(states);
      return folds ? fold_lanes(best) : best;
    }
    default: return {total(static_cast<Combiner>(fold_), items, folds, itself)};
  }
}

State Accumulator::merge_positions(const State& a, const State& b) const {
  const ValueId a_is_first = b_->map(Lt, {a[1], b[1]});
  const ValueId a_is_better =
      b_->map(Lt, fold_ == Fold::ArgMax ? State{b[0], a[0]} : State{a[0], b[0]});
  ValueId a_wins =
      b_->map(Or, {a_is_better, b_->map(And, {b_->map(Eq, {a[0], b[0]}), a_is_first})});
  if (is_floating(dtype_)) {
    const ValueId is_first_nan = b_->map(Or, {b_->map(Eq, {b[0], b[0]}), a_is_first});
    a_wins = b_->map(Or, {a_wins, b_->map(And, {b_->map(Ne, {a[0], a[0]}), is_first_nan})});
  }
  return {b_->map(Where, {a_wins, a[0], b[0]}), b_->map(Where, {a_wins, a[1], b[1]})};
}

State Accumulator::merge(const State& a, const State& b) const {
  switch (fold_) {
    case Fold::Moments: {
      // Chan's formula, arranged to need one reciprocal and to treat both sides alike.
      const ValueId count = b_->map(Add, {a[2], b[2]});
      const ValueId counts = b_->map(Mul, {b_->map(Mul, {a[2], b[2]}), count});
      const ValueId weight = b_->map(Reciprocal, {b_->map(Max, {counts, number(1)})}, precision_);
      const ValueId gap = b_->map(Sub, {b_->map(Mul, {a[0], b[2]}), b_->map(Mul, {b[0], a[2]})});
      return {b_->map(Add, {a[0], b[0]}),
              b_->map(Fma, {b_->map(Mul, {gap, weight}), gap, b_->map(Add, {a[1], b[1]})}), count};
    }
    case Fold::ExpSum: {
      const ValueId maximum = b_->map(Max, {a[0], b[0]});
      const auto rescaled = [&](const State& state) {
        const ValueId drop = b_->map(Sub, {finite(state[0]), finite(maximum)});
        return b_->map(Mul, {state[1], b_->map(Exp, {drop}, precision_)});
      };
      return {maximum, b_->map(Add, {rescaled(a), rescaled(b)})};
    }
    case Fold::ArgMax:
    case Fold::ArgMin: return merge_positions(a, b);
    default: return {b_->map(op_of(static_cast<Combiner>(fold_), dtype_), {a[0], b[0]})};
  }
}

State Accumulator::merge_all(std::span<const State> states) const {
  return combine_pairwise(states, [&](const State& a, const State& b) { return merge(a, b); });
}

State Accumulator::fold_lanes(State state) const {
  if (state.size() == 1) return {b_->fold(op_of(static_cast<Combiner>(fold_), dtype_), state[0])};
  for (int half = b_->type(state[0]).lanes / 2; half > 0; half /= 2) {
    State low;
    State high;
    for (const ValueId part : state) {
      low.push_back(b_->extract(part, 0, half));
      high.push_back(b_->extract(part, half, half));
    }
    state = merge(low, high);
  }
  return state;
}

State Accumulator::keep_if(ValueId valid, State state) const {
  const State neutral = identity(1, false);
  for (size_t k = 0; k < state.size(); ++k) {
    state[k] = b_->map(Where, {valid, state[k], neutral[k]});
  }
  return state;
}

}  // namespace polywell::passes
