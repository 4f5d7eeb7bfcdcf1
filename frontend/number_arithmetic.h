#pragma once

#include <optional>
#include <span>

#include "polywell/call.h"

namespace polywell::frontend {

/// Applies a graph file's operator, or `min` or `max`, to numbers and sizes as Python would. Gives
/// nothing where the result is no number or size, and so must be computed by the graph.
std::optional<Value> compute_now(std::string_view op, std::span<const Value> operands);

}  // namespace polywell::frontend
