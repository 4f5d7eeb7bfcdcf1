// How compile time grows with the graph: `plan` up to the CUDA source, `compile` up to the plan.

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <span>

#include "benchmarks/graph_families.h"
#include "codegen_cuda/emit.h"
#include "compiler/pipeline/pipeline.h"
#include "frontend/graph_file.h"
#include "polywell/fusion.h"
#include "polywell/settings.h"

namespace polywell {
namespace {

// Each line is one op. {0} is the line's own value, and {1} and {2} are the two before it.
constexpr std::string_view kPointwise[] = {"{1} * x", "{1} + {2}", "tanh({1})", "{1} - b"};
constexpr std::string_view kViews[] = {"transpose({1}, 0, 1)", "{1} + {2}",
                                       "reshape({1}, [H, 2, -1])", "reshape({1}, [H, H])",
                                       "roll({1}, 1, 0)"};
constexpr std::string_view kLayers[] = {"mean({1}, dim=1, keepdim=true)",
                                        "{2} - {1}",
                                        "{1} * b",
                                        "{1} + b",
                                        "matmul({1}, x)",
                                        "{1} + b",
                                        "relu({1})",
                                        "matmul({1}, x)",
                                        "{1} * 0.5",
                                        "{1} + x"};

std::string graph_of(std::span<const std::string_view> pattern, int64_t ops) {
  std::string text = "size H = 1024\ninput x: f32[H, H]\ninput b: f32[H]\nt0 = -x\nt1 = abs(x)\n";
  const auto name = [](int64_t line) { return fmt::format("t{}", line); };
  for (int64_t k = 2; k < ops + 2; ++k) {
    const std::string_view op = pattern[(k - 2) % pattern.size()];
    text +=
        name(k) + " = " + fmt::format(fmt::runtime(op), name(k), name(k - 1), name(k - 2)) + "\n";
  }
  return text + "output " + name(ops + 1);
}

void plan(benchmark::State& state, std::span<const std::string_view> pattern) {
  const std::string text = graph_of(pattern, state.range(0));
  const ir::Target target = ir::cuda_target(90);
  for ([[maybe_unused]] const auto iteration : state) {
    const ir::Program program =
        compiler::make_program(frontend::GraphFile::parse(text).trace().graph, target);
    size_t source_bytes = 0;
    for (const ir::Kernel& kernel : program.kernels)
      source_bytes += codegen_cuda::emit(kernel, target.sm).size();
    state.counters["kernels"] = static_cast<double>(program.kernels.size());
    state.counters["source_bytes"] = static_cast<double>(source_bytes);
  }
}

void sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->Arg(100)->Arg(1000)->Arg(10000)->Unit(benchmark::kMillisecond);
}

BENCHMARK_CAPTURE(plan, pointwise, kPointwise)->Apply(sizes);
BENCHMARK_CAPTURE(plan, views, kViews)->Apply(sizes);
BENCHMARK_CAPTURE(plan, layers, kLayers)->Apply(sizes);

/// In CPU time of all threads, since kernels compile side by side on as many cores as there are.
void compile(benchmark::State& state, const benchmarks::Family& family, const Target& target) {
  const std::string text = family.text(static_cast<int>(state.range(0)));
  std::vector<Argument> specs;
  for (const frontend::Parameter& input : frontend::GraphFile::parse(text).inputs()) {
    specs.emplace_back(spec(input.dtype, input.sizes));
  }
  for ([[maybe_unused]] const auto iteration : state) {
    const Plan plan = Fusion::parse(text).compile(specs, target);
    state.counters["launches"] = static_cast<double>(plan.launches(specs).size());
  }
}

void register_families() {
  for (const char* target : {"sm_90", "cpu"}) {
    for (const benchmarks::Family& family : benchmarks::kFamilies) {
      const std::string name = fmt::format("compile/{}/{}", target, family.name);
      benchmark::RegisterBenchmark(
          name.c_str(), [=](benchmark::State& state) { compile(state, family, Target(target)); })
          ->Arg(family.size)
          ->Arg(int64_t{10} * family.size)
          ->MeasureProcessCPUTime()
          ->Unit(benchmark::kMillisecond);
    }
  }
}

}  // namespace
}  // namespace polywell

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  polywell::Settings uncached = polywell::settings();
  uncached.cache = false;
  polywell::configure(uncached);
  polywell::register_families();
  benchmark::RunSpecifiedBenchmarks();
}
