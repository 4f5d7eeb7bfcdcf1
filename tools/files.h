#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace polywell::tools {

std::string read_file(const std::string& path);

/// Replaces the file with these parts, or on failure leaves it as it was. Makes missing folders.
void write_file(const std::string& path, std::initializer_list<std::string_view> parts);

}  // namespace polywell::tools
