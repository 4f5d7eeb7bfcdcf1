#include "support/holds.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "support/error.h"
#include "support/scope_exit.h"

namespace polywell {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kLongestExit = std::chrono::seconds(2);

/// Waiting is rare, and polling leaves no waiters' queue for a forked child to inherit.
void poll_until(const auto& is_done) {
  while (!is_done()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

/// Counts the threads that are inside. Closing it waits for them to leave, and keeps others out.
class Gate {
 public:
  /// False if it is closed. The thread is counted even so, until it leaves.
  bool try_enter() {
    ++inside_;
    return !is_closed_;
  }
  void enter() {
    while (!try_enter()) {
      leave();
      poll_until([&] { return !is_closed_; });
    }
  }
  void leave() { --inside_; }

  /// `own` is 1 if the caller is inside.
  void close(int own) {
    is_closed_ = true;
    poll_until([&] { return inside_ == own; });
  }
  void open() { is_closed_ = false; }
  void forget_other_threads(int own) { inside_ = own; }
  bool is_closed() const { return is_closed_; }

 private:
  std::atomic<int> inside_ = 0;
  std::atomic<bool> is_closed_ = false;
};

constinit Gate fork_gate;
constinit Gate finishing_gate;
constinit Gate exit_gate;
constinit std::mutex forking;
constinit std::atomic<bool> was_forked = false;
constinit std::atomic<Clock::time_point> exit_deadline = Clock::time_point::max();

struct ThreadState {
  int fork_holds = 0;
  int compiler_holds = 0;
  int finishes_before_forks = 0;
  bool is_exiting = false;
};
thread_local constinit ThreadState own;

/// exit() destroys the calling thread's objects before it runs any handler. A handler of our own
/// would be too late: they run newest first, and NVRTC and LLVM add theirs as they compile.
struct ThreadEnd {
  ~ThreadEnd() {
    if (std::exchange(own.finishes_before_forks, 0) != 0) finishing_gate.leave();
    if (!is_main_thread()) return;
    own.is_exiting = true;
    without_holds([] { exit_gate.close(0); });
    exit_deadline = Clock::now() + kLongestExit;
  }
};

void watch_thread_end() { thread_local const ThreadEnd watch; }

/// Counts the thread as inside, whatever the result.
bool enter_exit_gate() {
  if (exit_gate.try_enter() || own.is_exiting) return true;
  exit_gate.leave();
  poll_until([] { return Clock::now() > exit_deadline.load(); });
  exit_gate.try_enter();
  return false;
}

[[noreturn]] void refuse_during_exit() { fail("cannot compile: the process is exiting"); }

// The forking thread's own holds must not keep another fork waiting, which it then waits for.
void before_fork() {
  if (own.fork_holds > 0) fork_gate.leave();
  forking.lock();
  finishing_gate.close(own.finishes_before_forks);
  fork_gate.close(0);
}

void after_fork() {
  if (own.fork_holds > 0) fork_gate.try_enter();
  fork_gate.open();
  finishing_gate.open();
  forking.unlock();
}

void after_fork_in_child() {
  was_forked = true;
  fork_gate.forget_other_threads(0);
  finishing_gate.forget_other_threads(own.finishes_before_forks);
  exit_gate.forget_other_threads(own.compiler_holds > 0 ? 1 : 0);
  after_fork();
  watch_thread_end();
}

[[maybe_unused]] const int kAtLoad = [] {
  watch_thread_end();
  return pthread_atfork(before_fork, after_fork, after_fork_in_child);
}();

}  // namespace

ForkHold::ForkHold() {
  if (own.fork_holds++ == 0) fork_gate.enter();
}

ForkHold::~ForkHold() {
  if (--own.fork_holds == 0) fork_gate.leave();
}

CompilerHold::CompilerHold() {
  watch_thread_end();
  if (own.compiler_holds == 0 && !enter_exit_gate()) {
    exit_gate.leave();
    refuse_during_exit();
  }
  ++own.compiler_holds;
}

CompilerHold::~CompilerHold() {
  if (--own.compiler_holds == 0) exit_gate.leave();
}

void without_holds(const std::function<void()>& work) {
  const int fork_holds = std::exchange(own.fork_holds, 0);
  const int compiler_holds = std::exchange(own.compiler_holds, 0);
  if (fork_holds > 0) fork_gate.leave();
  if (compiler_holds > 0) exit_gate.leave();
  bool may_go_on = true;
  {
    const ScopeExit restorer([&] {
      if (compiler_holds > 0) may_go_on = enter_exit_gate();
      if (fork_holds > 0) fork_gate.enter();
      own.fork_holds = fork_holds;
      own.compiler_holds = compiler_holds;
    });
    work();
  }
  if (!may_go_on) refuse_during_exit();
}

void finish_thread_before_forks() {
  watch_thread_end();
  if (std::exchange(own.finishes_before_forks, 1) == 0) finishing_gate.enter();
}

bool is_main_thread() { return gettid() == getpid(); }
bool is_exiting() { return exit_gate.is_closed(); }
bool is_forked_child() { return was_forked; }

}  // namespace polywell
