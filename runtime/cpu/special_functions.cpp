// What kernels call, and the C library lacks. Saved plans know them by these names.

#include <cmath>
#include <numbers>

extern "C" {

double polywell_lgamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

/// Winitzki's estimate, good to three digits, then Halley's iteration.
double polywell_erfinv(double y) {
  const double size = std::fabs(y);
  if (!(size < 1)) return size == 1 ? y * INFINITY : NAN;
  constexpr double kShape = 0.147;
  const double log = std::log1p(-size) + std::log1p(size);
  const double middle = 2 / (std::numbers::pi * kShape) + log / 2;
  double x = size < 0.01 ? size : std::sqrt(std::sqrt(middle * middle - log / kShape) - middle);
  for (int step = 0; step < 3; ++step) {
    const double excess = size < 0.5 ? std::erf(x) - size : (1 - size) - std::erfc(x);
    x -= excess / (2 * std::numbers::inv_sqrtpi * std::exp(-x * x) + x * excess);
  }
  return std::copysign(x, y);
}

float polywell_lgammaf(float x) { return static_cast<float>(polywell_lgamma(x)); }
float polywell_erfinvf(float y) { return static_cast<float>(polywell_erfinv(y)); }
}
