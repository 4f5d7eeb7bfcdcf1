#include "scheduler/products/library.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <map>

#include "passes/graph/attention.h"
#include "passes/graph/formula.h"
#include "passes/graph/products.h"
#include "passes/graph/rewrite.h"
#include "scheduler/products/choice.h"
#include "scheduler/products/tuning.h"

namespace polywell::scheduler::products {
namespace {

using namespace ir;
using passes::Formula;

/// A factor, without the views and the widening casts on top of it.
struct Source {
  NodeId node;
  Index index;  ///< In terms of the axes of the product's Mul.
};

bool passes_through(const Graph& graph, const Node& node) {
  return node.as<Reindex>() != nullptr
             ? node.operands.size() == 1
             : node.is(ScalarOp::Cast) && is_floating(graph[node.operands[0]].dtype) &&
                   is_lossless(graph[node.operands[0]].dtype, node.dtype);
}

Source source_of(const Graph& graph, NodeId factor) {
  Source source{factor, identity_index(graph[factor].shape)};
  for (; passes_through(graph, graph[source.node]); source.node = graph[source.node].operands[0]) {
    if (const Reindex* view = graph[source.node].as<Reindex>()) {
      source.index = composed(view->index, source.index);
    }
  }
  return source;
}

/// A product as the library takes it: [batch, rows, depth] by [batch, depth, columns].
struct Call {
  Shape space;
  passes::ProductAxes axes;
  std::array<Source, 2> sources;
  DType dtype;  ///< This and the next two are as in a Setting.
  DType result;
  bool has_consumer = false;

  Expr extent(AxisSet set) const { return product(restricted(space, set)); }
};

/// Reads what lies around a graph's products.
class Surroundings {
 public:
  explicit Surroundings(const Graph& graph)
      : graph_(graph),
        varying_(varying_axes(graph)),
        users_(find_users(graph)),
        is_result_(graph.nodes.size()) {
    for (const Output& output : graph.outputs) is_result_[output.node] = true;
    for (const Update& update : graph.updates) is_result_[update.node] = true;
  }

  Call call_for(NodeId id) const {
    const Node& term = graph_[graph_[id].operands[0]];
    Call call{term.shape,
              *passes::axes_of_product(graph_, varying_, id),
              {source_of(graph_, term.operands[0]), source_of(graph_, term.operands[1])}};
    // The library's result is row-major.
    if (call.axes.rows > call.axes.columns && call.axes.columns != 0) {
      std::swap(call.axes.rows, call.axes.columns);
      std::swap(call.sources[0], call.sources[1]);
    }
    const DType a = graph_[call.sources[0].node].dtype, b = graph_[call.sources[1].node].dtype;
    call.result = call.dtype = is_lossless(a, b) ? b : is_lossless(b, a) ? a : term.dtype;
    look_at_users(id, call);
    return call;
  }

  Setting setting_of(const Call& call, bool is_in_attention) const {
    const auto [batch, rows, columns, depth] = call.axes;
    return {.batch = call.extent(batch),
            .rows = call.extent(rows),
            .columns = call.extent(columns),
            .depth = call.extent(depth),
            .dtype = call.dtype,
            .result = call.result,
            .has_producer = {needs_producer(call.sources[0].node),
                             needs_producer(call.sources[1].node)},
            .has_consumer = call.has_consumer,
            .is_in_attention = is_in_attention};
  }

 private:
  void look_at_users(NodeId id, Call& call) const {
    const bool is_wide = graph_[id].dtype != call.dtype;
    if (is_result_[id] && is_wide) call.result = graph_[id].dtype;
    for (const NodeId user : users_[id]) {
      const Node& node = graph_[user];
      if ((node.as<Reindex>() != nullptr && node.operands.size() == 1) ||
          (is_wide && node.is(ScalarOp::Cast) && node.dtype == call.dtype)) {
        look_at_users(user, call);
        continue;
      }
      if (is_wide) call.result = graph_[id].dtype;
      call.has_consumer |= !is_factor(user);
    }
  }

  bool is_factor(NodeId id) const {
    const auto leads_to_product = [&](NodeId user) {
      const Node& node = graph_[user];
      if (const Reduce* sum = node.as<Reduce>()) return sum->is_product;
      return (node.is(ScalarOp::Mul) || passes_through(graph_, node)) && is_factor(user);
    };
    return !is_result_[id] && std::ranges::all_of(users_[id], leads_to_product);
  }

