#include "passes/graph/saving.h"

#include <algorithm>
#include <map>

#include "passes/graph/min_cut.h"
#include "passes/graph/products.h"
#include "passes/graph/rewrite.h"
#include "passes/graph/scores.h"

namespace polywell::passes {
namespace {

using namespace ir;

class SavingChooser {
 public:
  SavingChooser(Graph& joint, int arguments, int outputs)
      : graph_(joint),
        varying_(varying_axes(joint)),
        needs_gradient_(joint.nodes.size()),
        is_stored_(joint.nodes.size()),
        makes_scores_(joint.nodes.size()) {
    for (NodeId id = 0; id < joint.size(); ++id) {
      const Input* input = joint[id].as<Input>();
      needs_gradient_[id] = (input != nullptr && input->position >= arguments) ||
                            std::ranges::any_of(joint[id].operands, [&](NodeId operand) {
                              return bool{needs_gradient_[operand]};
                            });
    }
    find_stored(arguments, outputs);
    for (const Scores& scores : find_scores(joint)) {
      if (outgrow_their_factors(joint, scores)) add_scores(scores);
    }
    for (const Output& output : std::span(joint.outputs).subspan(outputs))
      wanted_.push_back(output.node);
  }

  /// Each node is an edge from its *making* to its *value*. To cut that edge is to save it.
  std::vector<NodeId> choose() const {
    const auto making = [](NodeId id) { return 2 * id; };
    const auto value = [](NodeId id) { return 2 * id + 1; };
    const int source = 2 * graph_.size(), sink = source + 1;
    Network network(sink + 1);
    for (NodeId id = 0; id < graph_.size(); ++id) {
      network.connect(making(id), value(id), cost_of_saving(id));
      if (!needs_gradient_[id] && !is_cheap_to_repeat(id)) {
        network.connect(source, making(id));
        continue;
      }
      for (const NodeId operand : graph_[id].operands) network.connect(value(operand), making(id));
    }
    for (const NodeId id : wanted_) network.connect(value(id), sink);
    const std::vector<bool> is_in_backward = std::move(network).cut(source, sink);

    std::vector<NodeId> saved;
    std::set<NodeId, std::greater<>> needed(wanted_.begin(), wanted_.end());
    for (const NodeId id : needed) {
      if (is_in_backward[making(id)]) {
        needed.insert(graph_[id].operands.begin(), graph_[id].operands.end());
      } else {
        saved.push_back(id);
      }
    }
    std::ranges::reverse(saved);
    return saved;
  }

 private:
  int64_t elements(NodeId id) const { return graph_.sizes.example(product(graph_[id].shape)); }

  bool is_matrix_product(NodeId id) const {
    const std::optional<ProductAxes> axes = axes_of_product(graph_, varying_, id);
    return axes && (axes->rows | axes->columns) != 0;
  }

  /// What is in memory after the forward pass in any case.
  void find_stored(int arguments, int outputs) {
    for (int k = 0; k < arguments; ++k) is_stored_[graph_.arguments[k].node] = true;
    for (int k = 0; k < outputs; ++k) is_stored_[graph_.outputs[k].node] = true;
    for (const Update& update : graph_.updates)
      is_stored_[graph_.arguments[update.argument].node] = false;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (needs_gradient_[id] || !is_matrix_product(id)) continue;
      for (NodeId factor : graph_[graph_[id].operands[0]].operands) {
        while (is_transparent(graph_, graph_[factor])) factor = graph_[factor].operands[0];
        if (graph_[factor].as<Input>() == nullptr) is_stored_[factor] = true;
      }
    }
  }

  /// With the masks and the random numbers of their size.
  void add_scores(const Scores& scores) {
    std::set<NodeId, std::greater<>> reached(scores.values.begin(), scores.values.end());
    for (const NodeId id : reached) {
      const Node& node = graph_[id];
      const bool is_made =
          is_pointwise(node) || node.as<Random>() != nullptr || scores.products.contains(id);
      if (!is_made || elements(id) < elements(*scores.products.begin())) continue;
      makes_scores_[id] = true;
      reached.insert(node.operands.begin(), node.operands.end());
    }
  }

