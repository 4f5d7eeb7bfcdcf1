#pragma once

#include "runtime/plan/call.h"

namespace polywell::runtime {

/// Throws unless every tensor of a bound call has memory, and what the call writes is apart from
/// all else. Kernels assume both.
void check_aliasing(const Call& call, const RunOptions& options);

}  // namespace polywell::runtime
