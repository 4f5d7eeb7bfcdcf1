#pragma once

#include "polywell/plan.h"

namespace polywell::runtime {

/// Writes the stages that the settings ask for, with the launches for these arguments. A file that
/// cannot be written costs a warning.
void dump(const Plan& plan, Arguments arguments);

/// The name as part of a path: letters, digits and underscores.
std::string file_stem(std::string_view name);

}  // namespace polywell::runtime
