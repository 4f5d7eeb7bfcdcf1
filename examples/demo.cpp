// Traces a layer norm, runs it on a GPU or else on the simulator, and shows what it compiled to.

#include <polywell/polywell.h>

#include <cmath>
#include <cstdio>
#include <random>

namespace pw = polywell;

namespace {

constexpr int64_t kRows = 512;
constexpr int64_t kWidth = 1024;
constexpr double kEpsilon = 1e-5;

// Written out, to show that the compiler needs no rule for layer norm: it sees two reductions and
// some arithmetic.
pw::Tensor normalize(pw::Tensor x, pw::Tensor weight, pw::Tensor bias) {
  const pw::Tensor centered = x - mean(x, -1, pw::keepdim);
  const pw::Tensor variance = mean(centered * centered, -1, pw::keepdim);
  return centered * rsqrt(variance + kEpsilon) * weight + bias;
}

std::vector<float> random_floats(int64_t count, std::mt19937& generator) {
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(generator);
  return values;
}

/// Whether a row of y is what plain loops in double precision give.
bool row_matches(const float* x, const float* weight, const float* bias, const float* y) {
  double mean = 0;
  double variance = 0;
  for (int k = 0; k < kWidth; ++k) mean += double{x[k]} / kWidth;
  for (int k = 0; k < kWidth; ++k) variance += (x[k] - mean) * (x[k] - mean) / kWidth;
  for (int k = 0; k < kWidth; ++k) {
    const double expected = (x[k] - mean) / std::sqrt(variance + kEpsilon) * weight[k] + bias[k];
    if (!(std::abs(y[k] - expected) < 1e-5)) return false;
  }
  return true;
}

void show_kernels(const pw::Explanation& explanation) {
  for (const pw::LaunchInfo& launch : explanation.launches) {
    std::printf("Kernel    %s (%s): %ld blocks of %d threads, %d registers, %d bytes spilled\n",
                launch.name.c_str(), launch.scheduler.c_str(), launch.blocks, launch.threads,
                launch.registers, launch.spill_bytes);
  }
}

void show_bytes(const char* how, double bytes, const pw::Explanation& explanation) {
  const auto floor = static_cast<double>(explanation.floor_bytes);
  std::printf("Memory    %.2f MB %s: %.2f times the floor of %.2f MB\n", bytes / 1e6, how,
              bytes / floor, floor / 1e6);
}

bool demonstrate() {
  const pw::Device device = pw::Device::named("auto");
  std::printf("Device    %s\n", device.description().c_str());

  std::mt19937 generator(0);
  std::vector<float> x = random_floats(kRows * kWidth, generator);
  std::vector<float> weight = random_floats(kWidth, generator);
  std::vector<float> bias = random_floats(kWidth, generator);
  const pw::Array device_x(pw::View(x.data(), pw::f32, {kRows, kWidth}), device);
  const pw::Array device_weight(pw::View(weight.data(), pw::f32, {kWidth}), device);
  const pw::Array device_bias(pw::View(bias.data(), pw::f32, {kWidth}), device);
  const std::vector<pw::Argument> arguments = {device_x, device_weight, device_bias};

  const pw::Fusion layer_norm(normalize, {.name = "layer_norm"});
  const pw::Plan plan = layer_norm.plan(arguments);
  const bool cached = plan.provenance().source == pw::Provenance::Source::DiskCache;
  std::printf("Plan      layer norm of %s, %s in %.0f ms\n", to_string(device_x.view()).c_str(),
              cached ? "read from the disk cache" : "traced and compiled with NVRTC",
              plan.provenance().milliseconds);
  const pw::Explanation explanation = plan.explain(arguments);
  show_kernels(explanation);

  std::vector<pw::Array> outputs;
  const auto run = [&] { outputs = layer_norm(arguments); };
  if (device.kind == pw::Device::Kind::Simulator) {
    const pw::Counters counters = pw::count(device, arguments, run);
    show_bytes("touched", static_cast<double>(counters.footprint_bytes), explanation);
  } else {
    run();
    double bytes = 0;
    for (const auto& group : explanation.groups) bytes += static_cast<double>(group.bytes);
    show_bytes("planned", bytes, explanation);
  }

  const std::vector<float> y = outputs[0].to_vector<float>();
  int64_t matching = 0;
  for (int64_t start = 0; start < kRows * kWidth; start += kWidth) {
    matching += row_matches(&x[start], weight.data(), bias.data(), &y[start]);
  }
  std::printf("Check     %ld of %ld rows match plain C++ in double precision\n", matching, kRows);
  return matching == kRows;
}

}  // namespace

int main() {
  try {
    return demonstrate() ? 0 : 1;
  } catch (const pw::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
