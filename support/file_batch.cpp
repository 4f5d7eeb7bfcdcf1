#include "support/file_batch.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <utility>

#include "support/error.h"
#include "support/files.h"
#include "support/scope_exit.h"

namespace polywell {
namespace {

namespace fs = std::filesystem;

/// Where the links end, whether or not a file is there. They must not form a loop.
std::string end_of_links(fs::path path) {
  for (std::error_code error; fs::is_symlink(path, error);) {
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  return path;
}

std::string temporary_beside(const fs::path& file) {
  constexpr size_t kLongestStart = 200;  // Of the 255 bytes that a name may have.
  // Thread ids repeat between containers that share a folder, hence the clock.
  return file.parent_path() /
         fmt::format("{}.{}-{:x}.tmp", file.filename().native().substr(0, kLongestStart), gettid(),
                     std::chrono::steady_clock::now().time_since_epoch().count());
}

void pass_on_permissions(const struct stat& old, int file) {
  // Only root may give a file away, but others may still keep its group.
  if (fchown(file, old.st_uid, old.st_gid) != 0) std::ignore = fchown(file, -1, old.st_gid);
  fchmod(file, old.st_mode & ALLPERMS);
}

void fill_and_close(int file, const std::string& path,
                    const std::function<void(const Sink&)>& produce, bool must_reach_disk) {
  const ScopeExit closer([&] {
    if (file >= 0) close(file);
  });
  produce([&](std::string_view piece) {
    while (!piece.empty()) {
      const ssize_t written = write(file, piece.data(), piece.size());
      if (written < 0 && errno != EINTR) fail_to("write", path);
      piece.remove_prefix(std::max<ssize_t>(written, 0));
    }
  });
  if (must_reach_disk && fsync(file) != 0 && errno != EINVAL) fail_to("write", path);
  if (close(std::exchange(file, -1)) != 0) fail_to("write", path);
}

}  // namespace

FileBatch::~FileBatch() {
  for (const Pending& file : files_) {
    if (!file.temporary.empty()) unlink(file.temporary.c_str());
    if (!file.backup.empty()) unlink(file.backup.c_str());
  }
  for (const std::string& folder : new_folders_) rmdir(folder.c_str());
}

void FileBatch::add_folder(const std::string& path) {
  std::vector<std::string> missing;
  for (fs::path folder = path; folder.has_relative_path() && !file_exists(folder);
       folder = folder.parent_path()) {
    missing.push_back(folder);
  }
  new_folders_.insert(new_folders_.begin(), missing.begin(), missing.end());
  make_directory(path);
}

void FileBatch::add(const std::string& path, const std::function<void(const Sink&)>& write,
                    unsigned mode) {
  struct stat old{};
  const bool is_new = stat(path.c_str(), &old) != 0;
  if (is_new && errno != ENOENT) fail_to("write", path);
  if (!is_new && !S_ISREG(old.st_mode)) {
    const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    if (file < 0) fail_to("write", path);
    return fill_and_close(file, path, write, false);
  }
  const std::string target = end_of_links(path);
  const std::string temporary = temporary_beside(target);
  const int file =
      open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, is_new ? mode : 0600);
  if (file < 0) fail_to("write", path);
  files_.push_back({path, target, temporary, is_new});
  if (!is_new) pass_on_permissions(old, file);
  // A crash must not trade the old contents for some that had not reached the disk.
  fill_and_close(file, path, write, !is_new);
}

void FileBatch::add(const std::string& path, std::string_view contents, unsigned mode) {
  add(path, [&](const Sink& sink) { sink(contents); }, mode);
}

void FileBatch::commit() {
  for (size_t k = 0; k < files_.size(); ++k) {
    Pending& file = files_[k];
    if (!file.is_new && k + 1 < files_.size()) {
      file.backup = temporary_beside(file.target);
      if (link(file.target.c_str(), file.backup.c_str()) != 0) file.backup.clear();
    }
    if (rename(file.temporary.c_str(), file.target.c_str()) != 0) {
      const ScopeExit restorer([&] { undo(k); });
      fail_to("write", file.path);
    }
    file.temporary.clear();
  }
  new_folders_.clear();
}

void FileBatch::undo(size_t renamed) const {
  while (renamed-- > 0) {
    const Pending& file = files_[renamed];
    if (file.is_new) unlink(file.target.c_str());
    if (!file.backup.empty()) rename(file.backup.c_str(), file.target.c_str());
  }
}

}  // namespace polywell
