// Gradients of whatever has been traced so far.

#include "frontend/gradient/gradient.h"
#include "frontend/op_table.h"
#include "support/error.h"

namespace polywell::frontend {
namespace {

/// A run-time scalar stays the f64 that it is, so that it is the node that the graph uses.
Val differentiable(const Argument& argument) {
  if (argument.value().as<Tensor>() == nullptr || !is_floating(argument.operand().dtype())) {
    argument.refuse("a tensor of floats");
  }
  return {argument.operand().node};
}

Flow weighed(const Argument& output, const Argument& weights) {
  const Val y = differentiable(output);
  if (!weights.is_given()) {
    if (!equal(ir::product(y.shape()), 1, "an output without 'grad_output' has one element")) {
      fail("the output {} is not one element, so it needs a 'grad_output'", describe(y.shape()));
    }
    return {y, constant(y.dtype(), 1)};
  }
  const Val gradient = weights.operand();
  if (!same_shape(gradient.shape(), y.shape())) {
    weights.refuse(fmt::format("the output's shape {}", describe(y.shape())));
  }
  return {y, convert(gradient, y.dtype())};
}

Outcome define_grad(const Arguments& a) {
  const std::vector<Argument> outputs = a["output"].items(), weights = a["grad_output"].items();
  if (outputs.empty()) a["output"].refuse("a tensor, or a list of them");
  if (a["grad_output"].is_given() && weights.size() != outputs.size()) {
    a["grad_output"].refuse(fmt::format("one for each of {} outputs", outputs.size()));
  }
  Flows results;
  for (size_t k = 0; k < outputs.size(); ++k) {
    results.push_back(weighed(outputs[k], weights.empty() ? a["grad_output"] : weights[k]));
  }
  std::vector<Val> inputs;
  for (const Argument& input : a["inputs"].items()) inputs.push_back(differentiable(input));
  return gradients(results, inputs);
}

}  // namespace

OpRows gradient_ops() {
  return {
      {"grad(output, inputs, grad_output=None)", define_grad},
  };
}

}  // namespace polywell::frontend
