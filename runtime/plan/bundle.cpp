#include "polywell/bundle.h"

#include <algorithm>

#include "runtime/plan/dump.h"
#include "runtime/plan/launch.h"
#include "runtime/plan/plan_file.h"
#include "runtime/plan/selection.h"
#include "support/error.h"
#include "support/files.h"
#include "support/holds.h"
#include "support/stopwatch.h"

namespace polywell {
namespace {

using runtime::Call;

bool have_one_interface(const Plan& a, const Plan& b) {
  const auto are_alike = [](const InputInfo& x, const InputInfo& y) {
    return x.name == y.name && x.is_updated == y.is_updated;
  };
  return std::ranges::equal(a.inputs(), b.inputs(), are_alike) &&
         a.output_names() == b.output_names();
}

std::vector<Array> execute(const Bundle& bundle, Arguments arguments, std::optional<Views> outputs,
                           const RunOptions& options) {
  const ForkHold hold;
  Call call(arguments, outputs);
  const Device device = call.locate(options.stream);
  select(bundle.plans(), call, device.target());
  return runtime::launch(call, device, options);
}

}  // namespace

Bundle::Bundle(std::vector<Plan> plans) : plans_(std::move(plans)) {
  if (plans_.empty()) fail("a bundle needs at least one plan");
  for (size_t k = 1; k < plans_.size(); ++k) {
    if (have_one_interface(plans_[0], plans_[k])) continue;
    fail(
        "a bundle's plans must have the same inputs and outputs, but those of plan {} ({}) differ "
        "from those of plan 0 ({})",
        k, plans_[k].name(), plans_[0].name());
  }
  std::ranges::stable_sort(plans_, std::greater(), [](const Plan& x) { return x.target().sm; });
}

Bundle Bundle::load(const std::string& path) {
  const ForkHold hold;
  const Stopwatch stopwatch;
  std::vector<Plan> plans;
  for (runtime::PlanData& data : runtime::deserialize_all(read_file(path), path)) {
    const Plan& plan = plans.emplace_back(std::make_shared<runtime::Executable>(
        std::move(data), Provenance{Provenance::Source::File, stopwatch.milliseconds()}));
    std::vector<Argument> examples;
    for (const InputInfo& input : plan.inputs()) examples.push_back(input.example);
    runtime::dump(plan, examples);
  }
  return Bundle(std::move(plans));
}

void Bundle::save(const std::string& path) const {
  std::vector<const runtime::PlanData*> data;
  for (const Plan& plan : plans_) data.push_back(&plan.executable().data());
  replace_file(path, runtime::serialize_all(data));
}

bool Bundle::accepts(Arguments arguments, const Stream& stream) const {
  const ForkHold hold;
  Call call(arguments, std::nullopt);
  return try_select(plans_, call, call.locate_specs(stream).target().sm) != nullptr;
}

const Plan& Bundle::plan(Arguments arguments, const Stream& stream) const {
  const ForkHold hold;
  Call call(arguments, std::nullopt);
  return select(plans_, call, call.locate_specs(stream).target());
}

const Plan& Bundle::plan_for(Arguments specs, const Target& target) const {
  Call call(specs, std::nullopt);
  return select(plans_, call, target);
}

std::vector<Array> Bundle::operator()(Arguments arguments, const RunOptions& options) const {
  return execute(*this, arguments, std::nullopt, options);
}

void Bundle::run(Arguments arguments, Views outputs, const RunOptions& options) const {
  execute(*this, arguments, outputs, options);
}

}  // namespace polywell
