#pragma once

// Which of a bundle's plans a call gets. They are in the bundle's order.

#include <span>

#include "polywell/plan.h"
#include "runtime/plan/call.h"

namespace polywell::runtime {

/// Binds it, for a machine of the architecture `sm`. Null if there is none.
const Plan* try_select(std::span<const Plan> plans, Call& call, int sm);

/// Throws each plan's reason if there is none.
const Plan& select(std::span<const Plan> plans, Call& call, const Target& target);

}  // namespace polywell::runtime
