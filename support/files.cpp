#include "support/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <system_error>

#include "support/error.h"
#include "support/scope_exit.h"

namespace polywell {
namespace {

[[noreturn]] void fail_to(std::string_view verb, const std::string& path) {
  fail("cannot {} {}: {}", verb, path, std::generic_category().message(errno));
}

/// Closes the file, and leaves the reason for a failure in errno.
bool write_and_close(int file, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t written = write(file, contents.data(), contents.size());
    if (written < 0 && errno != EINTR) break;
    contents.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return close(file) == 0 && contents.empty();
}

}  // namespace

std::string read_file(const std::string& path, size_t at_most) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) fail_to("read", path);
  const ScopeExit closer([&] { close(file); });
  std::string contents;
  char chunk[1 << 14];
  while (contents.size() < at_most) {
    const ssize_t count = read(file, chunk, std::min(sizeof chunk, at_most - contents.size()));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail_to("read", path);
    contents.append(chunk, std::max<ssize_t>(count, 0));
  }
  return contents;
}

void replace_file(const std::string& path, std::string_view contents, unsigned mode) {
  if (struct stat old{}; stat(path.c_str(), &old) == 0 && !S_ISREG(old.st_mode)) {
    const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    if (file < 0 || !write_and_close(file, contents)) fail_to("write", path);
    return;
  }
  // Thread ids repeat between containers that share a folder, hence the clock.
  const std::string partial =
      fmt::format("{}.{}-{:x}.tmp", path, gettid(),
                  std::chrono::steady_clock::now().time_since_epoch().count());
  const int file = open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (file < 0) fail_to("write", path);
  if (!write_and_close(file, contents) || rename(partial.c_str(), path.c_str()) != 0) {
    const ScopeExit remover([&] { unlink(partial.c_str()); });
    fail_to("write", path);
  }
}

void make_directory(const std::string& path, unsigned mode) {
  if (mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return;
  const size_t slash = path.rfind('/');
  if (errno == ENOENT && slash != std::string::npos && slash > 0) {
    make_directory(path.substr(0, slash), mode);
    if (mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return;
  }
  fail_to("create the folder", path);
}

bool file_exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

}  // namespace polywell
