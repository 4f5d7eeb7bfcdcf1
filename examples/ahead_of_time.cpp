// Compiles a plan without data, saves it, and runs it later without compiling anything.

#include <polywell/polywell.h>

#include <cstdio>

namespace pw = polywell;

namespace {

// On a build machine, which needs no GPU: name the target as in pw::Target("sm_90").
void build(const std::string& path, const pw::Target& target) {
  const pw::Fusion scale_rows([](pw::Tensor x) { return x / amax(abs(x), 1, pw::keepdim); });
  scale_rows.compile({pw::spec(pw::f32, {1024, 4})}, target).save(path);
}

// On the machine that serves. The plan's guards allow for other numbers of rows.
std::vector<float> serve(const std::string& path, pw::Device device) {
  float values[2][4] = {{1, 2, -4, 0}, {8, 2, 1, 4}};
  const pw::Array x(pw::View(values, pw::f32, {2, 4}), device);
  const pw::Array y(pw::f32, {2, 4}, device);
  pw::Plan::load(path).run({x}, {y.view()});
  return y.to_vector<float>();
}

}  // namespace

int main() {
  const pw::Device device = pw::Device::named("auto");
  build("scale_rows.plan", device.target());
  const std::vector<float> y = serve("scale_rows.plan", device);
  std::remove("scale_rows.plan");

  for (const float value : y) std::printf("%g ", value);
  std::printf("\n");
  return y == std::vector<float>{0.25, 0.5, -1, 0, 1, 0.25, 0.125, 0.5} ? 0 : 1;
}
