#pragma once

// When a CPU had better keep a value than compute it again. Its launches cost next to nothing, and
// it has no units for special functions.

#include <cstdint>

#include "ir/graph/graph.h"

namespace polywell::scheduler::cpu {

/// Below this, a launch costs more than any work that it would save.
inline constexpr int64_t kSmallElementsOnCpu = 1 << 12;
/// What is the same all along such a row is scalar code, which takes as long as the row's vectors.
inline constexpr int64_t kShortRow = 64;
/// A stored value of this size is read back from the last cache.
inline constexpr int64_t kSharedCacheBytes = 8 << 20;

inline bool is_costly_on_cpu(ir::ScalarOp op) {
  using enum ir::ScalarOp;
  return info(op).is(ir::kCostly) || op == Exp || op == Exp2 || op == Sigmoid || op == Sqrt ||
         op == Rsqrt;
}

}  // namespace polywell::scheduler::cpu
