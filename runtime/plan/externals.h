#pragma once

#include <functional>
#include <memory>
#include <string>

#include "polywell/plan.h"

namespace polywell::runtime {

using External = std::shared_ptr<const std::function<void(const ExternalCall&)>>;

/// Throws if nothing is registered by that name.
External find_external(const std::string& name);

}  // namespace polywell::runtime
