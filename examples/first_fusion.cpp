// The smallest whole program: three ops become one kernel.

#include <polywell/polywell.h>

#include <cstdio>

namespace pw = polywell;

int main() {
  // Nothing is traced or compiled until the first call.
  const pw::Fusion sum_of_positives(
      [](pw::Tensor x, pw::Tensor scale) { return sum(relu(x) * scale, /*axes=*/1); });

  float values[2][3] = {{1, -2, 3}, {-4, 5, 6}};
  const pw::Array x(pw::View(values, pw::f32, {2, 3}), pw::Device::named("auto"));

  // A number may change from call to call without a new compilation.
  const std::vector<float> sums = sum_of_positives({x, 0.5})[0].to_vector<float>();
  std::printf("%g %g\n", sums[0], sums[1]);
  return sums == std::vector<float>{2, 5.5} ? 0 : 1;
}
