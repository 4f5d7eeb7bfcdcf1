#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <shared_mutex>
#include <vector>

#include "compiler/cache/pair_cache.h"
#include "compiler/cache/single_flight.h"
#include "compiler/cache/size_history.h"
#include "compiler/compile.h"

namespace polywell::runtime {
class Call;
}

namespace polywell::compiler {

/// The plans of one Fusion in memory. Calls share a read lock, and no lock is held while compiling.
class PlanCache {
 public:
  static constexpr size_t kCapacity = 64;

  explicit PlanCache(Source source) : source_(std::move(source)) {}

  const Source& source() const { return source_; }
  PairCache& pairs() { return pairs_; }

  /// The best plan for the call, which it binds. `portable` asks for one that runs on every GPU of
  /// the architecture, and that is fixed to no size for speed; otherwise the call is located on the
  /// target's device.
  Plan bind(runtime::Call& call, const Target& target, bool portable);

  /// From now on such calls get this variant of the schedules.
  void prefer_variant(runtime::Call& call, const Target& target, int variant);

  /// These serve every call that they accept, ahead of any other plan.
  void seed(const Bundle& bundle);

  int64_t compilations() const { return compilations_; }

 private:
  struct Entry {
    Plan plan;
    Target target;
    bool is_portable;
    bool has_default_outputs;
    /// False for a plan that is not at its best even for the call that it was made for, which must
    /// not be compiled again and again.
    bool checks_preferences;
    std::atomic<int64_t> last_use;
  };

  static bool serves(const Entry& entry, runtime::Call& call, const Target& target, bool portable);
  std::optional<Plan> find(runtime::Call& call, const Target& target, bool portable);
  void warn_of_many_compilations(runtime::Call& call);
  Compiled compile_for(runtime::Call& call, Request request);
  Plan insert(const Compiled& compiled, runtime::Call& call, const Target& target, bool portable);

  const Source source_;
  SingleFlight<Plan> compiling_;
  SizeHistory history_;
  PairCache pairs_;
  std::atomic<int64_t> compilations_ = 0;  ///< Also the clock of `last_use`.

  std::shared_mutex mutex_;
  std::vector<Plan> seeds_;  ///< In a bundle's order.
  std::vector<std::unique_ptr<Entry>> entries_;
  /// Hashes of calls, each with the position of the call's entry in its lowest bits.
  std::array<std::atomic<uint64_t>, 256> hints_{};
};

}  // namespace polywell::compiler
