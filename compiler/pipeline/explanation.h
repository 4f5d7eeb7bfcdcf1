#pragma once

#include <string>

#include "scheduler/fusion/planner.h"
#include "scheduler/problem.h"

namespace polywell::compiler {

/// What a group reads, computes and writes. `step` and `schedule` are left to the caller.
ir::Explanation::Group describe_group(const scheduler::Group& group,
                                      const passes::BoundGroup& bound);

/// The line that heads a kernel's source: "y, mu from x, w".
std::string summarize(const ir::Program& program, const scheduler::Problem& problem);

/// Each element once. Workspace buffers from `first_share` on are written and read back.
ir::Expr bytes_moved(const ir::Program& program, const scheduler::Problem& problem,
                     size_t first_share);
ir::Expr bytes_moved(const ir::Call& call);

std::vector<ir::Explanation::Cut> list_cuts(const ir::Graph& graph,
                                            const scheduler::Partition& partition);

ir::Expr floor_bytes(const ir::Program& program);

}  // namespace polywell::compiler
