// The derivatives of reductions, scans and products.

#include <algorithm>
#include <cmath>
#include "frontend/contraction.h"
#include "frontend/gradient/adjoints.h"

namespace polywell::frontend {
namespace {

using ir::Combiner;
using ir::Recurrence;

/// Each element's neighbour along an axis, or `edge` where it has none.
Val neighbours(Val x, int axis, int step, double edge) {
  const ir::Shape shape = x.shape();
  ir::Index index = ir::identity_index(shape);
  const ir::Expr position = index[axis] = index[axis] + step;
  return reindex(x, shape, index, {position, shape[axis] - 1 - position},
                 constant(x.dtype(), edge));
}

/// What reaches each state of a scan: its own gradient, and the next one's times `carries`, which
/// is the derivative of each state with respect to the one before.
Val gradient_of_states(Val gradient, int axis, Val carries = {}) {
  const Val reversed = flip_axes(gradient, {axis});
  const Val sums = carries ? scan(Recurrence::Linear, reversed, axis,
                                  flip_axes(neighbours(carries, axis, 1, 0), {axis}))
                           : scan(Recurrence::Sum, reversed, axis);
  return flip_axes(sums, {axis});
}

/// A factor as it was before its op put its axes in a Dot's order.
Labelled as_given(Labelled factor, const ir::OriginRef& op) {
  const ir::Node& node = Trace::current().graph()[factor.value.node];
  const ir::Reindex* view = node.as<ir::Reindex>();
  if (view == nullptr || node.origin != op || !view->valid.empty()) return factor;
  const Val source{node.operands[0]};
  const ir::Shape shape = factor.value.shape();
  const ir::Index index = sizes().resolve(view->index), at = ir::identity_index(shape);
  Labels labels;
  for (int axis = 0; axis < source.rank(); ++axis) {
    // Axes of size 1 have no variable, and any of them will do.
    for (size_t k = 0; k < at.size() && std::ssize(labels) == axis; ++k) {
      const bool fits = at[k] == index[axis] && shape[k] == source.shape()[axis];
      if (fits && std::ranges::count(labels, factor.labels[k]) == 0)
        labels.push_back(factor.labels[k]);
    }
  }
  const bool is_permutation = labels.size() == at.size() && source.rank() == std::ssize(at);
  return is_permutation ? Labelled{source, labels} : factor;
}

}  // namespace

Factors Factors::of(Val x) {
  const Val is_zero = x == 0;
  return {choose(is_zero, 1, x), convert(is_zero, x.dtype()), choose(is_zero, x, 0)};
}

Val Factors::without(Val each) const {
  const Factors own = of(each);
  const Val other_zeros = zeros - own.zeros, others = nonzero / own.nonzero;
  return choose(other_zeros == 0, others,
                choose(other_zeros == 1, others * (nothing - own.nothing), 0));
}

void differentiate(const ir::Reduce& how, const Backward& at) {
  at.send(0, [&] {
    const Val x = at.operand(0), g = insert_axes(at.gradient, how.axes);
    if (how.combiner == Combiner::Sum) return g;
    if (how.combiner == Combiner::Product) {
      const Factors each = Factors::of(x);
      const Factors all{reduce(Combiner::Product, each.nonzero, how.axes),
                        sum_over(each.zeros, how.axes), sum_over(each.nothing, how.axes)};
      return g * all.without(x);
    }
    // Those that tie share the gradient evenly.
    const Val wins = convert(x == insert_axes(at.result, how.axes), x.dtype());
    return g / sum_over(wins, how.axes) * wins;
  });
}

void differentiate(const ir::Scan& how, const Backward& at) {
  const Val x = at.operand(0), h = at.result, g = at.full_gradient();
  const int axis = how.axis;
  switch (how.recurrence) {
    case Recurrence::Sum: return at.send(0, [&] { return gradient_of_states(g, axis); });
    case Recurrence::Product:
      return at.send(0,
                     [&] { return gradient_of_states(g, axis, x) * neighbours(h, axis, -1, 1); });
    case Recurrence::Max:
    case Recurrence::Min:
      return at.send(0, [&] {
        const Val leads = (x == h) | (x != x);
        return choose(leads, gradient_of_states(g, axis, convert(~leads, g.dtype())), 0);
      });
    case Recurrence::LogSumExp:
      return at.send(0, [&] {
        return gradient_of_states(g, axis, exp(neighbours(h, axis, -1, -HUGE_VAL) - h)) *
               exp(x - h);
      });
    case Recurrence::Linear: break;
  }
  const Val states = gradient_of_states(g, axis, at.operand(1));
  at.send(0, [&] { return states; });
  at.send(1, [&] { return states * neighbours(h, axis, -1, 0); });
}

void differentiate(const ir::Dot& dot, const Backward& at) {
  const int rank = at.result.rank(), first_column = at.operand(0).rank() - dot.depth;
  const Labels depth = axis_range(rank, rank + dot.depth);
  const Labels labels[] = {
      joined({axis_range(0, first_column), depth}),
      joined({axis_range(0, dot.batch), axis_range(first_column, rank), depth})};
  for (const int side : {0, 1}) {
    const Labelled factor = as_given({at.operand(side), labels[side]}, at.node.origin);
    at.send_to(factor.value, [&] {
      // Rounded as the factors are, so that it runs on the same units. Eight bits are too few.
      const DType given = at.operand(1 - side).dtype();
      const DType dtype = size_of(given) == 1 ? at.node.dtype : given;
      Labelled left{convert(at.full_gradient(), dtype), axis_range(0, rank)};
      Labelled right{convert(at.operand(1 - side), dtype), labels[1 - side]};
      // The sums then lie as the factor does.
      if (!right.has(factor.labels.back())) std::swap(left, right);
      return contract(left, right, factor.labels, sum_dtype(dtype));
    });
  }
}

}  // namespace polywell::frontend
