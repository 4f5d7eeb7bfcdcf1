#pragma once

#include <vector>

#include "ir/target.h"
#include "passes/kernel/builder.h"

namespace polywell::passes {

struct PackedLaunch {
  BoundKernel bound;
  std::vector<int> parts;  ///< Positions among the kernels that were given.
};

/// Horizontal fusion: serves independent kernels with few launches.
///
/// Kernels with the same code share one copy of it. Parameters in which they differ become arrays,
/// and a block finds its entry by a binary search over the first block of each. Small kernels with
/// different code become the branches of one. `is_small` says which those may be.
std::vector<PackedLaunch> pack(std::vector<BoundKernel> kernels, const std::vector<bool>& is_small,
                               const ir::Target& target, ir::Sizes& sizes);

}  // namespace polywell::passes
