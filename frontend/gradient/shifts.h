#pragma once

#include <vector>

#include "ir/graph/graph.h"

namespace polywell::frontend {

class Trace;

/// Whether the results would be the same for any other value of this node, as they are for the
/// maximum m in `e = exp(x - m)`, `e / sum(e)` and `log(sum(e)) + m`. No gradient need flow through
/// such a shift. It would be 0 but for rounding, and cost two more reductions.
bool is_only_a_shift(const Trace& trace, ir::NodeId shift, const std::vector<ir::NodeId>& results);

}  // namespace polywell::frontend
