#pragma once

#include <vector>

#include "ir/kernel/program.h"
#include "ir/target.h"
#include "passes/graph/rounds.h"
#include "scheduler/tuning.h"

namespace polywell::scheduler::products {

/// Turns into library calls the products that are better left to one, and says of each product
/// which way it went.
ir::Graph leave_to_library(ir::Graph graph, const std::vector<bool>& in_attention,
                           const ir::Target& target, const Tuning& tuning,
                           std::vector<ir::Explanation::Product>& ways);

/// Scores stay on chip only where their products may be generated.
passes::RoundLimits round_limits(const ir::Target& target, const Tuning& tuning);

}  // namespace polywell::scheduler::products
