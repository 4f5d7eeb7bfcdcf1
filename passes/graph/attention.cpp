#include "passes/graph/attention.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/nest/monoid.h"
#include "passes/graph/formula.h"
#include "passes/graph/products.h"
#include "passes/graph/rewrite.h"

namespace polywell::passes {
namespace {

using namespace ir;

/// Beyond this many ops between an `exp` and its sum, the search gives up.
constexpr size_t kLongestPath = 12;

/// An op on the way from a sum's term to its `exp`. The index is in terms of the term's axes.
struct Step {
  NodeId node;
  Index index;
  int through;       ///< The operand that leads on.
  bool goes_behind;  ///< Whether its other operands are constant along the sum.
};

struct Match {
  std::vector<Step> path;  ///< From the term on.
  NodeId x = -1;
  NodeId centre = -1;
  Index index;  ///< Of both.
};

/// The reductions that a node is made of, by pointwise ops and views alone.
std::set<NodeId> reductions_behind(const Graph& graph, NodeId start) {
  std::set<NodeId> seen;
  for (std::vector<NodeId> pending = {start}; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (seen.insert(id).second &&
        (graph[id].as<Map>() != nullptr || graph[id].as<Reindex>() != nullptr)) {
      std::ranges::copy(graph[id].operands, std::back_inserter(pending));
    }
  }
  std::erase_if(seen, [&](NodeId id) { return graph[id].as<Reduce>() == nullptr; });
  return seen;
}

class Matcher {
 public:
  Matcher(const Graph& graph, const std::vector<AxisSet>& varying, NodeId sum)
      : graph_(graph),
        varying_(varying),
        term_(graph[sum].operands[0]),
        over_(set_of(graph[sum].as<Reduce>()->axes) & axes_of(graph[term_].shape)) {}

  std::optional<Match> find() {
    return follow(term_, identity_index(graph_[term_].shape)) ? std::optional(std::move(match_))
                                                              : std::nullopt;
  }

 private:
  bool is_constant(NodeId id, const Index& index) const {
    return (axes_under(varying_[id], index) & over_) == 0;
  }

  bool is_zero(NodeId id) const {
    const Constant* constant = graph_[id].as<Constant>();
    return constant != nullptr && constant->elements.size() == 1 && constant->elements[0].real == 0;
  }

  /// The operands of which the node is a multiple.
  std::vector<int> linear_operands(const Node& node) const {
    if (node.is(ScalarOp::Mul)) return {0, 1};
    if (node.is(ScalarOp::Div)) return {0};
    if (node.is(ScalarOp::Cast))
      return size_of(node.dtype) > 1 ? std::vector{0} : std::vector<int>();
    if (node.is(ScalarOp::Where) && is_zero(node.operands[2])) return {1};
    if (node.is(ScalarOp::Where) && is_zero(node.operands[1])) return {2};
    return {};
  }

  /// Whether the sum runs once over whole axes of x.
  bool runs_over_rows(NodeId x, const Index& index) const {
    Shape row = graph_[x].shape;
    Index along(index.size());
    for (size_t k = 0; k < index.size(); ++k) {
      if ((axes_in(index[k]) & over_) != 0) {
        along[k] = index[k];
      } else {
        row[k] = 1;
      }
    }
    const Shape summed = restricted(graph_[term_].shape, over_);
    return product(row) == product(summed) &&
           flatten(along, row) == flatten(identity_index(summed), summed);
  }

  bool ends_at(const Node& exp, const Index& index) {
    const Node& difference = graph_[exp.operands[0]];
    if (!difference.is(ScalarOp::Sub)) return false;
    match_.x = difference.operands[0];
    match_.centre = difference.operands[1];
    match_.index = index;
    // Nothing is gained where the centre is there before the sweep begins.
    const auto is_in_this_round = [&](NodeId id) { return graph_[id].round == exp.round; };
    return is_constant(match_.centre, index) && runs_over_rows(match_.x, index) &&
           std::ranges::any_of(reductions_behind(graph_, match_.centre), is_in_this_round);
  }

