#pragma once

#include "ir/kernel/program.h"
#include "ir/target.h"
#include "scheduler/tuning.h"

namespace polywell::compiler {

/// Everything between a traced graph and the emitters: simplifies, fuses, schedules and lowers.
ir::Program make_program(const ir::Graph& graph, const ir::Target& target,
                         const scheduler::Options& options = {});

/// The first steps of that, which hold for any target and change nothing when they are repeated.
ir::Graph normalize(const ir::Graph& traced);

}  // namespace polywell::compiler
