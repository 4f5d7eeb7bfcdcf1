#pragma once

// No test holds an absolute path, so that a build runs wherever it is copied. The tests start in
// the root of the sources, and name its files relative to that.

#include <filesystem>
#include <string>

namespace polywell::test {

/// A file of the build that this program belongs to, such as "bin/polywell".
inline std::string built_file(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / name;
}

/// A file of the sources, for a program that starts in another folder.
inline std::string source_file(const std::string& name) { return std::filesystem::absolute(name); }

}  // namespace polywell::test
