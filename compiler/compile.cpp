#include "compiler/compile.h"

#include <algorithm>

#include "compiler/assemble.h"
#include "compiler/back_end.h"
#include "compiler/binding.h"
#include "compiler/cache/disk_cache.h"
#include "compiler/guards.h"
#include "compiler/pipeline/pipeline.h"
#include "runtime/cuda/profiler.h"
#include "runtime/plan/call.h"
#include "runtime/plan/dump.h"
#include "runtime/plan/view_bytes.h"
#include "scheduler/products/choice.h"
#include "support/error.h"
#include "support/files.h"
#include "support/holds.h"
#include "support/interruption.h"
#include "support/library.h"
#include "support/llvm_module.h"
#include "support/log.h"
#include "support/stopwatch.h"

namespace polywell::compiler {
namespace {

static_assert(kScheduleVariants == scheduler::kVariants);

/// Plans under one key compute the same thing, and differ in the sizes that their guards accept.
/// Names and source lines count, since messages and generated code quote them.
Fingerprint cache_key(const ir::Graph& graph, const Source& source, const Request& request,
                      const BackEnd& back_end) {
  const CompileOptions& options = source.options;
  Hasher key;
  key.add(build_id()).add(back_end.identity()).add(request.with_fallback).add(source.origin);
  key.add(options.fuse).add(options.fast_math).add(options.batch_invariant);
  key.add(options.schedule_variant).add(static_cast<uint64_t>(options.products)).add(options.tf32);
  for (const auto& [argument, axis] : request.varying) key.add(argument).add(axis);
  key.add(options.schedule_seed.has_value()).add(options.schedule_seed.value_or(0));
  key.add(graph.name).add(ir::to_string(graph));
  for (const ir::Argument& argument : graph.arguments) {
    key.add(ir::to_string(graph.sizes.resolve(argument.strides))).add(argument.alignment);
  }
  for (const Argument& argument : request.arguments) key.add(static_cast<uint64_t>(argument.kind));
  // The printed graph goes by the names of sizes, which may repeat.
  for (const ir::Node& node : graph.nodes) {
    for (const ir::Expr& size : node.shape) key.add(graph.sizes.resolve(size).id());
    if (node.origin) key.add(node.origin->op).add(node.origin->file).add(node.origin->line);
  }
  return key.finish();
}

int spilled_bytes(const std::vector<runtime::Kernel>& kernels) {
  int bytes = 0;
  for (const runtime::Kernel& kernel : kernels) bytes += kernel.info.spill_bytes;
  return bytes;
}

struct Built {
  runtime::Program program;
  bool has_preferred_pins;
};

/// Schedules more cautiously for as long as registers spill, and keeps what spills least.
Built build_program(const ir::Graph& graph, const ir::Target& machine, scheduler::Options options,
                    BackEnd& back_end) {
  ir::Program best = make_program(graph, machine, options);
  std::vector<runtime::Kernel> best_kernels = back_end.compile(best.kernels);
  while (spilled_bytes(best_kernels) > 0 && ++options.caution <= scheduler::kMaxCaution) {
    kCompileLog.info("{} spills {} bytes; scheduling it again", graph.name,
                     spilled_bytes(best_kernels));
    ir::Program program = make_program(graph, machine, options);
    std::vector<runtime::Kernel> kernels = back_end.compile(program.kernels);
    if (spilled_bytes(kernels) < spilled_bytes(best_kernels)) {
      best = std::move(program);
      best_kernels = std::move(kernels);
    }
  }
  back_end.apply_overrides(best_kernels);
  return {assemble(best, std::move(best_kernels), machine), best.graph.sizes.has_preferred_pins()};
}

std::vector<InputInfo> describe_inputs(const ir::Graph& graph, Arguments arguments) {
  std::vector<InputInfo> inputs;
  for (size_t i = 0; i < arguments.size(); ++i) {
    InputInfo& input =
        inputs.emplace_back(InputInfo{graph[graph.arguments[i].node].name, arguments[i]});
    View& view = input.example.view;
    if (input.example.is_tensor()) {
      view = spec(view.dtype, view.sizes, view.strides, graph.arguments[i].alignment);
    }
  }
  for (const ir::Update& update : graph.updates) inputs[update.argument].is_updated = true;
  return inputs;
}

scheduler::Options scheduling_options(const CompileOptions& options) {
  scheduler::Options choices{.fuse = options.fuse,
                             .seed = options.schedule_seed,
                             .variant = options.schedule_variant,
                             .fast_math = options.fast_math,
                             .batch_invariant = options.batch_invariant,
                             .tf32 = options.tf32};
  if (options.products != Products::Fastest) {
    choices.generates_products = options.products == Products::Generated;
  }
  return choices;
}

runtime::PlanData build_plan(const frontend::TracedGraph& traced, const CompileOptions& options,
                             const Request& request, BackEnd& back_end) {
  const ir::Graph& graph = traced.graph;
  runtime::PlanData plan{.name = graph.name,
                         .target = request.target,
                         .machine = request.target.sm == 0 ? llvm_module().machine : "",
                         .inputs = describe_inputs(graph, request.arguments),
                         .graph_text = traced.text};
  for (const ir::Output& output : graph.outputs) plan.output_names.push_back(output.name);

  scheduler::Options choices = scheduling_options(options);
  choices.variant = request.tuned_variant.value_or(choices.variant);
  if (choices.variant < 0 || choices.variant >= kScheduleVariants) {
    fail("the schedule variant is {}, but must be from 0 to {}", choices.variant,
         kScheduleVariants - 1);
  }
  Built best = build_program(graph, back_end.machine(), choices, back_end);
  plan.programs.push_back(std::move(best.program));
  if (request.with_fallback && (best.has_preferred_pins || plan.programs.front().needs_room())) {
    ir::Graph renamed = graph;
    renamed.name += "_fallback";
    choices.is_general = best.has_preferred_pins;
    ir::Target modest = back_end.machine();
    modest.cooperative = false;
    modest.max_cluster = 1;
    modest.shared_per_block = std::min(modest.shared_per_block, runtime::kPortableSharedBytes);
    plan.programs.push_back(build_program(renamed, modest, choices, back_end).program);
  }
  return plan;
}

/// All that building a plan needs. After an interruption it outlives the call that asked for it.
struct Compilation {
  frontend::TracedGraph traced;
  CompileOptions options;
  Request request;
  BackEnd back_end;
  std::vector<Argument> arguments{request.arguments.begin(), request.arguments.end()};
  runtime::PlanData plan;

