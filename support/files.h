#pragma once

// Whole files. Each function throws an Error that names the path and the system's reason.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace polywell {

std::string read_file(const std::string& path, size_t at_most = SIZE_MAX);

/// A FileBatch of one file.
void replace_file(const std::string& path, std::string_view contents, unsigned mode = 0666);

/// With its parents.
void make_directory(const std::string& path, unsigned mode = 0777);

bool file_exists(const std::string& path);

/// Throws "cannot `verb` `path`", with the reason in errno.
[[noreturn]] void fail_to(std::string_view verb, const std::string& path);

}  // namespace polywell
