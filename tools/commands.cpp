#include "tools/commands.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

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

PlanForSpecs plan_without_data(Workload workload, const GraphFlags& flags) {
  workload.resize(flags.sizes);
  const std::vector<Argument> specs = workload.specs();
  const Plan plan = workload.saved_plan()
                        ? *workload.saved_plan()
                        : workload.fusion(flags.options).compile(specs, choose_target(flags));
  return {plan, plan.explain(specs)};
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

Device choose_device(const GraphFlags& flags, const std::optional<Plan>& saved) {
  std::string name = flags.device;
  std::string arch = flags.arch;
  if (saved && saved->target().sm == 0) {
    if (name == "auto") name = "cpu";
  } else if (saved && arch.empty() && (name == "sim" || Device::cuda_count() == 0)) {
    arch = saved->target().name();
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
  const Device device = choose_device(graph, workload.saved_plan());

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

CompileReport compile(const std::string& path, const GraphFlags& graph, const std::string& to) {
  const Workload workload = Workload::open(path);
  if (workload.saved_plan()) fail("{} is already a plan", path);
  std::error_code unknown;
  if (std::filesystem::equivalent(path, to, unknown)) fail("the plan would overwrite {}", path);
  const auto [plan, explanation] = plan_without_data(workload, graph);
  const InterruptsPutOff until_written;
  plan.save(to);
  return {to, plan.target().name(), plan.provenance(), explanation};
}

ExplainReport explain(const std::string& path, const GraphFlags& graph) {
  const auto [plan, explanation] = plan_without_data(Workload::open(path), graph);
  return {plan.name(), plan.target().name(), explanation};
}

}  // namespace polywell::tools
