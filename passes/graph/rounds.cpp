#include "passes/graph/rounds.h"

#include <algorithm>
#include <unordered_map>

#include <utility>
#include "passes/graph/attention.h"
#include "passes/graph/formula.h"
#include "passes/graph/products.h"
#include "passes/graph/readers.h"
#include "passes/graph/rewrite.h"
#include "passes/graph/simplify.h"

namespace polywell::passes {
namespace {

using namespace ir;

/// A strip starts at a multiple of this, so that it is as aligned as the whole.
constexpr int kStripUnit = 16;
constexpr int64_t kFewestStrips = 4;
constexpr int64_t kMostStrips = 16;
/// Scores that a strip should have, for its kernels to fill a machine.
constexpr int64_t kScoresInStrip = 1 << 22;

/// How the scores of one softmax are computed.
struct Recipe {
  Scores scores;
  Readers readers;
  int64_t elements;
  int strips;                       ///< Of each round; 1 where the scores stay on chip.
  std::map<int, int> first_rounds;  ///< Each round's number in the graph.
};

/// So many strips, 1 for on chip, or nothing if the scores are better stored.
std::optional<int> count_strips(Graph& graph, const std::vector<AxisSet>& varying,
                                const Recipe& recipe, const RoundLimits& limits) {
  if (!outgrow_their_factors(graph, recipe.scores)) return std::nullopt;
  Sizes& sizes = graph.sizes;
  bool is_attention = recipe.scores.products.size() > 1;
  Shape heads;
  for (const NodeId id : recipe.scores.products) {
    const ProductAxes axes = *axes_of_product(graph, varying, id);
    is_attention |= axes.batch != 0;
    heads.push_back(product(restricted(graph[graph[id].operands[0]].shape, axes.depth)));
  }
  for (const auto& [id, reader] : recipe.readers) heads.push_back(reader.extent(reader.width));
  const auto fits = [&](const Expr& head) {
    return sizes.prefer_at_most(head,
                                is_attention ? limits.attention_depth : limits.classifier_depth,
                                "a head fits on chip");
  };
  if (std::ranges::all_of(heads, fits)) return 1;

  const Expr elements = product(graph[*recipe.scores.products.begin()].shape);
  if (is_attention || sizes.prefer_at_most(elements, limits.stored_scores, "scores are few"))
    return std::nullopt;
  const int64_t strips = std::clamp(recipe.elements / kScoresInStrip, kFewestStrips, kMostStrips);
  const auto is_long = [&](const auto& entry) {
    return sizes.at_most(strips * kStripUnit, entry.second.extent(entry.second.kept),
                         "each strip of scores has some rows");
  };
  return std::ranges::all_of(recipe.readers, is_long) ? std::optional<int>(strips) : std::nullopt;
}

/// Writes nodes of the old graph again, each at an index, for one round.
class Copier {
 public:
  Copier(const Graph& old, Graph& result, const std::vector<NodeId>& translated,
         const Recipe& recipe, int own_round, int number)
      : old_(old), result_(result), translated_(translated), recipe_(recipe), number_(number) {
    if (recipe.strips == 1) return;
    // A strip cannot wait for the whole of what its own round gives.
    for (NodeId id = recipe.readers.begin()->first; id < recipe.readers.rbegin()->first; ++id) {
      const auto reader = recipe.readers.find(id);
      const auto is_own = [&](NodeId operand) { return within_strip_.contains(operand); };
      if (reader != recipe.readers.end()
              ? reader->second.round == own_round
              : is_pointwise(old[id]) && std::ranges::any_of(old[id].operands, is_own)) {
        within_strip_.insert(id);
      }
    }
  }

  /// A node of this shape that has the old one's elements at the index.
  Formula copy(NodeId id, const Index& index, const Shape& shape) {
    const Node& node = old_[id];
    const bool is_large = old_.sizes.example(product(node.shape)) >= recipe_.elements;
    const bool is_copied = recipe_.scores.products.contains(id) || within_strip_.contains(id) ||
                           (is_large && is_pointwise(node));
    if (is_copied) return copy_node(id, index, shape);
    const Formula whole = beside(node, translated_[id]);
    if (node.as<Random>() == nullptr) return whole.view(shape, index);
    return whole.add(node.operation, node.dtype, node.shape).view(shape, index);
  }

