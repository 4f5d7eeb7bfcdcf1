#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string_view>

namespace polywell {

enum class LogLevel : uint8_t { Trace, Debug, Info, Warn, Error, Off };

/// One component's messages, to stderr. Nothing is formatted for a level that is off.
///
///     kFusionLog.debug("{} stays apart: {}", name, reason);
struct Log {
  int component;

  bool enabled(LogLevel level) const;
  void write(LogLevel level, std::string_view message) const;

  template <class... Args>
  void debug(fmt::format_string<Args...> format, Args&&... args) const {
    if (enabled(LogLevel::Debug)) {
      write(LogLevel::Debug, fmt::format(format, std::forward<Args>(args)...));
    }
  }

  template <class... Args>
  void info(fmt::format_string<Args...> format, Args&&... args) const {
    if (enabled(LogLevel::Info)) {
      write(LogLevel::Info, fmt::format(format, std::forward<Args>(args)...));
    }
  }

  template <class... Args>
  void warn(fmt::format_string<Args...> format, Args&&... args) const {
    write(LogLevel::Warn, fmt::format(format, std::forward<Args>(args)...));
  }
};

inline constexpr std::string_view kLogComponents[] = {"trace",   "fusion", "schedule", "codegen",
                                                      "compile", "cache",  "runtime"};

inline constexpr Log kTraceLog{0};
inline constexpr Log kFusionLog{1};
inline constexpr Log kScheduleLog{2};
inline constexpr Log kCodegenLog{3};
inline constexpr Log kCompileLog{4};
inline constexpr Log kCacheLog{5};
inline constexpr Log kRuntimeLog{6};

}  // namespace polywell
