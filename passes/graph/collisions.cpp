#include "passes/graph/collisions.h"

#include <algorithm>
#include <bit>

#include "ir/index/axis_set.h"
#include "passes/graph/formula.h"
#include "passes/graph/rewrite.h"
#include "passes/nest/access.h"

namespace polywell::passes {
namespace {

using namespace ir;

/// An expression that differs from the node, as integers, by an amount that varies only along
/// `others`. Those start with no axes.
Expr known_part(const Graph& graph, std::span<const AxisSet> varying, NodeId id, AxisSet& others) {
  const Node& node = graph[id];
  const auto of_operand = [&](int k, AxisSet& axes) {
    return known_part(graph, varying, node.operands[k], axes);
  };
  if (const Iota* iota = node.as<Iota>(); iota != nullptr && node.dtype == i64) return iota->value;
  if (node.dtype == i32 || node.dtype == i64) {
    if (node.is(ScalarOp::Cast)) return of_operand(0, others);
    if (node.is(ScalarOp::Add) && (varying[node.operands[0]] & varying[node.operands[1]]) == 0) {
      return of_operand(0, others) + of_operand(1, others);
    }
    if (const Reindex* view = node.as<Reindex>(); view != nullptr && view->valid.empty()) {
      AxisSet inner = 0;
      const Expr part = of_operand(0, inner);
      others |= axes_under(inner, view->index);
      return substitute_axes(part, view->index);
    }
  }
  others |= varying[id];
  return 0;
}

Recurrence recurrence_of(Combiner combiner) {
  return combiner == Combiner::Sum       ? Recurrence::Sum
         : combiner == Combiner::Product ? Recurrence::Product
         : combiner == Combiner::Max     ? Recurrence::Max
                                         : Recurrence::Min;
}

/// The source's elements can meet only if they differ in nothing but its *free* axes, which count
/// as one axis of *turns* here. The *places* say where each turn goes, as one number. They have the
/// source's other axes, of size 1 where no position varies, and then the turns.
class Collisions {
 public:
  Collisions(Graph& graph, Node node, AxisSet free, AxisSet positions_vary)
      : node_(std::move(node)),
        scatter_(std::get<Scatter>(node_.operation)),
        source_{&graph, node_.operands[1], node_.origin},
        mask_(source_.where(0)),
        free_(free),
        turns_(product(restricted(source_.shape(), free))) {
    if (const std::optional<NodeId> mask = mask_of_scatter(node_)) {
      mask_.id = *mask;
      node_.operands.pop_back();
    }
    const Shape shape = source_.shape();
    for (const int axis : members_of((only(source_.rank()) - 1) & ~free)) {
      others_.push_back(axis);
      places_shape_.push_back(contains(positions_vary, axis) ? shape[axis] : 1);
    }
    places_shape_.push_back(turns_);
    for (const int axis : scatter_.axes) sizes_.push_back(node_.shape[axis]);
  }

  Expr pairs() const { return product(places_shape_) * turns_; }

  Node compare_pairs() && {
    const Formula places = find_places().as(dtype_of_keys() == i64 ? i64 : i32);
    Shape shape = places_shape_;
    shape.push_back(turns_);
    Index own = identity_index(shape);
    const Expr other_turn = own.back();
    own.pop_back();
    Index other = own;
    other.back() = other_turn;
    const Formula meets = map(ScalarOp::Eq, places.view(shape, own), places.view(shape, other));
    const Formula stays = ~(meets & meets.where(other_turn - own.back() - 1)).reduce(Combiner::Max);

    const Shape source = source_.shape();
    const Index at = identity_index(source);
    Index index;
    for (const int axis : others_) index.push_back(places_shape_[index.size()] == 1 ? 0 : at[axis]);
    const Shape free = restricted(source, free_);
    index.push_back(flatten(identity_index(free), free));
    node_.operands.push_back((mask_ & stays.view(source, index)).id);
    scatter_.may_collide = false;
    return std::move(node_);
  }

  Node sort_places() && {
    const DType dtype = dtype_of_keys();
    const int64_t least = dtype == i64 ? 0 : identity_of(Combiner::Max, dtype).integer;
    const Formula keys = (find_places() + least).as(dtype);
    const int last = keys.rank() - 1;
    const auto in_order = [&](bool gives_positions) {
      return keys.add(Order{last, false, gives_positions}, gives_positions ? i64 : dtype,
                      places_shape_, {keys.id});
    };
    const Formula sorted = scatter_.collides_in_runs ? keys : in_order(false);
    const auto differs_from = [&](int step) {
      Index index = identity_index(places_shape_);
      index[last] = index[last] + step;
      const Expr exists = step < 0 ? index[last] : turns_ - 1 - index[last];
      return ~sorted.where(exists) |
             map(ScalarOp::Ne, sorted, sorted.view(places_shape_, index, {exists}));
    };

    // The turns take the place of the first free axis, so that the others keep their order.
    const int axis = std::countr_zero(free_);
    Shape shape;
    for (const int other : others_) shape.push_back(source_.shape()[other]);
    shape.insert(shape.begin() + axis, turns_);
    Index at = identity_index(shape);
    std::rotate(at.begin() + axis, at.begin() + axis + 1, at.end());
    const Index in_source = source_index(at);
    for (int k = 0; k < last; ++k) at[k] = places_shape_[k] == 1 ? 0 : at[k];

    Formula values = source_.view(shape, in_source);
    if (!scatter_.collides_in_runs) values = values.gather(axis, in_order(true).view(shape, at));
    if (scatter_.combiner) {
      values = values.add(Scan{recurrence_of(*scatter_.combiner), axis}, values.dtype(), shape,
                          {values.id, differs_from(-1).view(shape, at).id});
    }
    node_.operands = {node_.operands[0], values.id};
    const Formula places = sorted.as(i64) - least;
    Formula rest = places;
    for (const Expr& stride : row_major_strides(sizes_)) {
      const Formula position = stride == 1 ? rest : rest / stride;
      node_.operands.push_back(position.view(shape, at).id);
      rest = rest - position * stride;
    }
    node_.operands.push_back((differs_from(1) & (places < product(sizes_))).view(shape, at).id);
    scatter_.index = composed(scatter_.index, in_source);
    scatter_.bounds = Bounds::Trusted;
    scatter_.may_collide = false;
    return std::move(node_);
  }

