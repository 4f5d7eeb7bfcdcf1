#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace polywell::frontend {

/// "; did you mean 'NAME'?" for the candidate nearest to `name`, or nothing if none is near.
std::string suggestion(std::string_view name, const std::vector<std::string_view>& candidates);

}  // namespace polywell::frontend
