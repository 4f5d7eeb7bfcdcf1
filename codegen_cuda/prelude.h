#pragma once

#include <string>
#include <string_view>

namespace polywell::codegen_cuda {

/// The definitions from device/ that `code` needs, directly or not, and no others.
std::string prelude_for(std::string_view code);

/// Whether device/ defines this name.
bool is_device_helper(std::string_view name);

}  // namespace polywell::codegen_cuda
