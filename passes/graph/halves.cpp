#include "passes/graph/halves.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include <unordered_set>
#include "passes/graph/formula.h"
#include "passes/graph/rewrite.h"
#include "passes/nest/access.h"

namespace polywell::passes {
namespace {

using namespace ir;

/// In ops, from a product to a view that takes half of it.
constexpr int kFarthest = 16;

/// Positions along an axis belong to the two halves in turn, `run` at a time.
struct Split {
  int axis;
  Expr run;

  Expr half_of(const Index& index) const { return index[axis] / run % 2; }
  Index within_half(Index index) const {
    index[axis] = index[axis] / (2 * run) * run + index[axis] % run;
    return index;
  }
};

/// The operands of a view that may take half of something: a slice, or both sides of a `cat` of
/// two equal parts, with indices that stay within their part.
std::vector<Access> parts_taken_by(const Graph& graph, const Node& node) {
  const Reindex* view = node.as<Reindex>();
  if (view == nullptr || view->valid.size() > 1) return {};
  const Access source{node.operands[0], view->index};
  if (view->valid.empty()) {
    const bool is_part = graph.sizes.example(product(node.shape)) <
                         graph.sizes.example(product(graph[source.node].shape));
    return is_part ? std::vector{source} : std::vector<Access>();
  }
  for (const int axis : members_of(axes_in(view->valid[0]))) {
    Index first = identity_index(node.shape);
    const Expr half = view->valid[0] + first[axis] + 1;
    if (half.has_axes() || 2 * half != node.shape[axis]) continue;
    first[axis] = first[axis] % half;
    Index second = first;
    second[axis] = first[axis] + half;
    Access other{node.operands[1], second};
    if (graph[other.node].as<Reindex>() != nullptr) {
      const ViewAccess inner = look_through(graph[other.node], other);
      if (!inner.alternative) other = *inner.source;
    }
    return {substitute_axes(source, first), other};
  }
  return {};
}

class Splitter {
 public:
  explicit Splitter(const Graph& graph) : graph_(graph) {
    for (const Node& node : graph.nodes) {
      int distance = node.as<Reduce>() != nullptr && node.as<Reduce>()->is_product &&
                             !node.as<Reduce>()->is_weighted
                         ? 0
                         : kFarthest;
      for (const NodeId operand : node.operands) {
        if (is_pointwise(node) && !repeats(node, graph[operand]))
          distance = std::min(distance, distances_[operand] + 1);
      }
      distances_.push_back(distance);
    }
  }

  bool find_splits() {
    std::map<NodeId, std::set<int64_t>> halves_taken;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      for (const Access& part : parts_taken_by(graph_, graph_[id])) {
        std::unordered_set<Fingerprint> seen;
        for_each_product(part, seen, [&](const Access& access) {
          if (!splits_.contains(access.node)) propose_split(access, graph_[id].shape);
          const auto split = splits_.find(access.node);
          if (split == splits_.end() || !split->second.half_of(access.index).constant()) return;
          halves_taken[access.node].insert(split->second.half_of(access.index).offset());
          takers_[id].insert(access.node);
        });
      }
    }
    std::erase_if(splits_, [&](const auto& split) { return halves_taken[split.first].size() < 2; });
    return !splits_.empty();
  }

  Graph split() { return rewrite(graph_, std::ref(*this), translated_); }

  NodeId operator()(Graph& result, Node node, NodeId id) {
    result_ = &result;
    const auto is_split = [&](NodeId product) { return splits_.contains(product); };
    const bool takes_half = takers_.contains(id) && std::ranges::any_of(takers_.at(id), is_split);
    if (!is_split(id) && !takes_half) return result.add(std::move(node));
    written_.clear();
    const NodeId made = takes_half ? write_taker(graph_[id]).id : write_halves(id).id;
    result.nodes[made].name = node.name;
    return made;
  }

 private:
  static bool is_pointwise(const Node& node) {
    return node.as<Map>() != nullptr ||
           (node.as<Reindex>() != nullptr && node.operands.size() == 1);
  }

  /// Halves of a broadcast would take the work before it along, and do that for each repeat.
  bool repeats(const Node& node, const Node& operand) const {
    return graph_.sizes.example(product(node.shape)) > graph_.sizes.example(product(operand.shape));
  }

  std::vector<Access> operands_of(const Access& access) const {
    const Node& node = graph_[access.node];
    if (node.as<Reindex>() != nullptr) return {*look_through(node, access).source};
    std::vector<Access> operands;
    for (const NodeId operand : node.operands) operands.push_back({operand, access.index});
    return operands;
  }