  /// Over just the axes that the index uses, so that all users arrive at the same node.
  Formula copy_node(NodeId id, const Index& index, const Shape& shape) {
    AxisSet used = 0;
    for (const Expr& position : index) used |= axes_in(position);
    Shape own;
    Index renamed(shape.size()), spread;
    for (const int axis : members_of(used)) {
      renamed[axis] = Expr::axis(static_cast<int>(own.size()), shape[axis]);
      spread.push_back(Expr::axis(axis, shape[axis]));
      own.push_back(shape[axis]);
    }
    const Index at = composed(index, renamed);
    Hasher key;
    for (const Expr& position : at) key.add(position.id());
    const Fingerprint found = key.add(id).finish();
    if (!copies_.contains(found)) {
      const NodeId made = write(old_[id], at, own).id;
      copies_[found] = made;
    }
    return beside(old_[id], copies_[found]).view(shape, spread);
  }

 private:
  Formula beside(const Node& node, NodeId id) const { return {&result_, id, node.origin, number_}; }

  Formula write(const Node& node, const Index& index, const Shape& shape) {
    if (const Reindex* view = node.as<Reindex>()) {
      return copy(node.operands[0], composed(view->index, index), shape);
    }
    if (const Reduce* reduce = node.as<Reduce>())
      return write_reduction(node, *reduce, index, shape);
    if (const Gather* gather = node.as<Gather>()) return write_pick(node, *gather, index, shape);
    std::vector<NodeId> operands;
    for (const NodeId operand : node.operands) operands.push_back(copy(operand, index, shape).id);
    return beside(node, 0).add(node.operation, node.dtype, shape, std::move(operands));
  }

  Formula write_reduction(const Node& node, Reduce reduce, Index index, const Shape& shape) {
    Shape space = shape;
    for (const int axis : std::exchange(reduce.axes, {})) {
      const Expr& extent = old_[node.operands[0]].shape[axis];
      index.insert(index.begin() + axis, Expr::axis(static_cast<int>(space.size()), extent));
      if (extent == 1) continue;
      reduce.axes.push_back(static_cast<int>(space.size()));
      space.push_back(extent);
    }
    reduce.is_attention = recipe_.strips == 1 && !recipe_.scores.values.contains(node.operands[0]);
    const NodeId term = copy(node.operands[0], index, space).id;
    return beside(node, 0).add(reduce, node.dtype, shape, {term});
  }

  /// One score of each row, as the sum of a row that is otherwise 0.
  Formula write_pick(const Node& node, const Gather& gather, Index index, const Shape& shape) {
    const int last = static_cast<int>(shape.size());
    const Index rows = identity_index(shape);
    Shape space = shape, single = shape;
    space.push_back(old_[node.operands[0]].shape[gather.axis]);
    single.emplace_back(1);
    const Formula given = copy(node.operands[1], index, shape).view(single, rows);
    const Formula columns = given.add(Iota{identity_index(space)[last]}, i64, space);
    const Formula position = columns.gather(last, given, gather.bounds);

    index[gather.axis] = identity_index(space)[last];
    const Formula row = copy(node.operands[0], index, space).as(node.dtype == f64 ? f64 : f32);
    const Formula is_picked =
        map(ScalarOp::Eq, columns, position.view(space, identity_index(single)));
    return choose(is_picked, row, row.like(0)).reduce(Combiner::Sum).as(node.dtype);
  }

  const Graph& old_;
  Graph& result_;
  const std::vector<NodeId>& translated_;
  const Recipe& recipe_;
  int number_;
  std::set<NodeId> within_strip_;
  std::unordered_map<Fingerprint, NodeId> copies_;
};

class RoundWriter {
 public:
  RoundWriter(const Graph& old, std::vector<Recipe> recipes)
      : old_(old), users_(find_users(old)), recipes_(std::move(recipes)) {
    for (Recipe& recipe : recipes_) {
      for (const auto& [id, reader] : recipe.readers) recipe_of_[id] = &recipe;
    }
    // In the order of their last readers, so that a round comes after those that it needs.
    int rounds = 0;
    for (const auto& [id, recipe] : recipe_of_) {
      const int round = recipe->readers[id].round;
      const auto is_in_round = [&](const auto& entry) { return entry.second.round == round; };
      if (std::any_of(recipe->readers.upper_bound(id), recipe->readers.end(), is_in_round))
        continue;
      recipe->first_rounds[round] = rounds + 1;
      rounds += recipe->strips;
    }
  }

  Graph write() {
    const auto visit = [&](Graph& result, Node node, NodeId id) {
      if (!recipe_of_.contains(id)) return result.add(std::move(node));
      const NodeId made = write_reader(result, id, *recipe_of_[id]).id;
      result.nodes[made].name = node.name;
      return made;
    };
    return rewrite(old_, visit, translated_);
  }

 private:
  Copier& copier_for(Graph& result, Recipe& recipe, int round, int strip) {
    const int number = recipe.first_rounds[round] + strip;
    return copiers_.try_emplace(number, old_, result, translated_, recipe, round, number)
        .first->second;
  }

