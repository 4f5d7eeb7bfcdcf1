#pragma once

#include "tools/workload.h"

namespace polywell::tools {

/// The tensors that the values of `--input` name. Also settles the workload's sizes.
NamedTensors read_inputs(Workload& workload, const Sizes& sizes,
                         const std::vector<std::string>& flags);

}  // namespace polywell::tools
