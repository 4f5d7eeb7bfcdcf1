#include "tools/files.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>

#include "support/error.h"

namespace polywell::tools {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

bool write_parts(const std::string& path, std::initializer_list<std::string_view> parts) {
  const File file(std::fopen(path.c_str(), "wb"));
  if (!file) return false;
  for (const std::string_view part : parts) {
    if (!part.empty() && std::fwrite(part.data(), part.size(), 1, file.get()) != 1) return false;
  }
  return std::fflush(file.get()) == 0;
}

}  // namespace

std::string read_file(const std::string& path) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) fail("cannot read {}: {}", path, std::strerror(errno));
  std::string contents;
  char block[1 << 16];
  while (const size_t count = std::fread(block, 1, sizeof block, file.get())) {
    contents.append(block, count);
  }
  if (std::ferror(file.get())) fail("cannot read {}: {}", path, std::strerror(errno));
  return contents;
}

void write_file(const std::string& path, std::initializer_list<std::string_view> parts) {
  std::error_code reported_below;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), reported_below);
  // A link, pipe or device is written through: renaming would replace it.
  const auto status = std::filesystem::symlink_status(path, reported_below);
  const bool in_place = exists(status) && !is_regular_file(status);
  const std::string draft = in_place ? path : fmt::format("{}.{}.part", path, getpid());
  if (write_parts(draft, parts) && (in_place || std::rename(draft.c_str(), path.c_str()) == 0)) {
    return;
  }
  const int cause = errno;
  if (!in_place) std::remove(draft.c_str());
  fail("cannot write {}: {}", path, std::strerror(cause));
}

}  // namespace polywell::tools
