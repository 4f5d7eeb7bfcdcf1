#include "scheduler/fusion/factors.h"

#include <algorithm>

#include <set>
#include "scheduler/fusion/anchors.h"

namespace polywell::scheduler {

using namespace ir;

Factors find_factors(const Graph& graph) {
  Factors factors{std::vector<bool>(graph.size()), {}, std::vector<int64_t>(graph.size())};
  std::set<int> rounds_on_chip;
  for (const Node& node : graph.nodes) {
    if (node.as<Reduce>() != nullptr && node.as<Reduce>()->is_attention)
      rounds_on_chip.insert(node.round);
  }
  for (const Node& node : graph.nodes)
    factors.is_on_chip.push_back(rounds_on_chip.contains(node.round));
  const std::vector<AxisSet> varying = varying_axes(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    factors.is_within_product[id] =
        node.as<Weight>() != nullptr ||
        (node.as<Reduce>() == nullptr && std::ranges::any_of(node.operands, [&](NodeId operand) {
           return bool{factors.is_within_product[operand]};
         }));
  }
  std::vector<bool> is_term(graph.size());
  for (NodeId id = graph.size(); id-- > 0;) {
    const Node& node = graph[id];
    const Reduce* sum = node.as<Reduce>();
    const bool is_product = sum != nullptr && (sum->is_product || sum->is_weighted);
    if (is_product && sum->is_product) {
      is_term[node.operands[0]] = true;
      factors.is_within_product[node.operands[0]] = true;
    }
    const bool is_view = node.as<Reindex>() != nullptr && node.operands.size() == 1;
    if (is_transparent(graph, node)) {
      factors.repeats[node.operands[0]] =
          std::max(factors.repeats[node.operands[0]], factors.repeats[id]);
    }
    if (!is_product && (!factors.is_within_product[id] || is_view)) continue;
    for (const NodeId operand : node.operands) {
      const Node& factor = graph[operand];
      const AxisSet repeated = axes_of(factor.shape) & ~varying[operand];
      if (repeated == 0 || (factor.as<Map>() == nullptr && factor.as<Reindex>() == nullptr))
        continue;
      factors.is_within_product[operand] = true;
      if (is_term[id])
        factors.repeats[operand] = graph.sizes.example(product(restricted(factor.shape, repeated)));
    }
  }
  return factors;
}

}  // namespace polywell::scheduler