  void for_each_product(const Access& access, std::unordered_set<Fingerprint>& seen,
                        const std::function<void(const Access&)>& visit) const {
    if (distances_[access.node] >= kFarthest || !seen.insert(access.key()).second) return;
    if (distances_[access.node] == 0) return visit(access);
    for (const Access& operand : operands_of(access)) for_each_product(operand, seen, visit);
  }

  void propose_split(const Access& access, const Shape& taker) {
    const Shape& shape = graph_[access.node].shape;
    std::vector<Expr> runs = {1};
    for (const Expr& extent : taker)
      runs.insert(runs.end(), {extent, exact_quotient(extent, 2).value_or(1)});
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      for (const Expr& run : runs) {
        const Split split{axis, run};
        if (access.index[axis].has_axes() && exact_quotient(shape[axis], 2 * run) &&
            split.half_of(access.index).constant()) {
          splits_.emplace(access.node, split);
          return;
        }
      }
    }
  }

  Formula of(NodeId old) const { return {result_, translated_[old], graph_[old].origin}; }

  /// Gives the whole product, as a choice between its halves.
  Formula write_halves(NodeId id) {
    const Node& sum = graph_[id];
    const Node& term = graph_[sum.operands[0]];
    const Split& split = splits_.at(id);
    int axis = split.axis;
    for (const int summed : sum.as<Reduce>()->axes) axis += summed <= axis ? 1 : 0;
    Shape shape = sum.shape;
    Shape space = term.shape;
    space[axis] = shape[split.axis] = shape[split.axis] / 2;

    std::vector<Formula>& halves = halves_[id];
    for (const int half : {0, 1}) {
      Index index = identity_index(space);
      index[axis] =
          index[axis] / split.run * 2 * split.run + half * split.run + index[axis] % split.run;
      const Formula left = of(term.operands[0]).view(space, index);
      const Formula products = map(ScalarOp::Mul, left, of(term.operands[1]).view(space, index));
      halves.push_back(products.add(sum.operation, sum.dtype, shape, {products.id}));
    }
    const Index own = identity_index(sum.shape);
    const Formula first = halves[0].view(sum.shape, split.within_half(own));
    const Formula is_first = first.where(-split.half_of(own));
    return choose(is_first, first, halves[1].view(sum.shape, split.within_half(own)));
  }

  Formula write_taker(const Node& view) {
    const std::vector<Access> parts = parts_taken_by(graph_, view);
    Formula first = write(parts[0], view.shape);
    if (parts.size() == 1) return first;
    const Formula is_first = first.where(view.as<Reindex>()->valid[0]);
    return choose(is_first, first, write(parts[1], view.shape));
  }

  /// A node at an index, in which each product that is split gives way to one of its halves.
  Formula write(const Access& access, const Shape& shape) {
    const Node& node = graph_[access.node];
    if (const auto split = splits_.find(access.node); split != splits_.end()) {
      if (const std::optional<int64_t> half = split->second.half_of(access.index).constant()) {
        return halves_.at(access.node)[*half].view(shape, split->second.within_half(access.index));
      }
    }
    if (distances_[access.node] >= kFarthest || distances_[access.node] == 0)
      return of(access.node).view(shape, access.index);
    if (node.as<Reindex>() != nullptr) return write(operands_of(access)[0], shape);
    if (const auto known = written_.find(access.key()); known != written_.end())
      return known->second;
    std::vector<NodeId> operands;
    for (const Access& operand : operands_of(access)) operands.push_back(write(operand, shape).id);
    return written_
        .emplace(access.key(), of(access.node).add(node.operation, node.dtype, shape, operands))
        .first->second;
  }

  const Graph& graph_;
  Graph* result_ = nullptr;
  std::vector<NodeId> translated_;
  std::vector<int> distances_;  ///< From the nearest product.
  std::map<NodeId, Split> splits_;
  /// For each view, the products of which it takes a half.
  std::map<NodeId, std::set<NodeId>> takers_;
  std::map<NodeId, std::vector<Formula>> halves_;
  std::unordered_map<Fingerprint, Formula> written_;
};

}  // namespace

Graph split_paired_products(Graph graph) {
  Splitter splitter(graph);
  if (!splitter.find_splits()) return graph;
  return splitter.split();
}

}  // namespace polywell::passes
