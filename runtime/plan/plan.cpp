#include "polywell/plan.h"

#include <algorithm>

#include "polywell/bundle.h"
#include "runtime/plan/call.h"
#include "runtime/plan/launch.h"
#include "runtime/plan/plan_file.h"
#include "runtime/plan/prediction.h"
#include "runtime/plan/view_bytes.h"
#include "support/error.h"
#include "support/files.h"
#include "support/holds.h"

namespace polywell {
namespace {

using runtime::Call;

std::vector<Array> execute(const Plan& plan, Arguments arguments, std::optional<Views> outputs,
                           const RunOptions& options) {
  const ForkHold hold;
  Call call(arguments, outputs);
  const Device device = call.locate(options.stream);
  call.bind(plan.executable());
  return runtime::launch(call, device, options);
}

bool has_memory(const Argument& argument) {
  return argument.is_tensor() && !runtime::is_spec(argument.view);
}

/// A call that only asks. Tensors on a GPU say which of the plan's programs would run there.
struct Query : Call {
  Query(const Plan& plan, Arguments arguments) : Call(arguments, std::nullopt) {
    const auto is_on_gpu = [](const Argument& argument) {
      return argument.is_tensor() && argument.view.device != Device::cpu();
    };
    if (std::ranges::any_of(arguments, is_on_gpu)) locate({});
    bind(plan.executable());
  }

  std::vector<LaunchInfo> launches(const Target& target) const {
    std::vector<LaunchInfo> list;
    for (const runtime::Step& step : program().steps) {
      if (const auto* launch = std::get_if<runtime::Launch>(&step)) {
        LaunchInfo& info = list.emplace_back(program().kernels[launch->kernel].info);
        info.blocks = (*this)[launch->blocks];
        if (launch->estimate) {
          info.prediction = predict(*launch->estimate, (*this)[launch->work], info.blocks, target);
        }
      }
    }
    return list;
  }
};

}  // namespace

Plan Plan::load(const std::string& path) {
  const Bundle bundle = Bundle::load(path);
  if (bundle.plans().size() > 1) {
    fail("{} is a bundle of {} plans; load it as a Bundle", path, bundle.plans().size());
  }
  return bundle.plans().front();
}

void Plan::save(const std::string& path) const {
  replace_file(path, runtime::serialize(executable_->data()));
}

bool Plan::is_plan_file(const std::string& path) {
  return read_file(path, runtime::kPlanMagic.size()) == runtime::kPlanMagic;
}

std::vector<Array> Plan::operator()(Arguments arguments, const RunOptions& options) const {
  return execute(*this, arguments, std::nullopt, options);
}

void Plan::run(Arguments arguments, Views outputs, const RunOptions& options) const {
  execute(*this, arguments, outputs, options);
}

bool Plan::accepts(Arguments arguments, const Stream& stream) const {
  return objection(arguments, stream).empty();
}

std::string Plan::objection(Arguments arguments, const Stream& stream) const {
  const ForkHold hold;
  Call call(arguments, std::nullopt);
  if (stream.has_device() || std::ranges::any_of(arguments, has_memory)) call.locate_specs(stream);
  return call.objection_to(*executable_, false);
}

std::vector<View> Plan::output_specs(Arguments arguments) const {
  const Query query(*this, arguments);
  std::vector<View> specs;
  for (size_t i = 0; i < output_names().size(); ++i) specs.push_back(query.output_spec(i));
  return specs;
}

size_t Plan::workspace_bytes(Arguments arguments) const {
  const Query query(*this, arguments);
  return query[query.program().workspace_bytes];
}

std::vector<LaunchInfo> Plan::launches(Arguments arguments) const {
  return Query(*this, arguments).launches(target());
}

Explanation Plan::explain(Arguments arguments) const {
  Query query(*this, arguments);
  query.evaluate_report();
  const runtime::Report& report = query.program().report;
  Explanation explanation{.launches = query.launches(target()),
                          .groups = report.groups,
                          .cuts = report.cuts,
                          .guards = report.assumptions,
                          .floor_bytes = query[report.floor_bytes],
                          .workspace_bytes = query[query.program().workspace_bytes],
                          .dot = report.dot,
                          .products = report.products};
  for (size_t i = 0; i < report.groups.size(); ++i) {
    explanation.groups[i].bytes = query[report.group_bytes[i]];
  }
  return explanation;
}

const std::string& Plan::name() const { return executable_->data().name; }
const Target& Plan::target() const { return executable_->data().target; }
const std::vector<InputInfo>& Plan::inputs() const { return executable_->data().inputs; }
const std::vector<std::string>& Plan::output_names() const {
  return executable_->data().output_names;
}
const std::string& Plan::graph_text() const { return executable_->data().graph_text; }
const Provenance& Plan::provenance() const { return executable_->provenance(); }

}  // namespace polywell
