#pragma once

// Lets a host such as Python take the main thread back from a compilation, as on Ctrl-C.

#include <chrono>
#include <functional>
#include <future>

namespace polywell {

/// While one exists on the main thread, the waits below call `check` now and then. It throws to
/// end them.
class Interruptible {
 public:
  explicit Interruptible(void (*check)());
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

 private:
  void (*outer_)();
};

/// Waits without this thread's holds. `wait_for` waits so long, and says whether that sufficed.
void await(const std::function<bool(std::chrono::milliseconds)>& wait_for);

template <class Value>
decltype(auto) result_of(const std::shared_future<Value>& outcome) {
  await([&](auto time) { return outcome.wait_for(time) == std::future_status::ready; });
  return outcome.get();
}

/// Calls `work`, on another thread if this one can be interrupted. It then runs on after an
/// interruption, so it must own all that it uses.
void compile_interruptibly(std::function<void()> work);

}  // namespace polywell
