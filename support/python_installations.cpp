#include "support/python_installations.h"

#include <algorithm>
#include <filesystem>

#include "support/environment.h"

namespace polywell {
namespace {

namespace fs = std::filesystem;

constexpr int kMostLinks = 16;

/// Sorted, and none if the folder cannot be read.
std::vector<fs::path> entries_starting(const fs::path& folder, std::string_view start) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (entry->path().filename().native().starts_with(start)) entries.push_back(entry->path());
  }
  std::ranges::sort(entries);
  return entries;
}

/// A link may lead into a virtual environment, whose Python links to its base in turn.
void add_prefixes(fs::path program, std::vector<std::string>& prefixes) {
  std::error_code error;
  for (int links = 0; links < kMostLinks && !error; ++links) {
    const fs::path folder = fs::canonical(program.parent_path(), error);
    if (error) return;
    const fs::path prefix = folder.parent_path();
    if (std::ranges::find(prefixes, prefix.native()) == prefixes.end()) {
      prefixes.push_back(prefix);
      // pyenv's stand-ins are scripts, which pick one of these.
      if (folder.filename() == "shims") {
        for (const fs::path& each : entries_starting(prefix / "versions", "")) {
          prefixes.push_back(each);
        }
      }
    }
    program = folder / fs::read_symlink(program, error);
  }
}

}  // namespace

std::vector<std::string> python_prefixes_on_path() {
  std::vector<std::string> prefixes;
  for (const std::string& folder : folders_in("PATH")) {
    for (const fs::path& program : entries_starting(folder, "python")) {
      add_prefixes(program, prefixes);
    }
  }
  return prefixes;
}

std::vector<std::string> package_folders(const std::string& prefix) {
  std::vector<std::string> folders;
  // The system's pip installs under /usr/local, for a Python in /usr.
  for (const char* library : {"/lib", "/lib64", "/local/lib", "/local/lib64"}) {
    for (const fs::path& python : entries_starting(prefix + library, "python3")) {
      for (const char* name : {"site-packages", "dist-packages"}) {
        std::error_code error;
        if (fs::is_directory(python / name, error)) folders.push_back(python / name);
      }
    }
  }
  return folders;
}

std::vector<std::string> shared_package_folders() {
  std::vector<std::string> folders = folders_in("PYTHONPATH");
  const std::string base = variable("PYTHONUSERBASE");
  for (std::string& folder : package_folders(base.empty() ? variable("HOME") + "/.local" : base)) {
    folders.push_back(std::move(folder));
  }
  return folders;
}

}  // namespace polywell
