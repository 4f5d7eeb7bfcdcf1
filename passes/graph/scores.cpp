#include "passes/graph/scores.h"

#include <algorithm>

#include "passes/graph/products.h"

namespace polywell::passes {
namespace {

using namespace ir;

class ScoreFinder {
 public:
  explicit ScoreFinder(const Graph& graph)
      : graph_(graph), varying_(varying_axes(graph)), users_(find_users(graph)) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      const auto is_product = [&](NodeId operand) { return bool{follows_product_[operand]}; };
      const std::optional<ProductAxes> axes = axes_of_product(graph, varying_, id);
      follows_product_.push_back(axes ? axes->rows != 0 && axes->columns != 0
                                      : keeps_elements(id) &&
                                            std::ranges::any_of(graph[id].operands, is_product));
    }
    for (const Output& output : graph.outputs) results_.insert(output.node);
    for (const Update& update : graph.updates) results_.insert(update.node);
  }

  std::vector<Scores> find() const {
    std::vector<Scores> found;
    std::set<NodeId> seen;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!is_softmax_weight(id) || seen.contains(id)) continue;
      Scores scores;
      const bool are_contained = flood(id, scores);
      seen.insert(scores.values.begin(), scores.values.end());
      if (are_contained) found.push_back(std::move(scores));
    }
    return found;
  }

 private:
  bool is_view(NodeId id) const {
    return graph_[id].as<Reindex>() != nullptr && graph_[id].operands.size() == 1;
  }

  bool keeps_elements(NodeId id) const {
    const Node& node = graph_[id];
    return node.as<Map>() != nullptr ||
           (is_view(id) && product(node.shape) == product(graph_[node.operands[0]].shape));
  }

  /// exp(x - c), where c is the same along a row.
  bool is_softmax_weight(NodeId id) const {
    if (!graph_[id].is(ScalarOp::Exp) || !follows_product_[id]) return false;
    const Node& difference = graph_[graph_[id].operands[0]];
    if (!difference.is(ScalarOp::Sub)) return false;
    const AxisSet rows = varying_[difference.operands[1]];
    return rows != 0 && rows != axes_of(difference.shape);
  }

  /// As `x == max(x)` does. Scores that are computed twice may differ in their last bits.
  bool needs_exact_bits(NodeId id) const {
    const Map* map = graph_[id].as<Map>();
    if (map == nullptr || !info(map->op).is(kCompares)) return false;
    return std::ranges::all_of(graph_[id].operands,
                               [&](NodeId operand) { return varying_[operand] != 0; });
  }

  /// Says whether nothing but readers uses the values.
  bool flood(NodeId start, Scores& scores) const {
    bool are_contained = true;
    for (std::vector<NodeId> pending = {start}; !pending.empty();) {
      const NodeId id = pending.back();
      pending.pop_back();
      if (!scores.values.insert(id).second) continue;
      are_contained &= !results_.contains(id) && !needs_exact_bits(id);
      if (graph_[id].as<Reduce>() != nullptr) {
        scores.products.insert(id);
      } else {
        std::ranges::copy_if(graph_[id].operands, std::back_inserter(pending),
                             [&](NodeId operand) { return bool{follows_product_[operand]}; });
      }
      for (const NodeId user : users_[id]) {
        if (keeps_elements(user)) {
          pending.push_back(user);
        } else {
          are_contained &= add_readers(user, scores);
        }
      }
    }
    const auto is_value = [&](NodeId id) { return scores.values.contains(id); };
    return are_contained && std::ranges::none_of(scores.readers, is_value);
  }

  bool add_readers(NodeId user, Scores& scores) const {
    const Node& node = graph_[user];
    const Gather* gather = node.as<Gather>();
    if (node.as<Reduce>() != nullptr ||
        (gather != nullptr && node.shape[gather->axis] == 1 && is_floating(node.dtype))) {
      scores.readers.insert(user);
      return true;
    }
    if (!is_view(user) || results_.contains(user)) return false;
    // A factor of further products.
    for (const NodeId term : users_[user]) {
      if (results_.contains(term)) return false;
      for (const NodeId sum : users_[term]) {
        if (!axes_of_product(graph_, varying_, sum)) return false;
        scores.readers.insert(sum);
      }
    }
    return true;
  }

  const Graph& graph_;
  std::vector<AxisSet> varying_;
  std::vector<std::vector<NodeId>> users_;
  std::vector<bool> follows_product_;  ///< Or is one.
  std::set<NodeId> results_;
};

}  // namespace

std::vector<Scores> find_scores(const Graph& graph) { return ScoreFinder(graph).find(); }

bool outgrow_their_factors(Graph& graph, const Scores& scores) {
  const std::vector<AxisSet> varying = varying_axes(graph);
  return std::ranges::all_of(scores.products, [&](NodeId id) {
    const Shape& space = graph[graph[id].operands[0]].shape;
    const ProductAxes axes = *axes_of_product(graph, varying, id);
    const auto is_long = [&](AxisSet side) {
      return graph.sizes.prefer_at_most(2 * product(restricted(space, axes.depth)),
                                        product(restricted(space, side)),
                                        "scores are larger than their factors");
    };
    return is_long(axes.rows) && is_long(axes.columns);
  });
}

}  // namespace polywell::passes
