#pragma once

#include <string_view>
#include <vector>

namespace polywell {

/// The items of a comma-separated list, trimmed, without the empty ones.
std::vector<std::string_view> split_list(std::string_view list);

}  // namespace polywell
