#include "support/interruption.h"

#include <thread>
#include <utility>

#include "support/holds.h"

namespace polywell {
namespace {

constexpr std::chrono::milliseconds kCheckInterval(20);

thread_local void (*current_check)() = nullptr;

bool is_interruptible() { return current_check != nullptr && is_main_thread(); }

}  // namespace

Interruptible::Interruptible(void (*check)()) : outer_(std::exchange(current_check, check)) {}
Interruptible::~Interruptible() { current_check = outer_; }

void await(const std::function<bool(std::chrono::milliseconds)>& wait_for) {
  without_holds([&] {
    while (!wait_for(kCheckInterval)) {
      if (is_interruptible()) current_check();
    }
  });
}

void compile_interruptibly(std::function<void()> work) {
  if (!is_interruptible()) return work();
  std::packaged_task<void()> task([work = std::move(work)] {
    const CompilerHold hold;
    work();
  });
  const std::shared_future<void> outcome = task.get_future();
  std::thread(std::move(task)).detach();
  result_of(outcome);
}

}  // namespace polywell
