#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace polywell {

/// The process's settings, first read from the variables named here; see docs/environment.md.
struct Settings {
  /// POLYWELL_DUMP: stages, such as "cuda,ptx", or "all".
  std::string dump;
  /// POLYWELL_DUMP_DIR
  std::string dump_dir = "polywell_dump";
  /// POLYWELL_OVERRIDE_DIR
  std::string override_dir;
  /// POLYWELL_CACHE: whether to use the disk cache.
  bool cache = true;
  /// POLYWELL_CACHE_DIR
  std::string cache_dir;
  /// POLYWELL_CACHE_MB, in bytes.
  uint64_t cache_bytes = uint64_t{1} << 30;
};

Settings settings();

/// Applies to plans that are compiled or loaded from now on.
void configure(const Settings& settings);

/// POLYWELL_LOG: an overall level and levels per component, such as "info,fusion=debug".
void set_log_levels(std::string_view levels);

struct CacheStatus {
  std::string directory;
  uint64_t plans = 0;
  uint64_t bytes = 0;
  uint64_t limit_bytes = 0;
};

CacheStatus cache_status();

/// Removes the disk cache's own files, and no others.
void clear_cache();

/// Such as "0.1.0".
std::string_view version();

}  // namespace polywell
