#include "tools/commands.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "runtime/plan/call.h"
#include "support/error.h"
#include "tools/execution.h"
#include "tools/input_flags.h"
#include "tools/interrupts.h"
#include "tools/output_flag.h"

namespace polywell::tools {
namespace {

constexpr int64_t kPreviewElements = 4;

std::vector<double> first_values(const HostTensor& tensor) {
  const reference::HostView start{
      tensor.bytes.data(), tensor.dtype, {std::min(tensor.count(), kPreviewElements)}};
  return HostTensor::copy_of(start, f64).values();
}

/// Compiling for a named architecture needs no device at all.
Target choose_target(const GraphFlags& flags) {
  if (flags.arch.empty() || flags.device == "cpu") return choose_device(flags).target();
  return Target(flags.arch);
}

struct PlanForSpecs {
  Plan plan;
  Explanation explanation;
};

const Plan& saved_plan_for(const Bundle& bundle, Arguments specs, const GraphFlags& flags) {
  const Plan& first = bundle.plans().front();
  if (bundle.plans().size() == 1) return first;
  const bool is_open = flags.arch.empty() && flags.device == "auto";
  return bundle.plan_for(specs, is_open ? first.target() : choose_target(flags));
}

PlanForSpecs plan_without_data(Workload workload, const GraphFlags& flags) {
  workload.resize(flags.sizes);
  const std::vector<Argument> specs = workload.specs();
  const Plan plan = workload.saved()
                        ? saved_plan_for(*workload.saved(), specs, flags)
                        : workload.fusion(flags.options).compile(specs, choose_target(flags));
  return {plan, plan.explain(specs)};
}

/// A bundle goes by a call's arguments, which must therefore tell these apart.
void require_distinct_arguments(const std::vector<Workload>& cases, const std::string& path) {
  std::map<std::string, Sizes> seen;
  for (const Workload& each : cases) {
    std::string shapes;
    for (const Argument& spec : each.specs()) shapes += to_string(spec.view);
    const auto [other, is_first] = seen.emplace(shapes, each.sizes());
    if (is_first || other->second == each.sizes()) continue;
    fail(
        "{}: the inputs' shapes do not show the size {}, so one bundle cannot hold several values "
        "of it",
        path, std::ranges::mismatch(other->second, each.sizes()).in1->first);
  }
}

bool is_served(const std::vector<Plan>& plans, Arguments specs, const Target& target) {
  return std::ranges::any_of(plans, [&](const Plan& plan) {
    return plan.target() == target &&
           runtime::Call(specs, std::nullopt).try_bind(plan.executable(), /*at_its_best=*/true);
  });
}

/// Beside inputs from files, an example value is more likely an oversight than a wish.
std::vector<std::string> announce_examples(const Workload& workload, const GivenInputs& given) {
  std::vector<std::string> names;
  for (const frontend::Parameter& parameter : workload.parameters()) {
    if (!given.tensors.contains(parameter.name)) names.push_back(parameter.name);
  }
  if (!names.empty() && !given.origins.files.empty()) {
    fmt::print(stderr, "polywell: using example values for the inputs that were not given: {}\n",
               fmt::join(names, ", "));
  }
  return names;
}

void save_results(const std::string& path, Execution execution, InputOrigins origins) {
  // An output may share its name with an input, and yet not be meant to replace it.
  for (const InputInfo& input : execution.plan.inputs()) {
    if (!input.is_updated) origins.of_input.erase(input.name);
  }
  const InterruptsPutOff until_written;
  write_results(path, std::move(execution.results), origins);
}

}  // namespace

Device choose_device(const GraphFlags& flags, const std::optional<Bundle>& saved) {
  std::string name = flags.device;
  std::string arch = flags.arch;
  if (saved) {
    const Target &newest = saved->plans().front().target(),
                 &oldest = saved->plans().back().target();
    const bool lacks_gpu = newest.sm == 0 || (arch.empty() && Device::cuda_count() == 0);
    if (name == "auto" && oldest.sm == 0 && lacks_gpu) name = "cpu";
    if (name != "cpu" && newest.sm != 0 && arch.empty() && (name == "sim" || lacks_gpu))
      arch = newest.name();
  }
  const Device device = Device::named(name, arch);
  if (flags.device == "auto") {
    fmt::print(stderr, "polywell: {}using {}\n",
               device.kind != Device::Kind::Simulator ? ""
               : Device::cuda_count() == 0            ? "found no GPU; "
                                                      : "the GPU is of another architecture; ",
               device.description());
  }
  return device;
}

RunReport run(const std::string& path, const GraphFlags& graph, const RunFlags& flags) {
  Workload workload = Workload::open(path);
  GivenInputs given = read_inputs(workload, graph.sizes, flags.inputs);
  const std::vector<std::string> examples = announce_examples(workload, given);
  const std::vector<HostTensor> inputs = workload.inputs(std::move(given.tensors), flags.seed);
  const Device device = choose_device(graph, workload.saved());

  Execution execution = execute(workload, inputs, device, graph.options, flags.seed);
  RunReport report{device, execution.plan.provenance(), execution.explanation, execution.counters};
  report.example_inputs = examples;
  std::map<std::string, reference::Comparison> checks;
  if (flags.check) {
    checks = check_results(workload, inputs, execution.results, flags.seed, flags.tolerance);
  }
  for (const auto& [name, tensor] : execution.results) {
    report.results.push_back({name, tensor.dtype, tensor.sizes, first_values(tensor),
                              flags.check ? std::optional(checks.at(name)) : std::nullopt});
  }
  if (!flags.output.empty()) save_results(flags.output, std::move(execution), given.origins);
  return report;
}

CompileReport compile(const std::string& path, const GraphFlags& graph, const CompileFlags& flags) {
  const Workload workload = Workload::open(path);
  if (workload.saved()) fail("{} is already a plan", path);
  std::error_code unknown;
  if (std::filesystem::equivalent(path, flags.output, unknown))
    fail("the plan would overwrite {}", path);
  const std::vector<Workload> cases = sweep({workload}, {}, flags.sizes);
  require_distinct_arguments(cases, path);
  std::vector<Target> targets(flags.architectures.begin(), flags.architectures.end());
  if (graph.device == "cpu" && targets.size() == 1) targets.clear();
  if (targets.empty()) targets.push_back(choose_target(graph));

  std::vector<Plan> plans;
  CompileReport report{flags.output};
  for (const Target& target : targets) {
    for (const Workload& each : cases) {
      const std::vector<Argument> specs = each.specs();
      if (is_served(plans, specs, target)) continue;
      const Plan& plan = plans.emplace_back(each.fusion(graph.options).compile(specs, target));
      report.plans.push_back({target.name(),
                              {each.sizes().begin(), each.sizes().end()},
                              plan.provenance(),
                              plan.explain(specs)});
    }
  }
  const InterruptsPutOff until_written;
  if (plans.size() == 1) {
    plans.front().save(flags.output);
  } else {
    Bundle(plans).save(flags.output);
  }
  return report;
}

ExplainReport explain(const std::string& path, const GraphFlags& graph) {
  const auto [plan, explanation] = plan_without_data(Workload::open(path), graph);
  return {plan.name(), plan.target().name(), explanation};
}

}  // namespace polywell::tools
