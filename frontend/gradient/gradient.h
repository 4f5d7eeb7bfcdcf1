#pragma once

// Reverse-mode differentiation of the graph being traced. Each kind of node has a derivative, so an
// op that is written in those needs nothing more. It brings a rule of its own only where the
// derived gradient would be slower, less stable, or not PyTorch's at a tie. What a rule builds is
// made of ordinary nodes, and so can be differentiated in its turn.

#include <functional>
#include <vector>

#include "frontend/builder.h"

namespace polywell::frontend {

/// The gradient with respect to each input, in its dtype and shape, given those of some results.
std::vector<Val> gradients(const Flows& results, const std::vector<Val>& inputs);

/// The gradient of `formula(x)` with respect to its parameter alone, whatever else x leads to.
Val gradient_through(const std::function<Val(Val)>& formula, Val x, Val gradient);

/// For each node so far, whether a gradient can flow from it to one of the inputs.
std::vector<bool> find_dependents(const std::vector<Val>& inputs);

Val detach(Val x);

/// `result`, whose gradient follows the rule. That runs only when a gradient is asked for, after
/// its op has returned, so it must capture values and no arguments.
Val with_rule(Val result, GradientRule rule);

/// A rule with one flow, to x.
Val with_gradient(Val result, Val x, std::function<Val(Val gradient, Val result)> rule);

/// A rule by which `result` has the derivative of another formula for the same value.
Val differentiated_as(Val result, std::function<Val()> stand_in);

}  // namespace polywell::frontend
