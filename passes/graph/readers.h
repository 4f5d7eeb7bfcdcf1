#pragma once

// Which readers of some scores can share a sweep over them.

#include <map>

#include "passes/graph/scores.h"

namespace polywell::passes {

/// The axes of a reader's operand, which for a product is its term.
struct Reader {
  ir::Shape space;
  ir::AxisSet kept = 0;    ///< Those of the scores that its result has.
  ir::AxisSet summed = 0;  ///< The scores' others.
  ir::AxisSet width = 0;   ///< Those that only its other factor has.
  int round = 0;           ///< Counted from 0, among the readers of these scores.

  ir::Expr extent(ir::AxisSet axes) const { return product(restricted(space, axes)); }
};

using Readers = std::map<ir::NodeId, Reader>;

/// With all in round 0.
Readers describe_readers(const ir::Graph& graph, const std::vector<ir::AxisSet>& varying,
                         const Scores& scores);

/// On chip, a reader can use another's result in the same round only if `is_online`. In strips it
/// always can, where both keep the same axes.
void assign_rounds(const ir::Graph& graph, const Scores& scores, const std::vector<bool>& is_online,
                   bool in_strips, Readers& readers);

}  // namespace polywell::passes
