#include "tools/workload.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include <utility>
#include "reference/evaluate.h"
#include "runtime/plan/plan_file.h"
#include "support/error.h"
#include "support/files.h"

namespace polywell::tools {
namespace {

using Shapes = std::map<std::string, std::vector<int64_t>>;

/// Floats are rounded. Integers must fit, and nothing changes its kind.
HostTensor in_declared_dtype(HostTensor given, const frontend::Parameter& parameter) {
  if (given.dtype == parameter.dtype) return given;
  const bool floats = is_floating(given.dtype) && is_floating(parameter.dtype);
  if (!floats && !(is_integer(given.dtype) && is_integer(parameter.dtype))) {
    fail("input {} is declared as {}, but was given as {}", parameter.name,
         name_of(parameter.dtype), name_of(given.dtype));
  }
  HostTensor converted = HostTensor::copy_of(given.view(), parameter.dtype);
  if (!floats && HostTensor::copy_of(converted.view(), given.dtype).bytes != given.bytes) {
    fail("input {} holds values that do not fit {}", parameter.name, name_of(parameter.dtype));
  }
  return converted;
}

HostTensor repeated(HostTensor pattern, const std::vector<int64_t>& sizes) {
  if (pattern.sizes == sizes) return pattern;
  HostTensor whole = HostTensor::zeros(pattern.dtype, sizes);
  for (size_t at = 0; at < whole.bytes.size(); at += pattern.bytes.size()) {
    std::memcpy(&whole.bytes[at], pattern.bytes.data(),
                std::min(pattern.bytes.size(), whole.bytes.size() - at));
  }
  return whole;
}

/// The share of the mean magnitude that a line such as "# slack: 0.05" allows, or else 0.
double noted_slack(const std::string& text, const std::string& path) {
  constexpr std::string_view kMarker = "\n# slack:";
  const std::string lines = "\n" + text + "\n";
  const size_t found = lines.find(kMarker);
  if (found == std::string::npos) return 0;
  const size_t start = lines.find_first_not_of(' ', found + kMarker.size());
  const std::string word = lines.substr(start, lines.find_first_of(" \r\n", start) - start);
  double slack = -1;
  const char* const end = word.data() + word.size();
  if (std::from_chars(word.data(), end, slack).ptr != end || !(slack >= 0 && slack <= 1)) {
    fail("{}: expected a number from 0 to 1 after '# slack:', got '{}'", path, word);
  }
  return slack;
}

}  // namespace

Workload::Workload(std::string text, std::string path)
    : text_(std::move(text)),
      path_(std::move(path)),
      file_(frontend::GraphFile::parse(text_, path_)),
      sizes_(file_.default_sizes()) {}

Workload Workload::parse(std::string text, const std::string& path) {
  return {std::move(text), path};
}

Workload Workload::open(const std::string& path) {
  // A pipe can be read only once.
  std::string text = read_file(path);
  if (!text.starts_with(runtime::kPlanMagic)) return {std::move(text), path};
  const Bundle bundle = Bundle::load(path);
  const Plan& plan = bundle.plans().front();
  Workload workload(plan.graph_text(), path);
  workload.saved_ = bundle;
  Shapes shapes;
  const std::vector<frontend::Parameter> parameters = workload.parameters();
  for (size_t k = 0; k < parameters.size(); ++k) {
    const Dims& sizes = plan.inputs().at(k).example.view.sizes;
    shapes[parameters[k].name] = {sizes.begin(), sizes.end()};
  }
  workload.sizes_ = workload.file_.solve_sizes({}, shapes);
  return workload;
}

void Workload::resize(const Sizes& chosen, const NamedTensors& given) {
  Shapes shapes;
  for (const auto& [name, tensor] : given) shapes[name] = tensor.sizes;
  Sizes solved = file_.solve_sizes(chosen, shapes);
  // The file falls back on its defaults. A size goes back to what it was if the inputs allow that.
  for (const auto& [name, before] : sizes_) {
    if (chosen.contains(name) || solved[name] == before) continue;
    Sizes kept = solved;
    kept[name] = before;
    try {
      solved = file_.solve_sizes(kept, shapes);
    } catch (const Error&) {
      continue;
    }
  }
  sizes_ = std::move(solved);
}

frontend::Parameter Workload::parameter(const std::string& name) const {
  std::vector<std::string> names;
  for (const frontend::Parameter& parameter : parameters()) {
    if (parameter.name == name) return parameter;
    names.push_back(parameter.name);
  }
  fail("{} has no input named '{}'; its inputs are: {}", path_, name, fmt::join(names, ", "));
}

reference::Tolerance Workload::tolerance_of(const ir::Graph& graph, ir::NodeId result) const {
  reference::Tolerance tolerance = reference::tolerance_of(graph, result);
  if (tolerance.relative > 0) {
    tolerance.of_typical = std::max(tolerance.of_typical, noted_slack(text_, path_));
  }
  return tolerance;
}

std::vector<HostTensor> Workload::inputs(NamedTensors given, uint64_t seed) const {
  std::set<std::string> names;
  for (const auto& entry : given) names.insert(entry.first);
  const std::vector<ir::Graph> examples = file_.examples(sizes_, names);
  auto example = examples.begin();
  std::vector<HostTensor> values;
  for (const frontend::Parameter& parameter : parameters()) {
    if (const auto found = given.find(parameter.name); found != given.end()) {
      values.push_back(in_declared_dtype(std::move(found->second), parameter));
    } else {
      reference::Results drawn = reference::evaluate(*example++, {}, {.seed = seed});
      values.push_back(repeated(std::move(drawn.outputs[0]), parameter.sizes));
    }
  }
  return values;
}

std::vector<Argument> Workload::specs() const {
  std::vector<Argument> specs;
  for (const frontend::Parameter& parameter : parameters()) {
    specs.push_back(!parameter.is_scalar     ? Argument(spec(parameter.dtype, parameter.sizes))
                    : parameter.dtype == f64 ? Argument(1.0)
                                             : Argument(1));
  }
  return specs;
}

Fusion Workload::fusion(const CompileOptions& options) const {
  return Fusion::parse(text_, options, {sizes_.begin(), sizes_.end()}, path_);
}

Plan Workload::plan(Arguments arguments, Device device, const CompileOptions& options) const {
  if (!saved_) return fusion(options).plan(arguments, device);
  if (!options.fuse || options.schedule_seed || options.schedule_variant != 0 ||
      options.line_info || options.fast_math || options.batch_invariant ||
      options.products != Products::Fastest || options.tf32) {
    fail("{} is already compiled, so flags for the compiler do not apply to it", path_);
  }
  // A single plan gives its own reason, when it runs.
  return saved_->plans().size() == 1 ? saved_->plans().front() : saved_->plan(arguments, device);
}

std::vector<Workload> sweep(std::vector<Workload> workloads, const Sizes& fixed,
                            std::map<std::string, std::vector<int64_t>> sweeps) {
  for (const auto& [name, size] : fixed) sweeps.try_emplace(name, 1, size);
  for (const auto& swept : sweeps) {
    const std::string& name = swept.first;
    const auto declares = [&](const Workload& each) { return each.sizes().contains(name); };
    if (std::ranges::none_of(workloads, declares)) fail("no graph has a size named {}", name);
  }
  std::vector<Workload> cases;
  for (Workload& workload : workloads) {
    std::vector<Sizes> combinations(1);
    for (const auto& [name, values] : sweeps) {
      if (!workload.sizes().contains(name)) continue;
      for (Sizes combination : std::exchange(combinations, {})) {
        for (const int64_t value : values) {
          combination[name] = value;
          combinations.push_back(combination);
        }
      }
    }
    for (const Sizes& sizes : combinations) cases.emplace_back(workload).resize(sizes);
  }
  return cases;
}

}  // namespace polywell::tools
