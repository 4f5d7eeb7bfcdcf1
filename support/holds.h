#pragma once

// Makes fork() and exit() safe while other threads are inside Polywell. A fork would copy their
// locks into a child where nobody releases them, and an exit would destroy NVRTC's and LLVM's
// globals under them. So both wait until other threads' holds have ended, and keep new ones from
// starting. Holds nest.

#include <functional>

namespace polywell {

/// Delays other threads' forks. Every way into code that takes a lock has one.
class ForkHold {
 public:
  ForkHold();
  ForkHold(const ForkHold&) = delete;
  ForkHold& operator=(const ForkHold&) = delete;
  ~ForkHold();
};

/// Delays the main thread's exit as well. Once that has begun, another thread that wants one stops
/// until the process ends. If the end does not come, since a destructor is joining that thread, it
/// gets an Error.
class CompilerHold {
 public:
  CompilerHold();
  CompilerHold(const CompilerHold&) = delete;
  CompilerHold& operator=(const CompilerHold&) = delete;
  ~CompilerHold();

 private:
  ForkHold fork_;
};

/// Gives up this thread's holds for the length of `work`, which may wait for any other thread.
void without_holds(const std::function<void()>& work);

/// Makes forks wait for the end of this thread, whose result a child may ask for.
void finish_thread_before_forks();

bool is_main_thread();
bool is_exiting();
bool is_forked_child();

}  // namespace polywell