  bool needs_producer(NodeId id, int budget = 32) const {
    const Node& node = graph_[id];
    if (node.as<Gather>() != nullptr || (node.as<Reindex>() != nullptr && node.operands.size() > 1))
      return true;
    if ((node.as<Map>() == nullptr && node.as<Reindex>() == nullptr) || budget == 0) return false;
    return std::ranges::any_of(node.operands, [&](NodeId operand) {
      return graph_[operand].as<Input>() != nullptr || needs_producer(operand, budget / 2);
    });
  }

  const Graph& graph_;
  std::vector<AxisSet> varying_;
  std::vector<std::vector<NodeId>> users_;
  std::vector<bool> is_result_;
};

NodeId write_call(Graph& graph, const Node& sum, const Call& call,
                  const std::vector<NodeId>& translated, bool tf32) {
  const auto [batch, rows, columns, depth] = call.axes;
  const auto matrices = [&](const Source& source, const std::array<AxisSet, 3>& sets) {
    const Shape shape = {call.extent(sets[0]), call.extent(sets[1]), call.extent(sets[2])};
    Index axes(call.space.size());
    for (int k = 0; k < 3; ++k) {
      const Index part = unflatten(Expr::axis(k, shape[k]), restricted(call.space, sets[k]));
      for (const int axis : members_of(sets[k])) axes[axis] = part[axis];
    }
    const Formula factor{&graph, translated[source.node], sum.origin};
    return factor.as(call.dtype).view(shape, composed(source.index, axes));
  };
  const Formula a = matrices(call.sources[0], {batch, rows, depth});
  const Formula b = matrices(call.sources[1], {batch, depth, columns});
  const Shape shape = {call.extent(batch), call.extent(rows), call.extent(columns)};
  const auto callee = std::make_shared<const Callee>(
      Callee{tf32 && call.dtype == f32 ? "polywell.matmul_tf32" : "polywell.matmul",
             {{call.result, shape}},
             true});
  const Formula result = a.add(External{callee}, call.result, shape, {a.id, b.id});
  graph.nodes[result.id].round = sum.round;

  Index own = identity_index(sum.shape);
  for (const int axis : sum.as<Reduce>()->axes) own.insert(own.begin() + axis, 0);
  Index index;
  for (const AxisSet set : {batch, rows, columns}) {
    const Shape extents = restricted(call.space, set);
    index.push_back(substitute_axes(flatten(identity_index(extents), extents), own));
  }
  const NodeId id = result.view(sum.shape, index).as(sum.dtype).id;
  graph.nodes[id].name = sum.name;
  return id;
}

std::string describe(const Graph& graph, const Node& sum, const Call& call) {
  const auto count = [&](AxisSet set) { return graph.sizes.describe(call.extent(set)); };
  const std::string place =
      sum.origin && sum.origin->line > 0 ? fmt::format(" at line {}", sum.origin->line) : "";
  return fmt::format("{}{}: {}{}[{}, {}] by [{}, {}]", sum.origin ? sum.origin->op : "product",
                     place, call.axes.batch != 0 ? count(call.axes.batch) + " times " : "",
                     name_of(call.dtype), count(call.axes.rows), count(call.axes.depth),
                     count(call.axes.depth), count(call.axes.columns));
}

}  // namespace

Graph leave_to_library(Graph graph, const std::vector<bool>& in_attention, const Target& target,
                       const Tuning& tuning, std::vector<Explanation::Product>& ways) {
  std::map<NodeId, Call> calls;
  const Surroundings surroundings(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].as<Reduce>() == nullptr || !graph[id].as<Reduce>()->is_product) continue;
    Call call = surroundings.call_for(id);
    auto [is_generated, reason, reads_matrices] =
        choose_way(surroundings.setting_of(call, in_attention[id]), graph.sizes, target, tuning);
    ways.push_back({describe(graph, graph[id], call), is_generated, std::move(reason)});
    std::get<Reduce>(graph.nodes[id].operation).reads_matrices = reads_matrices;
    if (!is_generated) calls.emplace(id, std::move(call));
  }
  if (calls.empty()) return graph;

  std::vector<NodeId> translated;
  const auto replace = [&](Graph& result, Node node, NodeId id) {
    const auto call = calls.find(id);
    return call == calls.end() ? result.add(std::move(node))
                               : write_call(result, node, call->second, translated, tuning.tf32);
  };
  return passes::rewrite(graph, replace, translated);
}

passes::RoundLimits round_limits(const Target& target, const Tuning& tuning) {
  const int depth = tuning.generates_products.value_or(true) ? passes::kWidestHead : 0;
  // A CPU's BLAS is the faster on strips of one large product.
  return {depth, target.is_cpu() ? 0 : depth, kMostStoredScores};
}

}  // namespace polywell::scheduler::products
