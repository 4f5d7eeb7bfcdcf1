#include "support/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <mutex>

#include "support/comma_list.h"
#include "support/environment.h"
#include "support/log.h"

namespace polywell {
namespace {

std::string default_cache_dir() {
  if (const std::string base = variable("XDG_CACHE_HOME"); base.starts_with('/')) {
    return base + "/polywell";
  }
  const std::string home = variable("HOME");
  return home.empty() ? "" : home + "/.cache/polywell";
}

Settings from_environment() {
  Settings result;
  result.dump = variable("POLYWELL_DUMP");
  result.dump_dir = variable("POLYWELL_DUMP_DIR");
  result.override_dir = variable("POLYWELL_OVERRIDE_DIR");
  result.cache_dir = variable("POLYWELL_CACHE_DIR");

  const std::string cache = variable("POLYWELL_CACHE");
  result.cache = cache != "off";
  if (!cache.empty() && cache != "on" && cache != "off") {
    kCacheLog.warn("POLYWELL_CACHE: unknown value '{}'; the valid ones are on, off", cache);
  }
  if (const std::string text = variable("POLYWELL_CACHE_MB"); !text.empty()) {
    uint32_t megabytes = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), megabytes);
    if (error == std::errc() && *end == '\0') {
      result.cache_bytes = uint64_t{megabytes} << 20;
    } else {
      kCacheLog.warn("POLYWELL_CACHE_MB: '{}' is not a whole number of megabytes", text);
    }
  }
  return result;
}

/// Fills in defaults, and warns of unknown stages.
Settings completed(Settings given) {
  if (given.dump_dir.empty()) given.dump_dir = Settings().dump_dir;
  if (given.cache_dir.empty()) given.cache_dir = default_cache_dir();
  for (const std::string_view stage : split_list(given.dump)) {
    if (stage != "all" && std::ranges::find(kDumpStages, stage) == std::end(kDumpStages)) {
      kCompileLog.warn("POLYWELL_DUMP: unknown stage '{}'; the valid ones are {}, all", stage,
                       fmt::join(kDumpStages, ", "));
    }
  }
  return given;
}

struct Current {
  std::mutex mutex;
  Settings settings = completed(from_environment());
};

Current& current() {
  static auto* instance = new Current;
  return *instance;
}

}  // namespace

Settings settings() {
  const std::scoped_lock lock(current().mutex);
  return current().settings;
}

void configure(const Settings& settings) {
  const std::scoped_lock lock(current().mutex);
  current().settings = completed(settings);
}

bool dumps(const Settings& settings, std::string_view stage) {
  return std::ranges::any_of(split_list(settings.dump),
                             [&](std::string_view item) { return item == stage || item == "all"; });
}

std::string_view version() { return POLYWELL_VERSION; }

}  // namespace polywell
