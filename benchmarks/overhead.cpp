// What Polywell costs on the host: per call, per compilation, and per hit in the disk cache. The
// driver is null_driver.cpp, so no GPU is needed and none is used.

#include <benchmark/benchmark.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <new>

#include "frontend/graph_file.h"
#include "polywell/polywell.h"

namespace pw = polywell;

namespace {

std::atomic<int64_t> allocations = 0;

const std::filesystem::path kWorkloads = POLYWELL_WORKLOADS;

/// Distinct addresses that nothing ever reads.
pw::View on_gpu(int position, pw::DType dtype, const pw::Dims& sizes) {
  return {reinterpret_cast<void*>((position + uintptr_t{1}) << 36), dtype, sizes,
          pw::Device::cuda()};
}

struct LayerNorm {
  static constexpr int64_t kWidth = 4096;

  explicit LayerNorm(int64_t rows)
      : arguments{on_gpu(0, pw::bf16, {rows, kWidth}), on_gpu(1, pw::bf16, {kWidth}),
                  on_gpu(2, pw::bf16, {kWidth})},
        outputs{on_gpu(3, pw::bf16, {rows, kWidth}), on_gpu(4, pw::f32, {rows, 1}),
                on_gpu(5, pw::f32, {rows, 1})} {}

  void resize(int64_t rows) {
    arguments[0].view.sizes[0] = rows;
    for (pw::View& output : outputs) output.sizes[0] = rows;
  }

  static const pw::Fusion& fusion() {
    static const pw::Fusion instance = pw::Fusion::load(kWorkloads / "layer_norm.pw");
    return instance;
  }

  std::vector<pw::Argument> arguments;
  std::vector<pw::View> outputs;
};

void measure_calls(benchmark::State& state, const auto& call) {
  call();
  const int64_t compiled = LayerNorm::fusion().compilations();
  int64_t allocated = 0;
  for ([[maybe_unused]] auto iteration : state) {
    const int64_t before = allocations.load(std::memory_order_relaxed);
    call();
    allocated += allocations.load(std::memory_order_relaxed) - before;
  }
  state.counters["allocations"] = static_cast<double>(allocated);
  if (allocated != 0) state.SkipWithError("a call allocated");
  if (LayerNorm::fusion().compilations() != compiled) state.SkipWithError("a call compiled");
}

void warm_plan_call(benchmark::State& state) {
  const LayerNorm call(16384);
  const pw::Plan plan = LayerNorm::fusion().plan(call.arguments);
  measure_calls(state, [&] { plan.run(call.arguments, call.outputs); });
}
BENCHMARK(warm_plan_call);

void warm_fusion_call(benchmark::State& state) {
  const LayerNorm call(16384);
  measure_calls(state, [&] { LayerNorm::fusion().run(call.arguments, call.outputs); });
}
BENCHMARK(warm_fusion_call);

/// Every call has a row count of its own, and other variants are in the cache to be passed over.
void new_shape_call(benchmark::State& state) {
  for (const int64_t rows : {1, 2, 100}) LayerNorm::fusion().plan(LayerNorm(rows).arguments);
  int64_t rows = 16385;
  LayerNorm call(rows);
  measure_calls(state, [&] {
    call.resize(rows++);
    LayerNorm::fusion().run(call.arguments, call.outputs);
  });
}
BENCHMARK(new_shape_call)->Iterations(200000);

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

std::vector<pw::Argument> example_arguments(const std::string& path) {
  std::vector<pw::Argument> arguments;
  for (const pw::frontend::Parameter& input : pw::frontend::GraphFile::read(path).inputs()) {
    if (!input.is_scalar) {
      arguments.emplace_back(on_gpu(static_cast<int>(arguments.size()), input.dtype, input.sizes));
    } else {
      arguments.push_back(input.dtype == pw::i64 ? pw::Argument(1) : pw::Argument(1.0));
    }
  }
  return arguments;
}

/// From a workload's path to its plan. The time shown is the median over the workloads.
void measure_compilations(benchmark::State& state, pw::Provenance::Source source) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> total;
  std::vector<double> outside_nvrtc;
  std::vector<double> processor;
  for ([[maybe_unused]] auto iteration : state) {
    if (source == pw::Provenance::Source::Compiler) pw::clear_cache();
    for (const auto& file : std::filesystem::directory_iterator(kWorkloads)) {
      const std::vector<pw::Argument> arguments = example_arguments(file.path());
      const auto obtain = [&] {
        return pw::Fusion::load(file.path()).plan(arguments).provenance();
      };
      if (source == pw::Provenance::Source::DiskCache) obtain();
      const std::clock_t ticks = std::clock();
      const Clock::time_point start = Clock::now();
      const pw::Provenance provenance = obtain();
      total.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
      processor.push_back(1000.0 * static_cast<double>(std::clock() - ticks) / CLOCKS_PER_SEC);
      outside_nvrtc.push_back(total.back() - provenance.back_end_milliseconds);
      if (provenance.source != source) state.SkipWithError("the disk cache did not behave");
    }
    state.SetIterationTime(median(total) / 1000);
  }
  state.counters["cpu_ms"] = median(processor);
  state.counters["slowest_ms"] = std::ranges::max(total);
  state.counters["outside_nvrtc_ms"] = median(outside_nvrtc);
}

void cold_compile(benchmark::State& state) {
  measure_compilations(state, pw::Provenance::Source::Compiler);
}
BENCHMARK(cold_compile)->UseManualTime()->Iterations(1)->Unit(benchmark::kMillisecond);

void disk_cache_hit(benchmark::State& state) {
  measure_compilations(state, pw::Provenance::Source::DiskCache);
}
BENCHMARK(disk_cache_hit)->UseManualTime()->Iterations(1)->Unit(benchmark::kMillisecond);

}  // namespace

// Out of line, or the compiler would see malloc paired with delete.
[[gnu::noinline]] void* operator new(size_t bytes) {
  allocations.fetch_add(1, std::memory_order_relaxed);
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes);
}

[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  std::string cache = std::filesystem::temp_directory_path() / "polywell_benchmark_XXXXXX";
  if (mkdtemp(cache.data()) == nullptr) return 1;
  pw::configure({.cache_dir = cache});
  benchmark::RunSpecifiedBenchmarks();
  std::filesystem::remove_all(cache);
}
