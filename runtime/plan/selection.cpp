#include "runtime/plan/selection.h"

#include <algorithm>

#include "support/error.h"

namespace polywell::runtime {

const Plan* try_select(std::span<const Plan> plans, Call& call, int sm) {
  while (!plans.empty()) {
    const int compiled_for = plans.front().target().sm;
    const auto end = std::ranges::find_if(
        plans, [&](const Plan& plan) { return plan.target().sm != compiled_for; });
    for (const bool at_its_best : {true, false}) {
      for (const Plan& plan : std::span(plans.begin(), end)) {
        if (runs_on(compiled_for, sm) && call.try_bind(plan.executable(), at_its_best))
          return &plan;
      }
    }
    plans = {end, plans.end()};
  }
  return nullptr;
}

const Plan& select(std::span<const Plan> plans, Call& call, const Target& target) {
  if (const Plan* plan = try_select(plans, call, target.sm)) return *plan;
  std::string reasons, targets;
  for (const Plan& plan : plans) {
    const std::string name = plan.target().name();
    if (runs_on(plan.target().sm, target.sm)) {
      reasons += fmt::format("\n  for {}: {}", name, call.objection_to(plan.executable(), false));
    } else if (!targets.ends_with(name)) {
      targets += (targets.empty() ? "" : ", ") + name;
    }
  }
  const std::string& name = plans.front().name();
  if (!reasons.empty()) fail("{}: no plan of the bundle accepts the call{}", name, reasons);
  fail("{}: the bundle has plans for {}, of which none runs on {}", name, targets, target.name());
}

}  // namespace polywell::runtime
