#pragma once

#include <functional>
#include <optional>
#include <string>

#include "polywell/settings.h"
#include "runtime/plan/program.h"
#include "support/hash.h"

namespace polywell::compiler {

/// Plan files at CACHE_DIR/plans/KEY/GUARDS.plan, shared by any number of processes. Readers take
/// no lock, since a file appears whole or not at all. Nothing here throws: trouble costs a warning.
class DiskCache {
 public:
  using Test = std::function<bool(const runtime::PlanData&)>;

  /// Does nothing unless `enabled`, the settings allow it, and the folder is the user's alone.
  DiskCache(const Settings& settings, bool enabled);

  std::optional<runtime::PlanData> find(Fingerprint key, const Test& suits) const;
  void remove(Fingerprint key, const Test& suits) const;

  /// Evicts the plans used longest ago to stay within the size limit.
  void store(Fingerprint key, const runtime::PlanData& plan) const;

  /// A short text that is slow to work out. It is empty if there is none.
  std::string find_note(Fingerprint key) const;
  void store_note(Fingerprint key, std::string_view text) const;

 private:
  void write(Fingerprint key, const std::string& name, std::string_view bytes) const;

  std::string folder_;  ///< Empty if it is off.
  uint64_t limit_;
};

}  // namespace polywell::compiler
