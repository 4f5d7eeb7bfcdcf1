#pragma once

#include <future>
#include <map>
#include <mutex>

#include "support/hash.h"

namespace polywell::compiler {

/// Lets threads that want the same thing at the same time share the work, and its failure. Nobody
/// waits for work under another key, and nothing is remembered afterwards.
template <class Value>
class SingleFlight {
 public:
  template <class Make>
  Value share(Fingerprint key, const Make& make) {
    std::packaged_task<Value()> task(make);
    std::unique_lock lock(mutex_);
    const auto [entry, is_first] = running_.try_emplace(key, task.get_future());
    const std::shared_future<Value> result = entry->second;
    lock.unlock();
    if (is_first) {
      task();
      lock.lock();
      running_.erase(key);
      lock.unlock();
    }
    return result.get();
  }

 private:
  std::mutex mutex_;
  std::map<Fingerprint, std::shared_future<Value>> running_;
};

}  // namespace polywell::compiler
