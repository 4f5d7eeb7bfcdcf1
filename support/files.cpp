#include "support/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "support/error.h"
#include "support/file_batch.h"
#include "support/scope_exit.h"

namespace polywell {

void fail_to(std::string_view verb, const std::string& path) {
  fail("cannot {} {}: {}", verb, path, std::generic_category().message(errno));
}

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
  FileBatch batch;
  batch.add(path, contents, mode);
  batch.commit();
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
