#include "frontend/gradient/joint.h"

#include <algorithm>

#include "frontend/gradient/gradient.h"
#include "support/error.h"

namespace polywell::frontend {
namespace {

std::vector<int> default_positions(const ir::Graph& graph) {
  std::vector<int> positions;
  for (const ir::Argument& argument : graph.arguments) {
    const ir::Input* input = graph[argument.node].as<ir::Input>();
    if (input != nullptr && is_floating(graph[argument.node].dtype) &&
        std::ranges::count(graph.updates, input->position, &ir::Update::argument) == 0) {
      positions.push_back(input->position);
    }
  }
  return positions;
}

Val differentiable_argument(const ir::Graph& graph, int position) {
  if (position < 0 || position >= std::ssize(graph.arguments)) {
    fail("{} has {} arguments, so it has no gradient for argument {}", graph.name,
         graph.arguments.size(), position);
  }
  const ir::NodeId id = graph.arguments[position].node;
  if (!is_floating(graph[id].dtype)) {
    fail("argument {} ('{}') of {} is of {}, and only floats have gradients", position,
         graph[id].name, graph.name, name_of(graph[id].dtype));
  }
  return {id};
}

}  // namespace

JointGraph add_gradients(const TracedGraph& traced, std::optional<std::vector<int>> positions) {
  const ir::Graph& forward = traced.graph;
  std::vector<Val> inputs;
  if (!positions) positions = default_positions(forward);
  for (const int position : *positions)
    inputs.push_back(differentiable_argument(forward, position));

  Trace trace(traced);
  JointGraph joint;
  const std::vector<bool> is_dependent = find_dependents(inputs);
  Flows results;
  for (int k = 0; k < std::ssize(forward.outputs); ++k) {
    const Val output{forward.outputs[k].node};
    if (!is_dependent[output.node]) continue;
    const Tensor gradient =
        trace.add_argument("d_" + forward.outputs[k].name, output.dtype(), output.shape(), false);
    results.push_back({output, trace.slot(gradient).value});
    joint.differentiable_outputs.push_back(k);
  }
  const std::vector<Val> found = gradients(results, inputs);
  joint.graph = trace.graph();
  for (size_t k = 0; k < found.size(); ++k) {
    joint.graph.outputs.push_back({"d_" + forward[inputs[k].node].name, found[k].node});
  }
  return joint;
}

}  // namespace polywell::frontend
