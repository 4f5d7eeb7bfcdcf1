// The adjoint of a view: each element of the source sums the gradients of those that read it.

#include <algorithm>

#include "frontend/gradient/adjoints.h"
#include "ir/index/axis_set.h"
#include "ir/index/preimage.h"

namespace polywell::frontend {
namespace {

using ir::Expr;

/// More readers than this are summed by a reduction.
constexpr int64_t kMostUnrolledReaders = 27;

/// Sums along the axes that a view only repeats its source along.
Val sum_repeats(Val gradient, ir::Shape& shape, ir::AxisSet repeated) {
  AxisList summed;
  Expr times = 1;
  for (const int axis : ir::members_of(repeated)) {
    if (gradient.shape()[axis] == 1) {
      times = times * shape[axis];
    } else {
      summed.push_back(axis);
    }
    shape[axis] = 1;
  }
  if (!summed.empty()) gradient = sum_over(widen(gradient), summed);
  if (times == 1) return gradient;
  return widen(gradient) * convert(iota(times), compute_dtype(gradient.dtype()));
}

/// One term for each of a few choices, or one for all.
std::vector<Val> terms_of(const ir::Preimage& readers, Val gradient, const ir::Shape& source) {
  const Val zero = constant(gradient.dtype(), 0);
  ir::Shape choices = readers.choices;
  const int64_t count = example(ir::product(choices));
  if (count > kMostUnrolledReaders) {
    ir::Shape shape = source;
    shape.insert(shape.end(), choices.begin(), choices.end());
    const Val all = reindex(gradient, settle(shape), readers.element, readers.valid, zero);
    const AxisList axes = axis_range(static_cast<int>(source.size()), all.rank());
    return {drop_axes(sum_over(widen(all), axes), axes)};
  }
  for (Expr& extent : choices) extent = sizes().pin(extent, "a few readers are unrolled");
  std::vector<Val> terms;
  for (int64_t chosen = 0; chosen < count; ++chosen) {
    ir::Index at = ir::identity_index(source);
    std::ranges::copy(ir::unflatten(chosen, choices), std::back_inserter(at));
    terms.push_back(reindex(gradient, source, ir::composed(readers.element, at),
                            ir::composed(readers.valid, at), zero));
  }
  return terms;
}

Val gradient_of_source(const ir::Reindex& view, const Backward& at) {
  const ir::Index index = sizes().resolve(view.index);
  const std::vector<Expr> valid = sizes().resolve(view.valid);
  ir::Shape shape = at.result.shape();
  ir::AxisSet repeated = ir::axes_of(shape);
  for (const Expr& position : index) repeated &= ~ir::axes_in(position);
  for (const Expr& condition : valid) repeated &= ~ir::axes_in(condition);
  const Val summed = sum_repeats(at.gradient, shape, repeated);
  const Val gradient = broadcast(summed, shape);

  const ir::Shape source = at.operand(0).shape();
  Val sum;
  for (const ir::Preimage& readers : ir::preimages(shape, index, valid, source, sizes())) {
    for (const Val& term : terms_of(readers, gradient, source)) {
      sum = sum ? sum_of_parts(sum, term) : term;
    }
  }
  return sum ? sum : constant(gradient.dtype(), 0);
}

bool are_apart(const ir::Reindex& a, const ir::Reindex& b) {
  return std::ranges::any_of(a.valid, [&](const Expr& one) {
    return std::ranges::any_of(b.valid, [&](const Expr& other) {
      return ir::provably_nonnegative(sizes().resolve(-1 - one - other));
    });
  });
}

/// Whether x is a short chain of views amid zeros, none of which meets this one.
bool is_zero_within(Val x, const ir::Reindex& view) {
  constexpr int kLongestChain = 4;
  for (int links = 0; links <= kLongestChain; ++links) {
    if (constant_value(x) == 0) return true;
    const ir::Node& node = Trace::current().graph()[x.node];
    if (node.as<ir::Reindex>() == nullptr) return false;
    const bool only_spreads_a_number =
        node.operands.size() == 1 && Val{node.operands[0]}.rank() == 0;
    if (!only_spreads_a_number && !are_apart(*node.as<ir::Reindex>(), view)) return false;
    x = {node.operands.back()};
  }
  return false;
}

}  // namespace

Val sum_of_parts(Val earlier, Val later) {
  const ir::Node node = Trace::current().graph()[later.node];
  const ir::Reindex* view = node.as<ir::Reindex>();
  if (view != nullptr && !view->valid.empty() && earlier.dtype() == later.dtype() &&
      earlier.shape() == later.shape() && is_zero_within({node.operands[1]}, ir::Reindex{}) &&
      is_zero_within(earlier, *view)) {
    return reindex({node.operands[0]}, later.shape(), view->index, view->valid, earlier);
  }
  return widen(earlier) + widen(later);
}

void differentiate(const ir::Reindex& view, const Backward& at) {
  at.send(0, [&] { return gradient_of_source(view, at); });
  if (view.valid.empty()) return;
  at.send(1, [&] {
    const ir::Shape shape = at.result.shape();
    return reindex(constant(at.node.dtype, 0), shape, {}, view.valid, at.gradient);
  });
}

}  // namespace polywell::frontend
