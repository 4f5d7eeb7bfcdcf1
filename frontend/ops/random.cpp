// Distributions over the graph's random bits. Their formulas decide what a seed gives, so they are
// part of the interface.

#include <cmath>
#include <limits>
#include <numbers>

#include "frontend/dropout.h"
#include "frontend/positions.h"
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
  const Val word = trace.add(ir::Random{trace.take_sequence()}, i32, shape, {});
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

// Three ways from words of random bits to a number below a range, for ranges of growing width.

constexpr int64_t kMostForOneWord = 1 << 24;
constexpr int64_t kMostForRemainder = int64_t{1} << 61;
constexpr double kWordMask = 0xffffffff;

Val high_half(Val x) { return map(ir::ScalarOp::ShiftRight, x, 32) & kWordMask; }

/// Favours some values, by at most range / 2^32 of their share.
Val by_scaling(Val range, Val word) { return high_half(word * range); }

Val by_remainder(Val range, Val first, Val second) {
  const Val bits = map(ir::ScalarOp::ShiftLeft, first & 0x7fffffff, 32) | second;
  return map(ir::ScalarOp::Remainder, bits, range);
}

/// The high half of a product of 128 bits, where a remainder would crowd the range's low end.
/// `range` is read as unsigned.
Val by_wide_scaling(Val range, Val first, Val second) {
  const Val high = high_half(range), low = range & kWordMask;
  const Val middle = first * low + high_half(second * low);
  return first * high + high_half(middle) + high_half(second * high + (middle & kWordMask));
}

/// The least and the greatest value that randint may give.
IntegerLimits drawable(DType dtype) {
  if (!is_floating(dtype)) return limits_of(dtype);
  if (largest_finite(dtype) > 0x1p63) return limits_of(i64);
  const auto most = static_cast<int64_t>(largest_finite(dtype));
  return {-most, most};
}

void check_range(int64_t low, int64_t high, DType dtype) {
  if (low >= high) fail("low, {}, is not below high, {}", low, high);
  if (low < drawable(dtype).least || high - 1 > drawable(dtype).most) {
    fail("the range from {} to {} does not fit {}", low, high, name_of(dtype));
  }
}

Val between_sizes(const ir::Expr& low, const ir::Expr& high, DType dtype, const ir::Shape& shape) {
  const ir::Expr range = high - low;
  check_range(example(low), example(high), dtype);
  at_most(1, range, "randint has values to choose from");
  const Val first = random_bits(32, shape);
  return iota(low) + (at_most(range, kMostForOneWord, "32 random bits serve the range of randint")
                          ? by_scaling(iota(range), first)
                          : by_remainder(iota(range), first, random_bits(32, shape)));
}

/// x, by way of a gather that reports an error unless the condition holds. Both are 0-dim.
Val checked(Val x, Val condition) {
  const Val index = choose(condition, iota(0), -1);
  return drop_axes(gather_along(insert_axes(x, {0}), 0, insert_axes(index, {0})), {0});
}

/// For any integers, also those known only at run time. Gives what `between_sizes` would.
Val between_integers(const Argument& from, const Argument& to, DType dtype,
                     const ir::Shape& shape) {
  for (const Argument& bound : {from, to}) {
    const Val x = bound.operand();
    if (!x.is_scalar || x.dtype() != i64) bound.refuse("an integer");
  }
  Val low = from.operand();
  const Val high = to.operand(), range = high - low;
  if (from.literal() && to.literal()) {
    check_range(from.integer(), to.integer(), dtype);
  } else {
    const auto [least, most] = drawable(dtype);
    low = checked(low, (low < high) & (low >= iota(least)) & (high - 1 <= iota(most)));
  }
  const Val first = random_bits(32, shape), second = random_bits(32, shape);
  return low + choose((range < 0) | (range > iota(kMostForRemainder)),
                      by_wide_scaling(range, first, second),
                      choose(range <= kMostForOneWord, by_scaling(range, first),
                             by_remainder(range, first, second)));
}

Outcome define_randint(const Arguments& a) {
  // randint(high, size) leaves out the first parameter.
  const Value zero = 0;
  const bool is_shifted = a["high"].is_list();
  const bool has_both = a["low"].is_given() && a["high"].is_given() && !is_shifted;
  const Argument low = has_both ? a["low"] : Argument("low", zero);
  const Argument high = is_shifted || !a["high"].is_given() ? a["low"] : a["high"];
  const ir::Shape shape = settle(a[is_shifted ? "high" : "size"].extents());
  const DType dtype = a["dtype"].dtype_or(i64);
  return convert(low.is_exact_extent() && high.is_exact_extent()
                     ? between_sizes(low.extent(), high.extent(), dtype, shape)
                     : between_integers(low, high, dtype, shape),
                 dtype);
}

