#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/graph/graph.h"
#include "polywell/tensor.h"

namespace polywell::frontend {

/// An argument as tracing sees it.
struct Parameter {
  std::string name;  ///< If empty, "input0" and so on. The function may rename it with `named`.
  DType dtype = f32;
  /// Examples. Each axis gets a symbol of its own, unless it is static or its size is 0 or 1.
  std::vector<int64_t> sizes;
  std::vector<int> static_axes;
  bool is_scalar = false;  ///< A run-time scalar: f64 or i64, without sizes.
};

struct GradientRules;

struct TracedGraph {
  /// Where a value that the function returned is found after a call.
  struct Result {
    bool is_argument;  ///< True for what `update` returned, which is not among the outputs.
    int position;      ///< In the graph's arguments or outputs.
  };

  /// Unsimplified. Its arguments are in the order given, row-major and aligned, and named in their
  /// nodes. Outputs have distinct names.
  ir::Graph graph;
  std::vector<Result> results;
  /// A graph file that means the same, with the example sizes as its defaults.
  std::string text;
  /// Those of its ops, for differentiating it later.
  std::shared_ptr<const GradientRules> rules;
};

/// Runs the function once, on this thread. Throws Error for a mistake in it or in the arguments.
TracedGraph trace(const Function& function, std::span<const Parameter> parameters,
                  std::string name = "fusion");

}  // namespace polywell::frontend
