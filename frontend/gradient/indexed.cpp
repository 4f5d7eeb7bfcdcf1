// Gathers and scatters are each other's adjoints, and an order is a gather.

#include <algorithm>
#include <bit>

#include "frontend/gradient/adjoints.h"
#include "frontend/positions.h"
#include "ir/index/axis_set.h"

namespace polywell::frontend {
namespace {

using ir::Bounds;
using ir::Combiner;
using ir::Expr;

/// Up to so many picks from a row are found again by comparing, which needs no pass over memory.
constexpr int kMostComparedPicks = 4;

Val within_axis(Val positions, const Expr& extent, Bounds bounds) {
  return bounds == Bounds::Trusted ? convert(positions, i64)
                                   : checked_positions(positions, extent, bounds);
}

/// A row of `extent`, with each element of `picked` added at its position.
Val by_comparing(Val picked, Val positions, int axis, const Expr& extent, int64_t picks) {
  ir::Shape row(picked.rank(), 1);
  row[axis] = extent;
  const Val own = positions_along(axis, row);
  Val sum;
  for (int64_t k = 0; k < picks; ++k) {
    const Val term = choose(own == narrow(positions, axis, k, 1), narrow(picked, axis, k, 1), 0);
    sum = sum ? widen(sum) + widen(term) : term;
  }
  return sum;
}

/// What a gather reads, and where each of its elements does.
struct Table {
  /// Looks through the views with which the op itself spread the table over the positions' axes.
  Table(const Backward& at, int along, const ir::Shape& picks)
      : value(at.operand(0)), index(ir::identity_index(picks)), axis(along) {
    index[axis] = 0;
    const auto is_plain = [](const Expr& position) {
      return position == 0 ||
             (position.atom() != nullptr && position.atom()->is(ir::Variable::Axis));
    };
    while (true) {
      const ir::Node& node = Trace::current().graph()[value.node];
      const ir::Reindex* view = node.as<ir::Reindex>();
      if (view == nullptr || node.origin != at.node.origin || !view->valid.empty()) return;
      const ir::Index inner = sizes().resolve(view->index);
      const Expr extent = value.shape()[axis];
      const auto found = std::ranges::find(inner, Expr::axis(axis, extent));
      const Val source{node.operands[0]};
      if (!std::ranges::all_of(inner, is_plain) || extent == 1 || found == inner.end() ||
          source.shape()[found - inner.begin()] != extent) {
        return;
      }
      axis = static_cast<int>(found - inner.begin());
      index = ir::composed(inner, index);
      value = source;
    }
  }

  Val value;
  ir::Index index;
  int axis;
};

void send_back(const Backward& at, int axis, const std::function<Val()>& positions, Bounds bounds,
               bool may_collide) {
  const ir::Shape picks = at.result.shape(), read = at.operand(0).shape();
  const Table table(at, axis, picks);
  const ir::Shape shape = table.value.shape();
  const int64_t count = picks[axis].constant().value_or(kMostComparedPicks + 1);
  if (count <= kMostComparedPicks && ir::product(shape) == ir::product(read)) {
    return at.send(0, [&] {
      const Val places = within_axis(positions(), read[axis], bounds);
      return by_comparing(at.full_gradient(), places, axis, read[axis], count);
    });
  }
  at.send_to(table.value, [&] {
    const auto combiner = may_collide ? std::optional(Combiner::Sum) : std::nullopt;
    return scatter(constant(at.node.dtype, 0, shape), at.full_gradient(),
                   {table.index, {table.axis}, combiner, bounds, may_collide}, {positions()});
  });
}

/// The places that a scatter writes, for doing so again with other values or for reading them.
class Places {
 public:
  Places(const ir::Scatter& how, const Backward& at) : how_(how), written_(at.operand(1).shape()) {
    for (size_t k = 0; k < how.axes.size(); ++k) {
      positions_.push_back(at.operand(ir::Scatter::kFirstPositions + static_cast<int>(k)));
    }
    if (const auto mask = ir::mask_of_scatter(at.node)) mask_ = {*mask};
  }

