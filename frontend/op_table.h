#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "frontend/arguments.h"

namespace polywell::frontend {

/// What an op gives: one tensor, or a list of them.
struct Outcome {
  Outcome(Val result) : value(Trace::current().tensor_of(result)) {}
  Outcome(const std::vector<Val>& results);
  Outcome(std::initializer_list<Val> results) : Outcome(std::vector(results)) {}
  Outcome(const Tensor& result) : value(result) {}

  Value value;
};

using Definition = std::function<Outcome(const Arguments&)>;

/// One row of the op table.
struct OpRow {
  /// As in Python, such as "zeros(*size, dtype=None)". Other names may come first: "clamp|clip(".
  std::string_view signature;
  Definition define;
};
using OpRows = std::vector<OpRow>;

// The table, with one file of frontend/ops for each part.
OpRows arithmetic_ops();
OpRows logic_ops();
OpRows activation_ops();
OpRows view_ops();
OpRows assembly_ops();
OpRows indexing_ops();
OpRows embedding_ops();
OpRows scatter_ops();
OpRows factory_ops();
OpRows random_ops();
OpRows reduction_ops();
OpRows scan_ops();
OpRows order_ops();
OpRows pooling_ops();
OpRows convolution_ops();
OpRows interpolation_ops();
OpRows product_ops();
OpRows einsum_ops();
OpRows attention_ops();
OpRows softmax_ops();
OpRows normalization_ops();
OpRows gradient_ops();
OpRows external_ops();
OpRows result_ops();

/// A row, with its signature taken apart.
struct Op {
  OpDescription description;
  std::vector<Value> defaults;
  Definition define;
};

/// Null if there is no op of that name or alias.
const Op* find_op(std::string_view name);

}  // namespace polywell::frontend
