#include "support/log.h"

#include <fmt/format.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <span>
#include <vector>

#include "polywell/settings.h"
#include "support/comma_list.h"

namespace polywell {
namespace {

constexpr std::string_view kLevelNames[] = {"trace", "debug", "info", "warn", "error", "off"};
constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::trace, spdlog::level::debug,
                                                 spdlog::level::info,  spdlog::level::warn,
                                                 spdlog::level::err,   spdlog::level::off};

/// Kept out of spdlog's registry, which the host program may be using.
class Loggers {
 public:
  Loggers() {
    const auto sink = std::make_shared<spdlog::sinks::stderr_sink_mt>();
    sink->set_pattern("polywell: %l: [%n] %v");
    for (const std::string_view name : kLogComponents) {
      loggers_.emplace_back(std::string(name), sink).set_level(spdlog::level::warn);
    }
    if (const char* levels = std::getenv("POLYWELL_LOG")) set_levels(levels);
  }

  spdlog::logger& operator[](int component) { return loggers_[component]; }

  void set_levels(std::string_view list) {
    std::vector<spdlog::level::level_enum> levels(loggers_.size(), spdlog::level::warn);
    std::vector<std::string_view> items = split_list(list);
    // A component's own level wins over the overall one, wherever that stands.
    std::ranges::stable_partition(items, [](auto item) { return item.find('=') == item.npos; });
    for (const std::string_view item : items) {
      const size_t equals = item.find('=');
      std::string_view name = item.substr(equals + 1);
      if (name == "warning") name = "warn";
      const auto level = position(kLevelNames, name, "level");
      if (!level) continue;
      if (equals == item.npos) {
        std::ranges::fill(levels, kLevels[*level]);
      } else if (const auto component =
                     position(kLogComponents, item.substr(0, equals), "component")) {
        levels[*component] = kLevels[*level];
      }
    }
    for (size_t i = 0; i < levels.size(); ++i) loggers_[i].set_level(levels[i]);
  }

 private:
  std::optional<size_t> position(std::span<const std::string_view> names, std::string_view name,
                                 std::string_view what) {
    const auto found = std::ranges::find(names, name);
    if (found != names.end()) return found - names.begin();
    loggers_[kRuntimeLog.component].warn(
        fmt::format("POLYWELL_LOG: unknown {} '{}'; the valid ones are {}", what, name,
                    fmt::join(names, ", ")));
    return std::nullopt;
  }

  std::vector<spdlog::logger> loggers_;
};

Loggers& loggers() {
  // Never destroyed, since destructors log during exit.
  static auto* instance = new Loggers;
  return *instance;
}

}  // namespace

bool Log::enabled(LogLevel level) const {
  return loggers()[component].should_log(kLevels[static_cast<int>(level)]);
}

void Log::write(LogLevel level, std::string_view message) const {
  loggers()[component].log(kLevels[static_cast<int>(level)],
                           spdlog::string_view_t(message.data(), message.size()));
}

void set_log_levels(std::string_view levels) { loggers().set_levels(levels); }

}  // namespace polywell
