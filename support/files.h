#pragma once

// Whole files. Each function throws an Error that names the path and the system's reason.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace polywell {

std::string read_file(const std::string& path, size_t at_most = SIZE_MAX);

/// Readers see the old contents or the new, whatever happens meanwhile. Until it is whole, the new
/// file is called PATH.*.tmp. A device or pipe is written in place.
void replace_file(const std::string& path, std::string_view contents, unsigned mode = 0666);

/// With its parents.
void make_directory(const std::string& path, unsigned mode = 0777);

bool file_exists(const std::string& path);

}  // namespace polywell