Outcome define_dropout(const Arguments& a) {
  return drop_out(a["input"].float_tensor(), a["p"], a["training"].flag()).result;
}

Outcome define_native_dropout(const Arguments& a) {
  const Dropout dropout = drop_out(a["input"].float_tensor(), a["p"], a["train"].flag());
  return {dropout.result, dropout.kept};
}

/// Positive and finite, and finest near 0, where the draws that win a race lie.
Val exponential(DType dtype, const ir::Shape& shape) {
  const Val fraction = (convert(random_bits(31, shape), dtype) + 0.5) * 0x1p-31;
  return -log1p(-min(fraction, 1 - 0x1p-24));
}

/// Each class arrives after an exponential time at its own rate, and the first few are drawn.
Val without_replacement(Val weights, const ir::Expr& count) {
  const int axis = weights.rank() - 1;
  if (!at_most(count, weights.shape().back(), "there are enough classes to draw")) {
    fail("{} samples without replacement need as many classes, not {}", example(count),
         example(weights.shape().back()));
  }
  const Val speeds = weights / exponential(weights.dtype(), weights.shape());
  if (count == 1) return reduce(ir::Combiner::ArgMax, speeds, {axis});
  return order(speeds, {.axis = axis, .descending = true, .gives_positions = true}, count);
}

Val with_replacement(Val weights, const ir::Expr& count) {
  const int axis = weights.rank() - 1;
  ir::Shape shape = weights.shape();
  const ir::Expr last = std::exchange(shape.back(), count) - 1;
  // Sums in parallel round differently from class to class. Their running maximum never falls, and
  // leaves a class of no weight no room.
  const Val sums = choose(weights > 0, scan(ir::Recurrence::Sum, weights, axis), 0);
  const Val ends = scan(ir::Recurrence::Max, sums, axis);
  const Val points = uniform(weights.dtype(), settle(shape)) * narrow(ends, axis, last, 1);
  return convert(search_sorted(ends, points, true), i64);
}

Outcome define_multinomial(const Arguments& a) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Val weights = widen(a["input"].float_tensor());
  if (weights.rank() < 1 || weights.rank() > 2 || weights.shape().back() == 0) {
    a["input"].refuse("one or two axes, and at least one class");
  }
  const ir::Expr count = a["num_samples"].extent(), classes = weights.shape().back();
  if (!at_most(1, count, "there are samples")) a["num_samples"].refuse("a positive number");
  const Val drawn = a["replacement"].flag() && count != 1 ? with_replacement(weights, count)
                                                          : without_replacement(weights, count);
  // Weights that are no distribution are reported, as the index -1.
  const Val largest = max_over(choose(weights >= 0, weights, kInfinity), {weights.rank() - 1});
  return checked_positions(choose((largest > 0) & (largest < kInfinity), drawn, -1), classes);
}

OpRow random_op(std::string_view signature, Outcome (*define)(const Arguments&)) {
  return {signature, [define](const Arguments& a) {
            number_draws(a);
            return define(a);
          }};
}

}  // namespace

Dropout drop_out(Val x, const Argument& p, bool is_training) {
  const std::optional<double> known = p.literal();
  if (known && !(*known >= 0 && *known <= 1)) p.refuse("a probability from 0 to 1");
  if (!is_training || known == 0) return {x, constant(boolean, 1, x.shape())};

  const DType compute = compute_dtype(x.dtype());
  const Val share = convert(p.operand(), f64);
  const Val keep = uniform(f32, x.shape()) >= convert(share, f32);
  // A product, so that a dropped NaN stays one as in PyTorch.
  const Val scale = choose(keep, convert(1 / (1 - share), compute), 0);
  return {convert(widen(x) * scale, x.dtype()), keep, scale};
}

void number_draws(const Arguments& a) {
  if (a["first_draw"].is_given()) Trace::current().number_draws_from(a["first_draw"].integer());
}

OpRows random_ops() {
  return {
      random_op("rand(*size, dtype=None, first_draw=None)", define_draw<uniform>),
      random_op("randn(*size, dtype=None, first_draw=None)", define_draw<normal>),
      random_op("rand_like(input, dtype=None, first_draw=None)", define_draw_like<uniform>),
      random_op("randn_like(input, dtype=None, first_draw=None)", define_draw_like<normal>),
      random_op("randint(low=None, high=None, size=None, dtype=None, first_draw=None)",
                define_randint),
      random_op("multinomial(input, num_samples, replacement=false, first_draw=None)",
                define_multinomial),
      random_op("dropout(input, p=0.5, training=true, first_draw=None)", define_dropout),
      random_op("native_dropout(input, p, train=true, first_draw=None)", define_native_dropout),
  };
}

}  // namespace polywell::frontend
