#include "tools/timer.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <thread>

#include "polywell/ops.h"
#include "support/cpu_threads.h"
#include "support/stopwatch.h"

namespace polywell::tools {
namespace {

constexpr int kWarmUps = 3;
constexpr double kMostEvictions = 256;
constexpr int64_t kLeastBytesPerThread = 1 << 20;

Array zeroed_bytes(int64_t bytes, Device device) {
  std::vector<std::byte> zeros(bytes);
  return {View(zeros.data(), u8, {bytes}), device};
}

/// Kernels on a CPU use every core, so their yardstick does too.
void parallel_memcpy(char* to, const char* from, int64_t bytes, int processors) {
  const int64_t parts = std::clamp<int64_t>(bytes / kLeastBytesPerThread, 1, processors);
  const auto copy_part = [=](int64_t part) {
    const int64_t start = bytes * part / parts;
    std::memcpy(to + start, from + start, bytes * (part + 1) / parts - start);
  };
  std::vector<std::jthread> threads;
  for (int64_t part = 1; part < parts; ++part) threads.emplace_back(copy_part, part);
  copy_part(0);
}

}  // namespace

Timer::Timer(Device device, int repeats, int64_t eviction_bytes)
    : stream_(Stream::create(device)), repeats_(repeats) {
  if (device.kind == Device::Kind::Cpu) return;
  // Reading leaves clean lines, where writing would leave the timed work to write them back.
  const Fusion read_all([](Tensor words) { return sum(words); });
  const Array bytes = zeroed_bytes(eviction_bytes, device);
  const Array words(View(bytes.data(), f32, {eviction_bytes / 4}, device), bytes.owner());
  const Array total(f32, {}, device);
  evict_cache_ = [=, stream = stream_] { read_all.run({words}, {total.view()}, stream); };
}

int Timer::evictions_to_cover(double host_milliseconds) const {
  if (!evict_cache_) return 0;
  evict_cache_();  // The first call compiles, and the next is queued behind this one.
  const double eviction = stream_.time(evict_cache_);
  if (!(eviction > 0)) return 1;  // The simulator has no time.
  return 2 + static_cast<int>(std::min(2 * host_milliseconds / eviction, kMostEvictions));
}

Timing Timer::time(const std::function<void()>& enqueue) const {
  for (int k = 1; k < kWarmUps; ++k) enqueue();
  const Stopwatch host;
  enqueue();
  const int evictions = evictions_to_cover(host.milliseconds());
  std::vector<double> milliseconds;
  for (int k = 0; k < repeats_; ++k) {
    for (int eviction = 0; eviction < evictions; ++eviction) evict_cache_();
    milliseconds.push_back(stream_.time(enqueue));
  }
  stream_.synchronize();
  return summarize(std::move(milliseconds));
}

Timing Timer::time_plan(const Plan& plan, Arguments arguments) const {
  // Allocation is no part of what is timed.
  const std::vector<Array> outputs = plan(arguments, stream_);
  const std::vector<View> views(outputs.begin(), outputs.end());
  RunOptions options(stream_);
  options.workspace_bytes = plan.workspace_bytes(arguments);
  const Array workspace(u8, {static_cast<int64_t>(options.workspace_bytes)}, stream_.device());
  options.workspace = workspace.data();
  return time([&] { plan.run(arguments, views, options); });
}

Timing Timer::time_copy(int64_t bytes) const {
  const Device device = stream_.device();
  const int64_t each_way = std::max<int64_t>(bytes / 2, 1);
  const Array from = zeroed_bytes(each_way, device);
  const Array to(u8, {each_way}, device);
  if (device.kind != Device::Kind::Cpu) {
    return time([&] { stream_.copy(from.data(), to.data(), each_way); });
  }
  const int processors = cpu_threads().count();
  return time([&] {
    parallel_memcpy(static_cast<char*>(to.data()), static_cast<const char*>(from.data()), each_way,
                    processors);
  });
}

Timing summarize(std::vector<double> milliseconds) {
  std::ranges::sort(milliseconds);
  const auto quantile = [&](double share) {
    const double position = share * static_cast<double>(milliseconds.size() - 1);
    const auto below = static_cast<size_t>(position);
    const size_t above = std::min(below + 1, milliseconds.size() - 1);
    return std::lerp(milliseconds[below], milliseconds[above], position - double(below));
  };
  const double median = quantile(0.5);
  return {median, (quantile(0.75) - quantile(0.25)) / median};
}

}  // namespace polywell::tools