  bool follow(NodeId id, const Index& index) {
    const Node& node = graph_[id];
    if (!is_floating(node.dtype) || match_.path.size() > kLongestPath || is_constant(id, index))
      return false;
    if (node.is(ScalarOp::Exp)) return ends_at(node, index);
    if (const Reindex* view = node.as<Reindex>()) {
      return view->valid.empty() && follow(node.operands[0], composed(view->index, index));
    }
    for (const int through : linear_operands(node)) {
      bool goes_behind = node.operands.size() > 1;
      for (int k = 0; k < std::ssize(node.operands); ++k) {
        goes_behind &= k == through || is_constant(node.operands[k], index);
      }
      match_.path.push_back({id, index, through, goes_behind});
      if (follow(node.operands[through], index)) return true;
      match_.path.pop_back();
    }
    return false;
  }

  const Graph& graph_;
  const std::vector<AxisSet>& varying_;
  NodeId term_;
  AxisSet over_;
  Match match_;
};

/// The sums that have a v, and the totals, which have nothing but their `exp`.
struct Matches {
  std::map<NodeId, Match> products;
  std::map<NodeId, Match> totals;
};

Matches find_matches(Graph& graph) {
  const std::vector<AxisSet> varying = varying_axes(graph);
  Matches matches;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Reduce* sum = graph[id].as<Reduce>();
    if (sum == nullptr || sum->combiner != Combiner::Sum) continue;
    std::optional<Match> match = Matcher(graph, varying, id).find();
    if (!match) continue;
    if (match->path.empty()) {
      matches.totals.emplace(id, *std::move(match));
    } else if (const auto axes = axes_of_product(graph, varying, id)) {
      const AxisSet width = match->path[0].through == 0 ? axes->columns : axes->rows;
      const Expr head = product(restricted(graph[graph[id].operands[0]].shape, width));
      const AxisSet repeated = width & ~axes_under(varying[match->x], match->index);
      if (repeated != 0 && graph.sizes.prefer_at_most(head, kWidestHead, "a head fits on chip")) {
        matches.products.emplace(id, *std::move(match));
      }
    }
  }
  return matches;
}

class Weigher {
 public:
  Weigher(Graph& result, const Graph& old, const std::vector<NodeId>& translated, NodeId sum)
      : result_(result),
        old_(old),
        translated_(translated),
        sum_(old[sum]),
        space_(old[sum_.operands[0]].shape),
        over_(set_of(sum_.as<Reduce>()->axes)) {
    const Index own = identity_index(sum_.shape);
    auto next = own.begin();
    for (int axis = 0; axis < std::ssize(space_); ++axis)
      kept_.push_back(contains(over_, axis) ? 0 : *next++);
  }

  NodeId write(const Match& match) const {
    const Formula x = of(match.x).view(space_, match.index);
    Formula term = x.add(Weight{}, x.dtype(), space_, {x.id});
    for (auto step = match.path.rbegin(); step != match.path.rend(); ++step) {
      if (!step->goes_behind) term = apply(*step, term, step->index, old_[step->node].dtype);
    }
    Reduce reduce = *sum_.as<Reduce>();
    reduce.is_weighted = true;
    Formula total =
        x.add(reduce, sum_.dtype, sum_.shape, {term.as(sum_.dtype).id, x.as(sum_.dtype).id});
    total = map(ScalarOp::Mul, total, correction(match).as(sum_.dtype));
    for (auto step = match.path.rbegin(); step != match.path.rend(); ++step) {
      if (step->goes_behind) total = apply(*step, total, composed(step->index, kept_), sum_.dtype);
    }
    return total.id;
  }

 private:
  Formula of(NodeId old) const { return {&result_, translated_[old], sum_.origin, sum_.round}; }

