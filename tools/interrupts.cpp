#include "tools/interrupts.h"

#include <atomic>
#include <iterator>

namespace polywell::tools {
namespace {

std::atomic<int> received = 0;

}  // namespace

InterruptsPutOff::InterruptsPutOff() {
  struct sigaction remember{};
  remember.sa_handler = [](int signal) { received = signal; };
  remember.sa_flags = SA_RESETHAND;
  for (size_t k = 0; k < std::size(kSignals); ++k) sigaction(kSignals[k], &remember, &before_[k]);
}

InterruptsPutOff::~InterruptsPutOff() {
  for (size_t k = 0; k < std::size(kSignals); ++k) sigaction(kSignals[k], &before_[k], nullptr);
  if (const int signal = received.exchange(0); signal != 0) std::raise(signal);
}

}  // namespace polywell::tools
