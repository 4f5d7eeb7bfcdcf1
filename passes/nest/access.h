#pragma once

// View mapping: an index into a node is pushed back, through any view, to indices into its
// operands.

#include <optional>
#include <vector>

#include "ir/nest/loop_nest.h"

namespace polywell::passes {

/// The element of a node that is wanted at each point of an iteration space. Where the mask fails
/// the index may be anything, and nothing may be read.
struct Access {
  ir::NodeId node;
  ir::Index index;
  ir::Mask mask;

  Fingerprint key() const;
};

/// What an access to a view comes to.
struct ViewAccess {
  std::optional<Access> source;
  std::optional<Access> alternative;
  ir::Mask condition;  ///< Chooses the source, where there are both.
};

ViewAccess look_through(const ir::Node& view, const Access& access);

/// The access to a gather's source, where `position` stands for the gathered position.
Access look_through(const ir::Node& gather, const Access& access, const ir::Expr& position);

/// With `index[k]` in place of axis k.
Access substitute_axes(const Access& access, const ir::Index& index);

/// The factor with which a variable enters a sum; nothing if it enters in any other way.
std::optional<ir::Expr> stride_along(const ir::Expr& sum, int id,
                                     ir::Variable kind = ir::Variable::Axis);

/// How far a sum moves on an axis's first step, for the example sizes. Always has an answer, so it
/// serves the heuristics.
int64_t example_stride(const ir::Expr& sum, int axis, const ir::Sizes& sizes);

/// The strides of an output whose axes lie in memory in `order`, outermost first.
std::vector<ir::Expr> strides_in_order(const ir::Shape& shape, const std::vector<int>& order);

}  // namespace polywell::passes
