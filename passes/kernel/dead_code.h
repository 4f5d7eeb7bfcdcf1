#pragma once

#include <vector>

#include "ir/kernel/kernel.h"

namespace polywell::passes {

/// Drops the values and parameters that no effect needs, and numbers the rest in program order.
/// Returns the old position of each parameter that is left; pointers come first.
std::vector<int> remove_dead_code(ir::Kernel& kernel);

}  // namespace polywell::passes
