#pragma once

// Where Pythons keep their packages. None is run to find out: that would take longer than most
// compilations.

#include <string>
#include <vector>

namespace polywell {

/// The prefix of each Python on the PATH, such as /opt/venv for /opt/venv/bin/python3, and of
/// those that it links to or stands in for.
std::vector<std::string> python_prefixes_on_path();

/// The folders of packages that exist under a prefix.
std::vector<std::string> package_folders(const std::string& prefix);

/// Those that every Python reads: PYTHONPATH, and the target of `pip install --user`.
std::vector<std::string> shared_package_folders();

}  // namespace polywell
