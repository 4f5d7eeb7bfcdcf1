#include "support/environment.h"

#include <cstdlib>
#include <sstream>

namespace polywell {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::vector<std::string> folders_in(const char* name) {
  std::vector<std::string> folders;
  std::istringstream list(variable(name));
  for (std::string folder; std::getline(list, folder, ':');) {
    if (!folder.empty()) folders.push_back(folder);
  }
  return folders;
}

}  // namespace polywell