  bool is_cheap_to_repeat(NodeId id) const {
    const Node& node = graph_[id];
    return makes_scores_[id] || node.as<Map>() != nullptr || node.as<Reindex>() != nullptr ||
           node.as<Gather>() != nullptr || node.as<Constant>() != nullptr ||
           node.as<Iota>() != nullptr;
  }

  /// The bytes that it takes to write it, if it would not be written anyway, and to read it.
  int64_t cost_of_saving(NodeId id) const {
    const Node& node = graph_[id];
    const bool shows_all = node.as<Reindex>() != nullptr && node.operands.size() == 1 &&
                           elements(id) >= elements(node.operands[0]) && !is_stored_[id];
    if (needs_gradient_[id] || makes_scores_[id] || shows_all) return Network::kUncuttable;
    if (node.as<ScalarInput>() != nullptr) return 0;
    // Each saved value has to be allocated and passed on, however small it is.
    constexpr int64_t kBytesOfHandling = 64;
    const double bytes = static_cast<double>(elements(id)) * size_of(node.dtype);
    return static_cast<int64_t>(std::min(bytes, 0x1p46) + kBytesOfHandling) *
           (is_stored_[id] ? 1 : 2);
  }

  const Graph& graph_;
  std::vector<AxisSet> varying_;
  std::vector<bool> needs_gradient_;
  std::vector<bool> is_stored_;
  std::vector<bool> makes_scores_;
  std::vector<NodeId> wanted_;
};

/// The graph with these nodes as its arguments.
Graph starting_from(Graph graph, const std::vector<NodeId>& nodes) {
  graph.arguments.clear();
  for (const NodeId id : nodes) {
    Node& node = graph.nodes[id];
    const int position = static_cast<int>(graph.arguments.size());
    node.operation =
        node.as<ScalarInput>() != nullptr ? Operation(ScalarInput{position}) : Input{position};
    node.operands.clear();
    if (node.name.empty()) node.name = "saved" + std::to_string(position);
    graph.arguments.push_back({id, row_major_strides(node.shape)});
  }
  return remove_dead_nodes(graph);
}

}  // namespace

Parted part_at_minimum_cut(Graph joint, int arguments, int outputs) {
  const std::vector<NodeId> saved = SavingChooser(joint, arguments, outputs).choose();
  Parted parted{joint};
  Graph& forward = parted.forward;
  forward.arguments.resize(arguments);
  forward.outputs.resize(outputs);

  std::vector<NodeId> passed_on, given;
  for (const NodeId id : saved) {
    const int argument = static_cast<int>(
        std::ranges::find(forward.arguments, id, &Argument::node) - forward.arguments.begin());
    if (argument < arguments &&
        std::ranges::count(joint.updates, argument, &Update::argument) == 0) {
      parted.saved_arguments.push_back(argument);
      passed_on.push_back(id);
      continue;
    }
    const int output = static_cast<int>(std::ranges::find(forward.outputs, id, &Output::node) -
                                        forward.outputs.begin());
    if (output == std::ssize(forward.outputs))
      forward.outputs.push_back({"saved" + std::to_string(output), id});
    parted.saved_outputs.push_back(output);
    given.push_back(id);
  }
  forward = remove_dead_nodes(forward);

  passed_on.insert(passed_on.end(), given.begin(), given.end());
  for (const Argument& gradient : std::span(joint.arguments).subspan(arguments))
    passed_on.push_back(gradient.node);
  joint.outputs.erase(joint.outputs.begin(), joint.outputs.begin() + outputs);
  joint.updates.clear();
  parted.backward = starting_from(std::move(joint), passed_on);
  return parted;
}

}  // namespace polywell::passes
