#pragma once

#include <string>
#include <vector>

#include "frontend/trace_state.h"

namespace polywell::frontend {

/// The calls that a trace recorded, as a graph file. `outputs` are those of its graph.
std::string print(const Trace& trace, const std::vector<Tensor>& outputs);

}  // namespace polywell::frontend
