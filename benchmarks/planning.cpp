// How the time from a graph file to CUDA source grows with the graph. NVRTC is left out.

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <span>

#include "codegen_cuda/emit.h"
#include "frontend/graph_file.h"
#include "scheduler/program.h"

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
        scheduler::make_program(frontend::GraphFile::parse(text).trace().graph, target);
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

}  // namespace
}  // namespace polywell

BENCHMARK_MAIN();
