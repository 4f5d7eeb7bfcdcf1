#include "compiler/cache/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <set>
#include <system_error>

#include "runtime/plan/plan_file.h"
#include "support/error.h"
#include "support/files.h"
#include "support/log.h"
#include "support/scope_exit.h"

namespace polywell::compiler {
namespace {

constexpr size_t kHexDigits = 32;

std::string plans_folder(const Settings& settings) { return settings.cache_dir + "/plans"; }

/// The entries whose names start with a fingerprint: the only ones that the cache ever touches.
std::vector<std::string> own_entries(const std::string& folder) {
  std::vector<std::string> paths;
  DIR* listing = opendir(folder.c_str());
  if (listing == nullptr) return paths;
  const ScopeExit closer([&] { closedir(listing); });
  while (const dirent* entry = readdir(listing)) {
    const std::string_view name = entry->d_name;
    const std::string_view hex = name.substr(0, name.find_first_not_of("0123456789abcdef"));
    const std::string_view rest = name.substr(hex.size());
    if (hex.size() == kHexDigits &&
        (rest.empty() || rest.starts_with(".plan") || rest.starts_with(".note")) &&
        entry->d_type != DT_LNK) {
      paths.push_back(folder + "/" + entry->d_name);
    }
  }
  std::ranges::sort(paths);
  return paths;
}

struct File {
  std::string path;
  uint64_t bytes;
  std::pair<time_t, long> last_use;
};

/// Plans, and whatever killed writers have left.
std::vector<File> all_files(const std::string& folder) {
  std::vector<File> files;
  for (const std::string& key : own_entries(folder)) {
    for (const std::string& path : own_entries(key)) {
      if (struct stat status{}; lstat(path.c_str(), &status) == 0) {
        files.push_back({path,
                         static_cast<uint64_t>(status.st_size),
                         {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}});
      }
    }
  }
  return files;
}

/// Returns the bytes that remain.
uint64_t shrink_to(const std::string& folder, uint64_t limit) {
  std::vector<File> files = all_files(folder);
  std::ranges::sort(files, {}, &File::last_use);
  uint64_t total = 0;
  for (const File& file : files) total += file.bytes;
  for (const File& file : files) {
    // Writers hold the lock, so a partial file has been abandoned.
    const bool is_due = limit == 0 || total > limit || file.path.ends_with(".tmp");
    if (is_due && unlink(file.path.c_str()) == 0) total -= file.bytes;
  }
  for (const std::string& key : own_entries(folder)) rmdir(key.c_str());
  return total;
}

/// The lock that writers take, on a file that holds an upper bound of the cache's size. It spares
/// each write a walk through the whole cache.
class Ledger {
 public:
  explicit Ledger(const std::string& folder)
      : file_(open((folder + "/size").c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)) {
    if (file_ < 0) fail("cannot write to {}: {}", folder, std::generic_category().message(errno));
    // A process that is stopped while it holds the lock must not stop the others.
    constexpr int kPatienceMilliseconds = 2000;
    for (int waited = 0; flock(file_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++waited) {
      if (waited == kPatienceMilliseconds) {
        close(file_);
        fail("another process keeps {} locked", folder);
      }
      usleep(1000);
    }
  }
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;
  ~Ledger() {
    // A child forked meanwhile shares the lock, so closing alone might not release it.
    flock(file_, LOCK_UN);
    close(file_);
  }

  std::optional<uint64_t> bytes() const {
    uint64_t total = 0;
    return pread(file_, &total, sizeof total, 0) == sizeof total ? std::optional(total)
                                                                 : std::nullopt;
  }

  void record(uint64_t total) const {
    if (pwrite(file_, &total, sizeof total, 0) == sizeof total) return;
    fail("cannot record the cache's size: {}", std::generic_category().message(errno));
  }

 private:
  int file_;
};

/// Plans are code, so nobody else may be able to plant one.
void require_private(const std::string& folder) {
  struct stat status{};
  if (lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) {
    fail("{} is not a folder", folder);
  }
  if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    fail("other users can write to {}", folder);
  }
}

/// A cache that stays broken would otherwise warn at every compilation.
void warn_once(const std::string& message) {
  static std::mutex mutex;
  static auto& seen = *new std::set<std::string>;
  constexpr size_t kMostRemembered = 64;
  const std::scoped_lock lock(mutex);
  if (seen.size() == kMostRemembered) seen.clear();
  if (seen.insert(message).second) kCacheLog.warn("{}", message);
}

std::optional<runtime::PlanData> read_entry(const std::string& path) {
  if (!path.ends_with(".plan")) return std::nullopt;
  try {
    return runtime::deserialize(read_file(path), path);
  } catch (const Error& error) {
    // Another process may just have evicted it.
    if (file_exists(path)) kCacheLog.warn("{}; compiling again", error.what());
    unlink(path.c_str());
    return std::nullopt;
  }
}

Fingerprint fingerprint_of_guards(const runtime::Program& program) {
  Hasher hasher;
  for (const auto [op, a, b] : program.code) hasher.add(static_cast<uint64_t>(op)).add(a).add(b);
  for (const runtime::Guard& guard : program.guards) hasher.add(guard.left).add(guard.right);
  return hasher.finish();
}

}  // namespace

DiskCache::DiskCache(const Settings& settings, bool enabled) : limit_(settings.cache_bytes) {
  if (!enabled || !settings.cache) return;
  try {
    if (settings.cache_dir.empty()) fail("neither POLYWELL_CACHE_DIR nor HOME is set");
    make_directory(plans_folder(settings), 0700);
    require_private(plans_folder(settings));
    folder_ = plans_folder(settings);
  } catch (const Error& error) {
    warn_once(fmt::format("the disk cache is off: {}", error.what()));
  }
}

std::optional<runtime::PlanData> DiskCache::find(Fingerprint key, const Test& suits) const {
  if (folder_.empty()) return std::nullopt;
  for (const std::string& path : own_entries(folder_ + "/" + key.hex())) {
    std::optional<runtime::PlanData> plan = read_entry(path);
    if (!plan || !suits(*plan)) continue;
    kCacheLog.debug("hit: {}", path);
    utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
    return plan;
  }
  kCacheLog.debug("miss: {}", key.hex());
  return std::nullopt;
}

void DiskCache::remove(Fingerprint key, const Test& suits) const {
  if (folder_.empty()) return;
  for (const std::string& path : own_entries(folder_ + "/" + key.hex())) {
    const std::optional<runtime::PlanData> plan = read_entry(path);
    if (plan && suits(*plan)) unlink(path.c_str());
  }
}

void DiskCache::store(Fingerprint key, const runtime::PlanData& plan) const {
  if (folder_.empty()) return;
  write(key, fingerprint_of_guards(plan.programs.front()).hex() + ".plan",
        runtime::serialize(plan));
}

std::string DiskCache::find_note(Fingerprint key) const {
  try {
    return folder_.empty() ? "" : read_file(fmt::format("{0}/{1}/{1}.note", folder_, key.hex()));
  } catch (const Error&) {
    return "";
  }
}

void DiskCache::store_note(Fingerprint key, std::string_view text) const {
  if (!folder_.empty()) write(key, key.hex() + ".note", text);
}

void DiskCache::write(Fingerprint key, const std::string& name, std::string_view bytes) const {
  try {
    if (bytes.size() > limit_) fail("it is larger than the whole cache may be");
    const Ledger ledger(folder_);
    std::optional<uint64_t> used = ledger.bytes();
    // Making room for more than this one plan keeps the walks rare.
    const uint64_t room = limit_ - bytes.size();
    if (!used || *used > room) {
      used = shrink_to(folder_, used ? std::min(room, limit_ / 4 * 3) : room);
    }
    ledger.record(*used + bytes.size());
    const std::string entry = folder_ + "/" + key.hex();
    make_directory(entry, 0700);
    replace_file(entry + "/" + name, bytes, 0600);
  } catch (const Error& error) {
    warn_once(fmt::format("a plan was not cached: {}", error.what()));
  }
}

}  // namespace polywell::compiler

polywell::CacheStatus polywell::cache_status() {
  const Settings current = settings();
  CacheStatus status{.directory = current.cache_dir, .limit_bytes = current.cache_bytes};
  for (const compiler::File& file : compiler::all_files(compiler::plans_folder(current))) {
    status.plans += file.path.ends_with(".plan") ? 1 : 0;
    status.bytes += file.bytes;
  }
  return status;
}

void polywell::clear_cache() {
  const Settings current = settings();
  const std::string folder = compiler::plans_folder(current);
  if (current.cache_dir.empty() || !file_exists(folder)) return;
  compiler::require_private(folder);
  const compiler::Ledger ledger(folder);
  ledger.record(compiler::shrink_to(folder, 0));
}
