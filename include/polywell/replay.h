#pragma once

#include <memory>

#include "polywell/plan.h"

namespace polywell {

/// One call of a plan, to be run again and again on the same memory. On a GPU it is a CUDA graph,
/// so all of its kernels cost the host one launch. Numbers among the arguments keep their values:
/// what changes from run to run belongs in a tensor.
class Replay {
 public:
  /// Runs nothing. The arguments and outputs must outlive the last run. It has a workspace of its
  /// own unless the options give one, and each run draws new random numbers.
  Replay(const Plan& plan, Arguments arguments, Views outputs, const RunOptions& options = {});

  /// Queues the work on the options' stream. Copies of a Replay share it, and must take turns.
  void operator()() const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace polywell
