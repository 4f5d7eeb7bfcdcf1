#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "compiler/compile.h"

namespace polywell::compiler {

/// The forward and backward fusions of one Fusion: a pair for each trace and choice of arguments.
class PairCache {
 public:
  using Positions = std::optional<std::vector<int>>;

  FusionPair find_or_make(const Source& source, Arguments specs, const Positions& positions);

  /// Of the pairs that it has kept.
  int64_t compilations();

 private:
  static constexpr size_t kCapacity = 64;

  struct Entry {
    Positions positions;
    std::shared_ptr<const ir::Graph> forward;
    FusionPair pair;
    Fingerprint last_specs;  ///< Those that it last accepted.
  };

  std::optional<FusionPair> find(Arguments specs, const Positions& positions);

  std::mutex mutex_;
  std::list<Entry> entries_;  ///< The one used last comes first.
};

}  // namespace polywell::compiler
