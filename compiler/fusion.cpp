#include "polywell/fusion.h"

#include "compiler/cache/plan_cache.h"
#include "frontend/graph_file.h"
#include "runtime/plan/call.h"
#include "runtime/plan/launch.h"
#include "support/error.h"
#include "support/files.h"
#include "support/holds.h"
#include "support/interruption.h"

namespace polywell {
namespace {

using compiler::PlanCache;
using runtime::Call;

std::vector<int64_t> sizes_of(const Argument& argument) {
  return {argument.view.sizes.begin(), argument.view.sizes.end()};
}

compiler::Tracer function_tracer(Function function, const std::string& name) {
  return [function = std::move(function), name](std::span<const Argument> arguments) {
    std::vector<frontend::Parameter> parameters;
    for (const Argument& argument : arguments) {
      if (argument.is_tensor()) {
        parameters.push_back({.dtype = argument.view.dtype, .sizes = sizes_of(argument)});
      } else {
        parameters.push_back(
            {.dtype = argument.kind == Argument::Kind::Int ? i64 : f64, .is_scalar = true});
      }
    }
    return frontend::trace(function, parameters, name.empty() ? "fusion" : name);
  };
}

compiler::Tracer file_tracer(const frontend::GraphFile& file, const SizeValues& sizes,
                             const std::string& path) {
  std::vector<frontend::Parameter> inputs = file.inputs(sizes);
  return [file, sizes, path, inputs = std::move(inputs)](std::span<const Argument> arguments) {
    if (arguments.size() != inputs.size()) {
      fail("{}: the graph takes {} arguments, but got {}", path, inputs.size(), arguments.size());
    }
    std::map<std::string, std::vector<int64_t>> shapes;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (arguments[i].is_tensor() && !inputs[i].is_scalar) {
        shapes[inputs[i].name] = sizes_of(arguments[i]);
      }
    }
    const SizeValues solved = file.solve_sizes(sizes, shapes);
    frontend::TracedGraph traced = file.trace(solved);
    traced.text = file.text_at(solved);
    return traced;
  };
}

std::vector<Array> execute(PlanCache& plans, Arguments arguments, std::optional<Views> outputs,
                           const RunOptions& options) {
  const ForkHold hold;
  if (plans.source().needs_key && !options.random && options.random_in_memory == nullptr) {
    fail(
        "{} shares random numbers with the other half of its pair; give both the same "
        "RunOptions::random",
        plans.source().options.name);
  }
  Call call(arguments, outputs);
  const Device device = call.locate(options.stream);
  const Plan kept_alive = plans.bind(call, device.target(), false);
  return runtime::launch(call, device, options);
}

}  // namespace

Fusion::Fusion(Function function, const CompileOptions& options)
    : plans_(std::make_shared<PlanCache>(
          compiler::Source{function_tracer(std::move(function), options.name), options})) {}

Fusion Fusion::load(const std::string& path, const CompileOptions& options,
                    const SizeValues& sizes) {
  return parse(read_file(path), options, sizes, path);
}

Fusion Fusion::parse(std::string_view text, const CompileOptions& options, const SizeValues& sizes,
                     const std::string& path) {
  const CompilerHold hold;
  const frontend::GraphFile file = frontend::GraphFile::parse(text, path);
  return Fusion(std::make_shared<PlanCache>(
      compiler::Source{file_tracer(file, sizes, path), options, fingerprint(text)}));
}

std::vector<Array> Fusion::operator()(Arguments arguments, const RunOptions& options) const {
  return execute(*plans_, arguments, std::nullopt, options);
}

void Fusion::run(Arguments arguments, Views outputs, const RunOptions& options) const {
  execute(*plans_, arguments, outputs, options);
}

Plan Fusion::plan(Arguments arguments, const Stream& stream) const {
  const ForkHold hold;
  Call call(arguments, std::nullopt);
  return plans_->bind(call, call.locate(stream).target(), false);
}

Plan Fusion::compile(Arguments specs, const Target& target, Views outputs) const {
  const ForkHold hold;
  Call call(specs, outputs.empty() ? std::nullopt : std::optional(outputs));
  return plans_->bind(call, target, true);
}

std::future<Plan> Fusion::compile_async(Arguments specs, const Target& target,
                                        Views outputs) const {
  std::promise<void> start;
  const std::shared_future<void> started = start.get_future();
  std::future<Plan> plan = std::async(
      std::launch::async,
      [fusion = *this, target, specs = std::vector(specs.begin(), specs.end()),
       outputs = std::vector(outputs.begin(), outputs.end()), start = std::move(start)]() mutable {
        finish_thread_before_forks();
        start.set_value();
        return fusion.compile(specs, target, outputs);
      });
  result_of(started);
  return plan;
}

FusionPair Fusion::differentiate(Arguments specs,
                                 const std::optional<std::vector<int>>& positions) const {
  const ForkHold hold;
  return plans_->pairs().find_or_make(plans_->source(), specs, positions);
}

void Fusion::prefer_variant(Arguments arguments, Device device, int variant) const {
  const ForkHold hold;
  Call call(arguments, std::nullopt);
  plans_->prefer_variant(call, call.locate(device).target(), variant);
}

void Fusion::seed(const Bundle& bundle) const {
  const ForkHold hold;
  plans_->seed(bundle);
}

int64_t Fusion::compilations() const {
  return plans_->compilations() + plans_->pairs().compilations();
}

std::vector<Argument> FusionPair::backward_arguments(Arguments arguments,
                                                     const std::vector<Array>& results,
                                                     Arguments gradients) const {
  if (gradients.size() != differentiable_outputs.size()) {
    fail("expected a gradient for each of {} outputs, but got {}", differentiable_outputs.size(),
         gradients.size());
  }
  std::vector<Argument> all;
  const auto pass_on = [&](const auto& given, const std::vector<int>& positions, const char* what) {
    for (const int position : positions) {
      if (position >= std::ssize(given))
        fail("expected all of forward's {}, but got only {}", what, given.size());
      all.emplace_back(given[position]);
    }
  };
  pass_on(arguments, saved_arguments, "arguments");
  pass_on(results, saved_results, "results");
  all.insert(all.end(), gradients.begin(), gradients.end());
  return all;
}

}  // namespace polywell