  /// The reader's own index, from one over its operand's axes; or the reverse, with 0 for the rest.
  Index without_summed(NodeId id, Index index) const {
    const Reduce* reduce = old_[id].as<Reduce>();
    if (reduce == nullptr) return index;
    for (auto axis = reduce->axes.rbegin(); axis != reduce->axes.rend(); ++axis)
      index.erase(index.begin() + *axis);
    return index;
  }
  Index with_summed(NodeId id) const {
    Index index = identity_index(old_[id].shape);
    if (const Reduce* reduce = old_[id].as<Reduce>()) {
      for (const int axis : reduce->axes) index.insert(index.begin() + axis, 0);
    }
    return index;
  }

  /// The dtype that all users round a node to, so that its strips can be stored in that.
  DType dtype_in_use(NodeId id) const {
    if (users_[id].size() != 1 || is_result(old_, id)) return old_[id].dtype;
    const Node& user = old_[users_[id][0]];
    if (user.is(ScalarOp::Cast) && is_narrow_float(user.dtype)) return user.dtype;
    return user.as<Reindex>() != nullptr ? dtype_in_use(users_[id][0]) : old_[id].dtype;
  }

  Formula write_reader(Graph& result, NodeId id, Recipe& recipe) {
    const Reader& reader = recipe.readers.at(id);
    const Node& node = old_[id];
    if (recipe.strips == 1) {
      return copier_for(result, recipe, reader.round, 0)
          .copy_node(id, identity_index(node.shape), node.shape);
    }
    const Shape kept = restricted(reader.space, reader.kept),
                width = restricted(reader.space, reader.width);
    const Shape whole = {product(kept), product(width)};
    const Expr length = whole[0] / (recipe.strips * kStripUnit) * kStripUnit;
    std::optional<Formula> joined;
    for (int strip = 0; strip < recipe.strips; ++strip) {
      const Expr start = strip * length;
      const Shape shape = {strip + 1 < recipe.strips ? length : whole[0] - start, whole[1]};
      Index index = unflatten(start + Expr::axis(0, shape[0]), kept);
      const Index across = unflatten(Expr::axis(1, shape[1]), width);
      for (const int axis : members_of(reader.width)) index[axis] = across[axis];
      Formula piece = copier_for(result, recipe, reader.round, strip)
                          .copy_node(id, without_summed(id, index), shape)
                          .as(dtype_in_use(id));
      piece.round = 0;
      const Index at = {Expr::axis(0, whole[0]) - start, Expr::axis(1, whole[1])};
      const Formula rest = joined.value_or(
          piece.add(Constant{{Number::of(piece.dtype(), 0)}}, piece.dtype(), whole));
      joined = piece.add(Reindex{at, {at[0], shape[0] - 1 - at[0]}}, piece.dtype(), whole,
                         {piece.id, rest.id});
    }
    const Index own = with_summed(id);
    const auto position = [&](const Shape& part) {
      return substitute_axes(flatten(identity_index(part), part), own);
    };
    return joined->view(node.shape, {position(kept), position(width)}).as(node.dtype);
  }

  const Graph& old_;
  std::vector<std::vector<NodeId>> users_;
  std::vector<Recipe> recipes_;
  std::map<NodeId, Recipe*> recipe_of_;
  std::vector<NodeId> translated_;
  std::map<int, Copier> copiers_;
};

}  // namespace

Graph compute_scores_in_rounds(Graph graph, const RoundLimits& limits) {
  std::vector<Scores> all = find_scores(graph);
  if (all.empty()) return graph;
  const std::vector<AxisSet> varying = varying_axes(graph);
  const std::vector<bool> is_online = find_online_sums(graph);
  std::vector<Recipe> recipes;
  for (Scores& scores : all) {
    // The online forms make one sweep of these as they stand.
    const auto needs_no_round = [&](NodeId id) {
      const Reduce* reduce = graph[id].as<Reduce>();
      return reduce != nullptr && (is_online[id] || reduce->combiner != Combiner::Sum);
    };
    if (std::ranges::all_of(scores.readers, needs_no_round)) continue;
    Recipe recipe{scores, describe_readers(graph, varying, scores),
                  graph.sizes.example(product(graph[*scores.products.begin()].shape))};
    const std::optional<int> strips = count_strips(graph, varying, recipe, limits);
    if (!strips) continue;
    recipe.strips = *strips;
    assign_rounds(graph, scores, is_online, strips > 1, recipe.readers);
    recipes.push_back(std::move(recipe));
  }
  return recipes.empty() ? graph : simplify(RoundWriter(graph, std::move(recipes)).write());
}

}  // namespace polywell::passes
