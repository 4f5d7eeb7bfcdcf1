#pragma once

#include <unistd.h>

#include <future>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "support/hash.h"
#include "support/interruption.h"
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
      if (const std::optional<Value>& shared = result_of(*running)) return *shared;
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
    // The threads that were at work did not come along into a forked child.
    if (const pid_t now = getpid(); std::exchange(process_, now) != now) running_.clear();
    const auto [entry, is_first] = running_.try_emplace(key, own);
    return is_first ? std::nullopt : std::optional(entry->second);
  }

  std::mutex mutex_;
  pid_t process_ = 0;
  std::map<Fingerprint, Outcome> running_;
};

}  // namespace polywell::compiler