  Val write(Val base, Val source, std::optional<Combiner> combiner) const {
    ir::Scatter how = how_;
    how.combiner = combiner;
    return scatter(base, broadcast(source, written_), how, positions_, mask_);
  }

  /// `x` has the base's shape. The indexed axes become a last one, so that one gather serves.
  Val read(Val x) const {
    if (positions_.empty()) return reindex(x, written_, how_.index);
    ir::Shape extents;
    Val place;
    for (size_t k = 0; k < positions_.size(); ++k) {
      const Expr& extent = extents.emplace_back(x.shape()[how_.axes[k]]);
      const Val given = mask_ ? choose(mask_, positions_[k], 0) : positions_[k];
      const Val digit = within_axis(given, extent, how_.bounds);
      place = place ? place * iota(extent) + digit : digit;
    }
    const int last = static_cast<int>(written_.size());
    ir::Shape shape = written_;
    shape.push_back(ir::product(extents));
    const ir::Index digits = ir::unflatten(Expr::axis(last, shape.back()), extents);
    ir::Index index = how_.index;
    for (size_t k = 0; k < digits.size(); ++k) index[how_.axes[k]] = digits[k];
    const Val picked =
        gather_along(reindex(x, shape, index), last, insert_axes(place, {last}), Bounds::Trusted);
    return drop_axes(picked, {last});
  }

  Val masked(Val x) const { return mask_ ? choose(mask_, x, 0) : x; }

 private:
  const ir::Scatter& how_;
  ir::Shape written_;
  std::vector<Val> positions_;
  Val mask_;
};

/// Those that tie share the gradient evenly.
void differentiate_extremes(const Places& places, const Backward& at) {
  const Val result = widen(at.result);
  const Val base_wins = convert(widen(at.operand(0)) == result, result.dtype());
  const Val source_wins = convert(at.operand(1) == places.read(result), result.dtype());
  const Val share = widen(at.gradient) / places.write(base_wins, source_wins, Combiner::Sum);
  at.send(0, [&] { return base_wins * share; });
  at.send(1, [&] { return places.masked(source_wins * places.read(share)); });
}

void differentiate_products(const Places& places, const Backward& at) {
  const Val base = widen(at.operand(0)), source = at.operand(1), g = widen(at.full_gradient());
  const Factors first = Factors::of(base), further = Factors::of(source);
  const Factors all{places.write(first.nonzero, further.nonzero, Combiner::Product),
                    places.write(first.zeros, further.zeros, Combiner::Sum),
                    places.write(first.nothing, further.nothing, Combiner::Sum)};
  at.send(0, [&] { return g * all.without(base); });
  at.send(1, [&] {
    const Factors own{places.read(all.nonzero), places.read(all.zeros), places.read(all.nothing)};
    return places.masked(places.read(g) * own.without(source));
  });
}

}  // namespace

void differentiate(const ir::Gather& gather, const Backward& at) {
  send_back(at, gather.axis, [&] { return at.operand(1); }, gather.bounds, true);
}

void differentiate(const ir::Order& how, const Backward& at) {
  const auto positions = [&] {
    return order(at.operand(0), {how.axis, how.descending, true}, at.result.shape()[how.axis]);
  };
  send_back(at, how.axis, positions, Bounds::Trusted, false);
}

void differentiate(const ir::Scatter& how, const Backward& at) {
  const Places places(how, at);
  if (how.combiner == Combiner::Product) return differentiate_products(places, at);
  if (how.combiner && how.combiner != Combiner::Sum) return differentiate_extremes(places, at);
  at.send(0, [&] {
    if (how.combiner) return at.gradient;
    return places.write(at.full_gradient(), constant(at.node.dtype, 0), std::nullopt);
  });
  // As in PyTorch, so does an element that a later one overwrites.
  at.send(1, [&] { return places.masked(places.read(at.full_gradient())); });
}

}  // namespace polywell::frontend
