#pragma once

#include <future>
#include <map>
#include <mutex>
#include <optional>

#include "support/hash.h"
#include "support/scope_exit.h"

namespace polywell::compiler {

/// Lets threads that want the same thing at the same time share the work. Nobody waits for work
/// under another key, and nothing is remembered afterwards. If the work fails, the next thread
/// tries, and so gets an error of its own.
template <class Value>
class SingleFlight {
 public:
  template <class Make>
  Value share(Fingerprint key, const Make& make) {
    std::promise<std::optional<Value>> promise;
    const Outcome own = promise.get_future();
    while (const std::optional<Outcome> running = join_or_start(key, own)) {
      if (running->get()) return *running->get();
    }
    std::optional<Value> result;
    const ScopeExit publisher([&] {
      const std::scoped_lock lock(mutex_);
      running_.erase(key);
      promise.set_value(result);
    });
    return result.emplace(make());
  }

 private:
  using Outcome = std::shared_future<std::optional<Value>>;

  std::optional<Outcome> join_or_start(Fingerprint key, const Outcome& own) {
    const std::scoped_lock lock(mutex_);
    const auto [entry, is_first] = running_.try_emplace(key, own);
    return is_first ? std::nullopt : std::optional(entry->second);
  }

  std::mutex mutex_;
  std::map<Fingerprint, Outcome> running_;
};

}  // namespace polywell::compiler
