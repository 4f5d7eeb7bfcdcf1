#pragma once

#include <csignal>

namespace polywell::tools {

/// Puts off Ctrl-C and other requests to end for as long as it lives, so that files which are being
/// written are finished or removed first. A second request is obeyed at once.
class InterruptsPutOff {
 public:
  InterruptsPutOff();
  InterruptsPutOff(const InterruptsPutOff&) = delete;
  InterruptsPutOff& operator=(const InterruptsPutOff&) = delete;
  ~InterruptsPutOff();

 private:
  static constexpr int kSignals[] = {SIGINT, SIGTERM, SIGHUP};

  struct sigaction before_[sizeof kSignals / sizeof(int)] = {};
};

}  // namespace polywell::tools
