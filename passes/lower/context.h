#pragma once

#include <vector>

#include "ir/nest/schedule.h"
#include "ir/target.h"
#include "passes/kernel/index_code.h"
#include "passes/lower/vectorize.h"

namespace polywell::passes {

/// How wide the accesses may be to memory that is aligned to so many bytes.
AccessLimits aligned_limits(DType dtype, const ir::Target& target, int alignment = 16);
/// Likewise for a buffer.
AccessLimits limits_of(const ir::Program& program, ir::BufferId buffer, const ir::Target& target);

/// Likewise for the loads of a kernel that does not write the buffer.
AccessLimits read_only_limits_of(const ir::Program& program, ir::BufferId buffer,
                                 const ir::Target& target);

/// How many of a buffer's elements lie side by side, and then the strides between such runs.
std::vector<ir::Expr> runs_of(const ir::Program& program, ir::BufferId buffer);

/// What all parts of the lowering of one kernel share.
struct Context {
  Context(ir::Program& for_program, const ir::Target& for_target, DType index_type);

  /// The pointer to a buffer. It is read-only unless the kernel lists the buffer in `written`.
  ir::ValueId pointer(ir::BufferId buffer);

  /// Memory in which this kernel's blocks leave results for each other.
  ir::BufferId add_workspace(DType dtype, const ir::Expr& elements);

  ir::ValueId semaphores();

  /// Loads and stores of whole vectors, in pieces that the target can move at once. A slot's pieces
  /// lie `slots` apart, so that threads with neighbouring slots touch neighbouring memory.
  ir::ValueId load_slot(ir::ValueId array, const ir::Expr& slot, const ir::Expr& slots, int lanes,
                        const ir::Mask& mask = {}, std::optional<ir::Expr> peer = {});
  void store_slot(ir::ValueId array, const ir::Expr& slot, const ir::Expr& slots, ir::ValueId value,
                  const ir::Mask& mask = {});
  int slot_piece(DType dtype, int lanes) const;

  /// `operands`, followed by the mask's test unless it always holds.
  std::vector<ir::ValueId> masked(std::vector<ir::ValueId> operands, const ir::Mask& mask);

  ir::Program& program;
  const ir::Target& target;
  KernelBuilder builder;
  IndexCode indices;
  std::vector<ir::BufferId> written;
  std::vector<ir::BufferId> uncached;
  ir::Expr semaphore_slots;
  bool cooperative = false;
  std::optional<ir::LoopNest> sequel;
};

}  // namespace polywell::passes
