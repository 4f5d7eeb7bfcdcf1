#pragma once

#include <string_view>

#include "polywell/settings.h"

namespace polywell {

inline constexpr std::string_view kDumpStages[] = {"graph", "groups", "schedule", "kernel_ir",
                                                   "cuda",  "ptx",    "cubin",    "sass",
                                                   "llvm",  "asm",    "launch"};

bool dumps(const Settings& settings, std::string_view stage);

}  // namespace polywell
