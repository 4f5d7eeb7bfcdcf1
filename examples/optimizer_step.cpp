// Descent with momentum, in place. The learning rate changes at every step, and compiles once.

#include <polywell/polywell.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

namespace pw = polywell;

int main() {
  const pw::Fusion step([](pw::Tensor weight, pw::Tensor velocity, pw::Tensor rate) {
    const pw::Tensor gradient = 2 * (weight - 3);  // Of the loss (weight - 3)^2.
    const pw::Tensor faster = 0.5 * velocity + gradient;
    update(velocity, faster);
    update(weight, weight - rate * faster);
  });

  const pw::Device device = pw::Device::named("auto");
  std::vector<float> zeros(1000);
  const pw::Array weight(pw::View(zeros.data(), pw::f32, {1000}), device);
  const pw::Array velocity(pw::View(zeros.data(), pw::f32, {1000}), device);
  for (int k = 0; k < 50; ++k) step({weight, velocity, 0.1 * std::pow(0.99, k)});

  const std::vector<float> trained = weight.to_vector<float>();
  std::printf("weight %g after 50 steps and %ld compilation\n", trained[0], step.compilations());
  const auto converged = [](float value) { return std::abs(value - 3) < 1e-4; };
  return std::ranges::all_of(trained, converged) && step.compilations() == 1 ? 0 : 1;
}
