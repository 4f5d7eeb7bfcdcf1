#pragma once

#include <string>
#include <vector>

#include "polywell/plan.h"

namespace polywell {

/// Plans of one program, for several targets and classes of shape. It picks for each call, needs no
/// compiler, and may run from many threads at once.
///
/// A call gets a plan for the newest architecture that its device can run. Of those, it gets the
/// first that was scheduled for such sizes, or else the first that accepts them.
class Bundle {
 public:
  /// The plans must have the same inputs and outputs.
  explicit Bundle(std::vector<Plan> plans);

  /// Also takes the file of a single plan.
  static Bundle load(const std::string& path);
  void save(const std::string& path) const;

  /// The newest architectures first.
  const std::vector<Plan>& plans() const { return plans_; }

  /// Whether some plan would run. Specs are on the stream's device, and by default on the CPU.
  bool accepts(Arguments arguments, const Stream& stream = {}) const;

  /// The plan that such a call runs. If there is none, the error gives each plan's reason.
  const Plan& plan(Arguments arguments, const Stream& stream = {}) const;
  /// The same for a machine that need not be present.
  const Plan& plan_for(Arguments specs, const Target& target) const;

  /// As for a Plan.
  std::vector<Array> operator()(Arguments arguments, const RunOptions& options = {}) const;
  void run(Arguments arguments, Views outputs, const RunOptions& options = {}) const;

 private:
  std::vector<Plan> plans_;
};

}  // namespace polywell
