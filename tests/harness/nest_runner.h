#pragma once

// Runs a hand-built nest under a hand-built schedule. The simulator checks bounds, races and reads
// of unwritten memory, and what it finds is thrown.

#include <functional>
#include <set>
#include <vector>

#include "ir/nest/schedule.h"
#include "ir/target.h"
#include "passes/kernel/builder.h"
#include "polywell/simulation.h"
#include "tests/harness/nest_sketch.h"

namespace polywell::test {

/// The elements of each of a sketch's tensors.
using Contents = std::vector<std::vector<double>>;

struct NestOutcome {
  Contents contents;
  Counters counters;  ///< Zero, except on the simulator.
  int launches = 0;
  int shared_bytes = 0;
  std::set<ir::Opcode> opcodes;

  bool uses(ir::Opcode opcode) const { return opcodes.contains(opcode); }
};

/// Verifies, lowers, compiles and runs.
NestOutcome run_nest(const NestSketch& sketch, const ir::Schedule& schedule, Device device,
                     const Contents& before);

/// For tests that drive the parts of the lowering themselves.
using Lowering = std::function<std::vector<passes::BoundKernel>(ir::Program&, const ir::Target&)>;
NestOutcome run_lowered(const NestSketch& sketch, const Lowering& lower, Device device,
                        const Contents& before);

}  // namespace polywell::test
