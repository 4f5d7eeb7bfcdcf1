// Exits and forks while other threads compile.

#include <sys/wait.h>
#include <unistd.h>

#include <latch>

#include "support/holds.h"
#include "support/interruption.h"
#include "tests/compiler/scoped_settings.h"
#include "tests/runtime/arrays.h"

namespace polywell::test {
namespace {

using namespace std::chrono_literals;

class Process : public testing::Test {
 protected:
  static Settings without_cache() {
    Settings changed = settings();
    changed.cache = false;
    return changed;
  }

  /// Whether `check` holds in a forked child. The alarm ends one that hangs.
  static bool holds_in_child(const std::function<bool()>& check) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(120);
      _exit(check() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
  }

  static bool doubles(const Fusion& twice, Device device) {
    return floats(twice({ramp({3}, 0, device)})[0]) == Floats{0, 2, 4};
  }

  /// A GPU's driver does not survive a fork.
  const Device device_ = test_device() == Device::cpu() ? Device::cpu() : Device::simulator();
  ScopedSettings settings_{without_cache()};
};

TEST_F(Process, ExitsWhileThreadsCompile) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exit_after = [&](std::chrono::milliseconds delay) {
    static std::latch traced(1);
    std::thread([target = device_.target()] {
      for (bool is_first = true;; is_first = false) {
        const Fusion fusion([&](const Tensor& x) {
          if (is_first) traced.count_down();
          return softmax(erfinv(x), 0);
        });
        fusion.compile({spec(f32, {300})}, target);
      }
    }).detach();
    traced.wait();
    std::this_thread::sleep_for(delay);
    std::exit(0);
  };
  for (const auto delay : {0ms, 60ms, 150ms}) {
    EXPECT_EXIT(exit_after(delay), testing::ExitedWithCode(0), "");
  }
}

TEST_F(Process, ExitsWhileADestructorAwaitsACompilation) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exit_while_tracing = [&] {
    const Fusion fusion([](const Tensor& x) {
      while (!is_exiting()) std::this_thread::sleep_for(1ms);
      return x * 2;
    });
    static auto plan = fusion.compile_async({spec(f32, {3})}, device_.target());
    std::atexit([] { std::fputs(refusal([] { plan.get(); }).c_str(), stderr); });
    std::exit(0);
  };
  EXPECT_EXIT(exit_while_tracing(), testing::ExitedWithCode(0), "the process is exiting");
}

TEST_F(Process, AChildCompilesWhatAnotherThreadWasTracing) {
  const pid_t parent = getpid();
  std::latch tracing(1);
  std::latch forked(1);
  const Fusion twice([&](const Tensor& x) {
    if (getpid() == parent) {
      tracing.count_down();
      forked.wait();
    }
    return x * 2;
  });
  const std::jthread thread([&] { EXPECT_TRUE(doubles(twice, device_)); });
  tracing.wait();
  EXPECT_TRUE(holds_in_child([&] { return doubles(twice, device_); }));
  forked.count_down();
}

TEST_F(Process, AChildWorksWhateverOtherThreadsWereDoing) {
  const Fusion twice = doubler();
  const std::jthread compiler([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) EXPECT_TRUE(doubles(doubler(), device_));
  });
  const std::jthread runner([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) EXPECT_TRUE(doubles(twice, device_));
  });
  for (int fork = 0; fork < 5; ++fork) {
    std::this_thread::sleep_for(20ms);
    ASSERT_TRUE(
        holds_in_child([&] { return doubles(twice, device_) && doubles(doubler(), device_); }));
  }
}

TEST_F(Process, AChildFindsAnAsynchronousCompilationFinished) {
  std::future<Plan> plan = doubler().compile_async({spec(f32, {3})}, device_.target());
  EXPECT_TRUE(holds_in_child([&] { return plan.wait_for(0s) == std::future_status::ready; }));
}

TEST_F(Process, AnInterruptedCompilationLeavesItsFusionUsable) {
  const Fusion slow([](const Tensor& x) { return softmax(erfinv(x), 0); });
  const auto compile = [&] { slow.compile({spec(f32, {300})}, Target("sm_90")); };
  {
    const Interruptible interruptible([] { throw Error("interrupted"); });
    EXPECT_EQ(refusal(compile), "interrupted");
  }
  EXPECT_EQ(slow.compilations(), 0);
  compile();
  EXPECT_EQ(slow.compilations(), 1);
}

}  // namespace
}  // namespace polywell::test
