#include "tools/commands.h"

#include <algorithm>
#include <charconv>

#include "support/error.h"
#include "tools/execution.h"

namespace polywell::tools {
namespace {

constexpr int64_t kPreviewElements = 4;

template <class Number>
std::optional<HostTensor> parse_as(DType dtype, std::string_view text) {
  Number number;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return {};
  return tensor_from_bytes(dtype, {}, {reinterpret_cast<const char*>(&number), sizeof number});
}

/// A 0-dim tensor of the same kind as `dtype`, if the text is such a number.
std::optional<HostTensor> parse_number(std::string_view text, DType dtype) {
  if (is_floating(dtype)) return parse_as<double>(f64, text);
  if (is_integer(dtype)) return parse_as<int64_t>(i64, text);
  if (text == "true" || text == "True" || text == "1") return parse_as<uint8_t>(boolean, "1");
  if (text == "false" || text == "False" || text == "0") return parse_as<uint8_t>(boolean, "0");
  return {};
}

struct GivenInputs {
  NamedTensors tensors;
  NamedTensors numbers;  ///< Each fills its input, whose shape is not known yet.

  void add(NamedTensors& to, const std::string& name, HostTensor value) {
    if (tensors.contains(name) || numbers.contains(name)) fail("input {} is given twice", name);
    to[name] = std::move(value);
  }

  void add_file(const Workload& workload, const std::string& path) {
    NamedTensors found = read_tensors(path);
    bool any = false;
    for (const frontend::Parameter& parameter : workload.parameters()) {
      if (!found.contains(parameter.name)) continue;
      add(tensors, parameter.name, std::move(found[parameter.name]));
      any = true;
    }
    if (!any) fail("{} has no tensor with the name of an input; use --input NAME={}", path, path);
  }

  void add_named(const frontend::Parameter& parameter, const std::string& value) {
    const std::string& name = parameter.name;
    if (auto number = parse_number(value, parameter.dtype)) return add(numbers, name, *number);
    if (parse_number(value, f64)) {
      fail("input {} is declared as {}, and {} is not one", name, name_of(parameter.dtype), value);
    }
    NamedTensors found = read_tensors(value);
    const auto match = found.size() == 1 ? found.begin() : found.find(name);
    if (match == found.end()) fail("{} has no tensor named {}", value, name);
    add(tensors, name, std::move(match->second));
  }
};

/// Also settles the workload's sizes.
NamedTensors read_inputs(Workload& workload, const Sizes& sizes,
                         const std::vector<std::string>& flags) {
  GivenInputs given;
  for (const std::string& flag : flags) {
    const size_t split = flag.find_first_of("=/");
    if (split == std::string::npos || flag[split] == '/') {
      given.add_file(workload, flag);
    } else {
      given.add_named(workload.parameter(flag.substr(0, split)), flag.substr(split + 1));
    }
  }
  workload.resize(sizes, given.tensors);
  for (const auto& [name, number] : given.numbers) {
    reference::HostView filled = number.view();
    filled.sizes = workload.parameter(name).sizes;
    filled.strides.resize(filled.sizes.size(), 0);
    given.tensors[name] = HostTensor::copy_of(filled, number.dtype);
  }
  return std::move(given.tensors);
}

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

PlanForSpecs plan_without_data(const std::string& path, const GraphFlags& flags) {
  Workload workload = Workload::open(path);
  workload.resize(flags.sizes);
  const std::vector<Argument> specs = workload.specs();
  const Plan plan = workload.saved_plan()
                        ? *workload.saved_plan()
                        : workload.fusion(flags.options).compile(specs, choose_target(flags));
  return {plan, plan.explain(specs)};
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
               device.kind == Device::Kind::Simulator ? "found no GPU; " : "",
               device.description());
  }
  return device;
}

RunReport run(const std::string& path, const GraphFlags& graph, const RunFlags& flags) {
  Workload workload = Workload::open(path);
  NamedTensors given = read_inputs(workload, graph.sizes, flags.inputs);
  const std::vector<HostTensor> inputs = workload.inputs(std::move(given), flags.seed);
  const Device device = choose_device(graph, workload.saved_plan());

  Execution execution = execute(workload, inputs, device, graph.options, flags.seed);
  if (!flags.output.empty()) write_tensors(flags.output, execution.results);

  RunReport report{device, execution.plan.provenance(), execution.explanation, execution.counters};
  std::map<std::string, reference::Comparison> checks;
  if (flags.check) {
    checks = check_results(workload, inputs, execution.results, flags.seed, flags.tolerance);
  }
  for (const auto& [name, tensor] : execution.results) {
    report.results.push_back({name, tensor.dtype, tensor.sizes, first_values(tensor),
                              flags.check ? std::optional(checks.at(name)) : std::nullopt});
  }
  return report;
}

CompileReport compile(const std::string& path, const GraphFlags& graph, const std::string& to) {
  if (Plan::is_plan_file(path)) fail("{} is already a plan", path);
  const auto [plan, explanation] = plan_without_data(path, graph);
  plan.save(to);
  return {to, plan.target().name(), plan.provenance(), explanation};
}

ExplainReport explain(const std::string& path, const GraphFlags& graph) {
  const auto [plan, explanation] = plan_without_data(path, graph);
  return {plan.name(), plan.target().name(), explanation};
}

}  // namespace polywell::tools
