#pragma once

#include <string>
#include <vector>

namespace polywell {

/// An environment variable; empty if it is not set.
std::string variable(const char* name);

/// The entries of a variable such as PATH, without the empty ones.
std::vector<std::string> folders_in(const char* name);

}  // namespace polywell
