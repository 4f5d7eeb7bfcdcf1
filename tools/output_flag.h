#pragma once

#include "tools/input_flags.h"

namespace polywell::tools {

/// Writes to the path of `--output`, all or nothing. A file that was also an input keeps all else
/// that it holds, and there a result that is in `origins` returns to the key that it came from.
void write_results(const std::string& path, NamedTensors results, const InputOrigins& origins);

}  // namespace polywell::tools
