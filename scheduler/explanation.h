#pragma once

#include <string>

#include "scheduler/fusion.h"
#include "scheduler/problem.h"

namespace polywell::scheduler {

/// What a group reads, computes and writes. `step` and `schedule` are left to the caller.
ir::Explanation::Group describe_group(const Group& group, const passes::Group& bound);

/// The line that heads a kernel's source: "y, mu from x, w".
std::string summarize(const ir::Program& program, const Problem& problem);

/// Each element once. Workspace buffers from `first_partial` on are written and read back.
ir::Expr bytes_moved(const ir::Program& program, const Problem& problem, size_t first_partial);
ir::Expr bytes_moved(const ir::Call& call);

std::vector<ir::Explanation::Cut> list_cuts(const ir::Graph& graph, const Fusion& fusion);

ir::Expr floor_bytes(const ir::Program& program);

}  // namespace polywell::scheduler