  /// The step's op, with `value` for the operand that leads to the weight.
  Formula apply(const Step& step, const Formula& value, const Index& index, DType dtype) const {
    const Node& node = old_[step.node];
    if (node.is(ScalarOp::Cast)) return value.as(dtype);
    std::vector<NodeId> operands;
    for (int k = 0; k < std::ssize(node.operands); ++k) {
      const Formula operand =
          k == step.through ? value : of(node.operands[k]).view(value.shape(), index);
      operands.push_back((operand.dtype() == boolean ? operand : operand.as(dtype)).id);
    }
    return value.add(node.operation, dtype, value.shape(), std::move(operands));
  }

  /// exp(peak - c). Its maximum is the one that a softmax has already.
  Formula correction(const Match& match) const {
    const Formula x = of(match.x);
    Reduce largest{Combiner::Max};
    Shape rows;
    Index row;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if ((axes_in(match.index[axis]) & over_) != 0) {
        largest.axes.push_back(axis);
      } else {
        rows.push_back(x.shape()[axis]);
        row.push_back(substitute_axes(match.index[axis], kept_));
      }
    }
    const Formula top = x.add(largest, x.dtype(), rows, {x.id}).view(sum_.shape, row);
    const auto limit = [&](double sign) {
      return top.add(Constant{{Number::of(x.dtype(), sign * largest_finite(x.dtype()))}}, x.dtype(),
                     sum_.shape);
    };
    const Formula peak = map(ScalarOp::Min, map(ScalarOp::Max, top, limit(-1)), limit(1));
    const Formula gap = peak - of(match.centre).view(sum_.shape, composed(match.index, kept_));
    return gap.add(Map{ScalarOp::Exp}, gap.dtype(), gap.shape(), {gap.id});
  }

  Graph& result_;
  const Graph& old_;
  const std::vector<NodeId>& translated_;
  const Node& sum_;
  Shape space_;
  AxisSet over_;
  Index kept_;  ///< The term's axes, in terms of the sum's.
};

}  // namespace

std::vector<bool> find_online_sums(Graph& graph) {
  std::vector<bool> found(graph.nodes.size());
  const auto [products, totals] = find_matches(graph);
  for (const auto& [id, match] : products) found[id] = true;
  for (const auto& [id, match] : totals) found[id] = true;
  return found;
}

std::vector<bool> find_attention(Graph& graph) {
  std::vector<bool> found;
  for (const Node& node : graph.nodes) {
    found.push_back(node.as<Reduce>() != nullptr && node.as<Reduce>()->is_attention);
  }
  for (const auto& [id, match] : find_matches(graph).products) {
    found[id] = true;
    const int64_t scores = graph.sizes.example(product(graph[match.x].shape));
    for (const NodeId source : reductions_behind(graph, match.x)) {
      if (graph.sizes.example(product(graph[source].shape)) == scores) found[source] = true;
    }
  }
  return found;
}

Graph weigh_sums(Graph graph, bool also_totals) {
  auto [matches, totals] = find_matches(graph);
  std::erase_if(matches, [&](const auto& entry) {
    const Node& sum = graph[entry.first];
    return !sum.as<Reduce>()->is_product || graph[entry.second.x].dtype != sum.dtype;
  });
  std::set<NodeId> scores;
  for (const auto& [id, match] : matches) scores.insert(match.x);
  const auto takes_in_sums = [&](NodeId id) {
    return graph[id].as<Reduce>()->is_product && !reads_matrices(graph[id]);
  };
  for (auto& [id, match] : totals) {
    if (scores.contains(match.x) ||
        (also_totals && std::ranges::any_of(reductions_behind(graph, match.x), takes_in_sums))) {
      matches.emplace(id, std::move(match));
    }
  }
  if (matches.empty()) return graph;

  std::vector<NodeId> translated;
  const auto weigh = [&](Graph& result, Node node, NodeId id) {
    const auto match = matches.find(id);
    if (match == matches.end()) return result.add(std::move(node));
    const NodeId sum = Weigher(result, graph, translated, id).write(match->second);
    result.nodes[sum].name = node.name;
    return sum;
  };
  return rewrite(graph, weigh, translated);
}

}  // namespace polywell::passes