 private:
  /// From a position along each of the other axes, and a turn.
  Index source_index(const Index& at) const {
    Index index = unflatten(at.back(), restricted(source_.shape(), free_));
    for (size_t k = 0; k < others_.size(); ++k) index[others_[k]] = at[k];
    return index;
  }

  /// A turn with a bad position raises its error here, and gets a place beyond all others,
  /// as does one that is masked off.
  Formula find_places() const {
    const Index index = source_index(identity_index(places_shape_));
    Formula place = source_.add(Constant{{Number::of(i64, 0)}}, i64, places_shape_);
    const Formula is_written = mask_.view(places_shape_, index);
    Formula is_good = is_written;
    for (size_t k = 0; k < sizes_.size(); ++k) {
      Formula given = source_;
      given.id = node_.operands[Scatter::kFirstPositions + k];
      given = choose(is_written, given.view(places_shape_, index).as(i64), place.like(0));
      Shape all = places_shape_;
      all.back() = sizes_[k];
      const Formula positions = given.add(Iota{identity_index(all).back()}, i64, all);
      place = place * sizes_[k] + positions.gather(given.rank() - 1, given, scatter_.bounds);
      const Expr least = scatter_.bounds == Bounds::Wrapping ? -sizes_[k] : 0;
      is_good = is_good & (given.like(least) <= given) & (given < sizes_[k]);
    }
    return choose(is_good, place, place.like(product(sizes_)));
  }

  /// The narrowest dtype that has a number for each place, counting from its least.
  DType dtype_of_keys() const {
    for (const DType dtype : {i16, i32}) {
      const int64_t most = (int64_t{1} << 8 * size_of(dtype)) - 1;
      if (source_.graph->sizes.at_most(product(sizes_), most, "places fit a narrow key"))
        return dtype;
    }
    return i64;
  }

  Node node_;
  Scatter& scatter_;
  Formula source_;
  Formula mask_;
  AxisSet free_;
  Expr turns_;
  std::vector<int> others_;
  Shape places_shape_;
  Shape sizes_;  ///< Of the axes along which positions are data.
};

/// The source's axes along which elements may meet.
AxisSet find_free_axes(const Graph& graph, std::span<const AxisSet> varying, const Node& node,
                       Sizes& sizes) {
  const Scatter& scatter = *node.as<Scatter>();
  AxisSet free = axes_of(graph[node.operands[1]].shape);
  for (const Expr& position : scatter.index) free &= ~axes_in(position);
  // Positions that count up from any start, as an `arange` does, tell an axis apart.
  for (size_t k = 0; k < scatter.axes.size(); ++k) {
    AxisSet others = 0;
    const Expr part =
        known_part(graph, varying, node.operands[Scatter::kFirstPositions + k], others);
    const AxisSet counted = axes_in(part) & free;
    if (!std::has_single_bit(counted) || (others & free) != 0) continue;
    const Expr step = stride_along(part, std::countr_zero(counted)).value_or(0);
    const Expr reach = product(restricted(graph[node.operands[1]].shape, counted)) - 1;
    if (step.constant().value_or(0) != 0 &&
        sizes.at_most(reach * std::abs(step.offset()) + 1, node.shape[scatter.axes[k]],
                      "positions do not wrap onto each other")) {
      free &= ~counted;
    }
  }
  return free;
}

}  // namespace

Graph resolve_collisions(const Graph& graph, const CollisionLimits& limits) {
  const std::vector<AxisSet> varying = varying_axes(graph);
  return rewrite(graph, [&](Graph& result, Node node, NodeId id) {
    Scatter* scatter = std::get_if<Scatter>(&node.operation);
    if (scatter == nullptr) return result.add(std::move(node));
    const std::span<const NodeId> operands = graph[id].operands;
    const AxisSet free = find_free_axes(graph, varying, graph[id], result.sizes);
    const std::optional<Combiner> combiner = scatter->combiner;
    scatter->may_collide &= (combiner ? free : free & varying[operands[1]]) != 0;
    const bool is_tally =
        scatter->may_collide && combiner && combiner != Combiner::Product &&
        (node.dtype == i32 || node.dtype == i64) &&
        result.sizes.prefer_at_most(product(node.shape), limits.tally_elements, "a tally is small");
    if (!scatter->may_collide || is_tally) return result.add(std::move(node));

    AxisSet positions_vary = 0;
    for (const NodeId positions : operands.subspan(Scatter::kFirstPositions)) {
      positions_vary |= varying[positions];
    }
    Collisions collisions(result, std::move(node), free, positions_vary);
    const bool are_few =
        !combiner && result.sizes.prefer_at_most(collisions.pairs(), limits.compared_pairs,
                                                 "a scatter has few positions");
    return result.add(are_few ? std::move(collisions).compare_pairs()
                              : std::move(collisions).sort_places());
  });
}

}  // namespace polywell::passes
