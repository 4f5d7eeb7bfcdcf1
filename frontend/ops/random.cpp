// Distributions over the graph's random bits. Their formulas decide what a seed gives, so they are
// part of the interface.

#include <cmath>
#include <numbers>

#include "frontend/promotion.h"
#include "support/error.h"

namespace polywell::frontend {
namespace {

/// A fresh draw of `count` bits: an i32 for up to 31, and else an i64 for up to 63.
Val random_bits(int count, const ir::Shape& shape) {
  if (count > 32) {
    const Val high = convert(random_bits(count - 32, shape), i64);
    return map(ir::ScalarOp::ShiftLeft, high, 32) | random_bits(32, shape);
  }
  Trace& trace = Trace::current();
  const Val word = trace.add(ir::Random{trace.take_stream()}, i32, shape, {});
  return (count == 32 ? convert(word, i64) : word) & (std::ldexp(1.0, count) - 1);
}

/// With no more bits than the dtype holds, so that rounding cannot reach 1.
Val uniform(DType dtype, const ir::Shape& shape) {
  const int bits = significant_bits(dtype);
  return convert(random_bits(bits, shape), compute_dtype(dtype)) * std::ldexp(1.0, -bits);
}

/// Box and Muller's transform. The radius comes from (0, 1], and reaches 6.6 in f32.
Val normal(DType dtype, const ir::Shape& shape) {
  const DType compute = compute_dtype(dtype);
  const int bits = compute == f64 ? 53 : 31;
  const Val tail = (convert(random_bits(bits, shape), compute) + 0.5) * std::ldexp(1.0, -bits);
  const Val radius = sqrt(-2 * log(tail));
  return radius * map(ir::ScalarOp::Cos, std::numbers::pi * uniform(compute, shape));
}

using Distribution = Val (*)(DType, const ir::Shape&);

Val draw(Distribution distribution, DType dtype, const ir::Shape& shape) {
  if (!is_floating(dtype)) fail("not defined for the dtype {}", name_of(dtype));
  return convert(distribution(dtype, shape), dtype);
}

template <Distribution kDistribution>
Outcome define_draw(const Arguments& a) {
  return draw(kDistribution, a["dtype"].dtype_or(f32), settle(a["size"].extents()));
}

template <Distribution kDistribution>
Outcome define_draw_like(const Arguments& a) {
  const Val model = a["input"].tensor();
  return draw(kDistribution, a["dtype"].dtype_or(model.dtype()), model.shape());
}

Outcome define_randint(const Arguments& a) {
  // randint(high, size) leaves out the first parameter.
  const Value zero = 0;
  const bool is_shifted = a["high"].is_list();
  const bool has_both = a["low"].is_given() && a["high"].is_given() && !is_shifted;
  const Argument low = has_both ? a["low"] : Argument("low", zero);
  const Argument high = is_shifted || !a["high"].is_given() ? a["low"] : a["high"];
  const ir::Shape shape = settle(a[is_shifted ? "high" : "size"].extents());

  const ir::Expr range = high.extent() - low.extent();
  for (const Argument& bound : {low, high}) {
    if (std::abs(example(bound.extent())) >= int64_t{1} << 60) bound.refuse("a bound within 2^60");
  }
  if (!at_most(1, range, "randint has values to choose from")) {
    fail("low, {}, is not below high, {}", example(low.extent()), example(high.extent()));
  }
  const DType dtype = a["dtype"].dtype_or(i64);
  if (dtype != i64) {
    const double most = is_floating(dtype) ? largest_finite(dtype)
                        : dtype == boolean ? 1
                        : dtype == u8      ? 255
                                           : std::ldexp(1, 8 * size_of(dtype) - 1) - 1;
    const double least = dtype == boolean || dtype == u8 ? 0 : -most - is_integer(dtype);
    if (static_cast<double>(example(low.extent())) < least ||
        static_cast<double>(example(high.extent()) - 1) > most) {
      fail("the range from {} to {} does not fit {}", example(low.extent()), example(high.extent()),
           name_of(dtype));
    }
  }
  // Scaling 32 bits favours some values, by at most range / 2^32 of their share.
  const Val offset = at_most(range, 1 << 24, "32 random bits serve the range of randint")
                         ? map(ir::ScalarOp::ShiftRight, random_bits(32, shape) * iota(range), 32)
                         : map(ir::ScalarOp::Remainder, random_bits(63, shape), iota(range));
  return convert(offset + iota(low.extent()), dtype);
}

/// The result, and the mask of what was kept.
std::vector<Val> drop_out(const Arguments& a, bool is_training) {
  const Val x = a["input"].float_tensor();
  const std::optional<double> known = a["p"].literal();
  if (known && !(*known >= 0 && *known <= 1)) a["p"].refuse("a probability from 0 to 1");
  if (!is_training || known == 0) return {x, constant(boolean, 1, x.shape())};

  const DType compute = compute_dtype(x.dtype());
  const Val p = convert(a["p"].operand(), f64);
  const Val keep = uniform(f32, x.shape()) >= convert(p, f32);
  // A product, so that a dropped NaN stays one as in PyTorch.
  const Val scale = choose(keep, convert(1 / (1 - p), compute), 0);
  return {convert(widen(x) * scale, x.dtype()), keep};
}

}  // namespace

OpRows random_ops() {
  return {
      {"rand(*size, dtype=None)", define_draw<uniform>},
      {"randn(*size, dtype=None)", define_draw<normal>},
      {"rand_like(input, dtype=None)", define_draw_like<uniform>},
      {"randn_like(input, dtype=None)", define_draw_like<normal>},
      {"randint(low=None, high=None, size=None, dtype=None)", define_randint},
      {"dropout(input, p=0.5, training=true)",
       [](const Arguments& a) { return drop_out(a, a["training"].flag())[0]; }},
      {"native_dropout(input, p, train=true)",
       [](const Arguments& a) { return drop_out(a, a["train"].flag()); }},
  };
}

}  // namespace polywell::frontend
