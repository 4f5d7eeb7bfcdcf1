#pragma once

#include <vector>

#include "runtime/plan/call.h"

namespace polywell::runtime {

/// Queues the steps of a call that is located on `device` and bound. Returns the outputs that it
/// had to allocate. All that can run out is acquired before the first step.
std::vector<Array> launch(const Call& call, Device device, const RunOptions& options);

}  // namespace polywell::runtime