  void run(const DiskCache& cache, Fingerprint key) {
    request.arguments = arguments;
    request.outputs.reset();
    plan = build_plan(traced, options, request, back_end);
    cache.store(key, plan);
  }
};

/// Those of the command that ask for the same kernels. Each follows a space.
std::string flags_for(const CompileOptions& options) {
  std::string flags;
  if (!options.fuse) flags += " --no-fuse";
  if (options.fast_math) flags += " --fast-math";
  if (options.batch_invariant) flags += " --batch-invariant";
  if (options.products == Products::Generated) flags += " --products generated";
  if (options.products == Products::Library) flags += " --products library";
  if (options.tf32) flags += " --tf32";
  if (options.schedule_seed) flags += fmt::format(" --schedule-seed {}", *options.schedule_seed);
  if (options.schedule_variant != 0) {
    flags += fmt::format(" --schedule-variant {}", options.schedule_variant);
  }
  return flags;
}

/// Throws the error again as one line, with the path of a graph file that has the rest.
[[noreturn]] void leave_reproducer(const InternalError& error, const frontend::TracedGraph& traced,
                                   const CompileOptions& options, const Request& request,
                                   const Settings& current) {
  std::string notes =
      fmt::format("{}\nPolywell {} for {}", error.what(), version(), request.target.name());
  if (const std::string flags = flags_for(options); !flags.empty()) notes += ", with" + flags;
  for (const Argument& argument : request.arguments) {
    if (!argument.is_tensor()) continue;
    notes += fmt::format("\n{}, aligned to {}", to_string(argument.view),
                         runtime::alignment_of(argument.view.data));
  }
  std::string text = "# ";
  for (const char c : notes) text += c == '\n' ? "\n# " : std::string(1, c);
  text += "\n" + traced.text;
  const std::string path =
      fmt::format("{}/{}_reproducer.pw", current.dump_dir, runtime::file_stem(traced.graph.name));
  try {
    make_directory(current.dump_dir);
    replace_file(path, text);
  } catch (const Error& failure) {
    throw InternalError(fmt::format("{}; and {}", error.what(), failure.what()));
  }
  throw InternalError(fmt::format("{}; please report it with {}, which reproduces it",
                                  notes.substr(0, notes.find('\n')), path));
}

Compiled obtain_plan(frontend::TracedGraph& traced, const Source& source, const Request& request,
                     const Settings& current, const Stopwatch& stopwatch) {
  ir::Graph& graph = traced.graph;
  kTraceLog.debug("{} has {} arguments and {} nodes", graph.name, graph.arguments.size(),
                  graph.size());
  pin_undetermined(graph);
  bind_arguments(graph, request.arguments, request.varying);
  const bool has_default_outputs = !request.outputs || !bind_outputs(graph, *request.outputs);

  // An edited kernel must neither be hidden by the cache nor end up in it.
  const DiskCache cache(current, current.override_dir.empty());
  BackEnd back_end(request.target, source.options.line_info, current, cache);
  const auto finish = [&](runtime::PlanData data, Provenance::Source from) {
    const Provenance provenance{from, stopwatch.milliseconds(), back_end.milliseconds()};
    return Compiled{Plan(std::make_shared<runtime::Executable>(std::move(data), provenance)),
                    has_default_outputs};
  };
  const auto suits = [&](const runtime::PlanData& data) {
    return runtime::Call(request.arguments, request.outputs)
        .try_bind(runtime::Executable(data, {}), true);
  };

  const Fingerprint key = cache_key(graph, source, request, back_end);
  if (request.tuned_variant) {
    cache.remove(key, suits);
  } else if (std::optional<runtime::PlanData> cached = cache.find(key, suits)) {
    // It may have been compiled for other sizes.
    cached->inputs = describe_inputs(graph, request.arguments);
    cached->graph_text = traced.text;
    return finish(std::move(*cached), Provenance::Source::DiskCache);
  }
  const std::shared_ptr<Compilation> compilation(
      new Compilation{traced, source.options, request, back_end});
  compile_interruptibly([compilation, cache, key] { compilation->run(cache, key); });
  back_end = std::move(compilation->back_end);
  return finish(std::move(compilation->plan), Provenance::Source::Compiler);
}

}  // namespace

Compiled compile(const Source& source, const Request& request) {
  const CompilerHold hold;
  const runtime::ProfilerRange range("polywell: compile");
  const Stopwatch stopwatch;
  const Settings current = settings();
  frontend::TracedGraph traced = source.tracer(request.arguments);
  if (!source.options.name.empty()) traced.graph.name = source.options.name;
  try {
    Compiled compiled = obtain_plan(traced, source, request, current, stopwatch);
    const Provenance& provenance = compiled.plan.provenance();
    kCompileLog.info(
        "{} for {}: {} in {:.1f} ms", traced.graph.name, request.target.name(),
        provenance.source == Provenance::Source::Compiler ? "compiled" : "read from the cache",
        provenance.milliseconds);
    runtime::dump(compiled.plan, request.arguments);
    return compiled;
  } catch (const InternalError& error) {
    leave_reproducer(error, traced, source.options, request, current);
  }
}

bool would_generate(const scheduler::products::Setting& product, const CompileOptions& options,
                    const Target& target) {
  const CompilerHold hold;
  const Settings current = settings();
  const BackEnd back_end(target, false, current, DiskCache(current, true));
  const ir::Target& machine = back_end.machine();
  ir::Sizes sizes;
  return choose_way(product, sizes, machine,
                    tuning_for(scheduling_options(options), machine.is_cpu()))
      .is_generated;
}

}  // namespace polywell::compiler
