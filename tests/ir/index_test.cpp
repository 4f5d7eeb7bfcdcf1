#include <gtest/gtest.h>

#include <random>

#include "ir/index/shape.h"
#include "ir/index/sizes.h"

namespace polywell::ir {
namespace {

const Expr kN = Expr::size(0, "N", 2);
const Expr kH = Expr::size(1, "H", 2);

TEST(Index, SimplifiesByRanges) {
  const Expr i = Expr::axis(0, kN);
  const Expr j = Expr::axis(1, kH);
  const Expr k = Expr::axis(2, kN * kH * 6);
  const Expr lane = Expr::axis(3, 8);
  const Expr wide = Expr::axis(4, kH + 2);
  const std::pair<Expr, std::string> cases[] = {
      {(i * kH + j) / kH, "i0"},
      {(i * kH + j) % kH, "i1"},
      {(i * (kH + 2) + wide) / (kH + 2), "i0"},
      {(kH - 1 - j) / kH, "0"},
      {(8 * i + lane) / (8 * kH), "i0 // H"},
      {(8 * i + 3) % (8 * kH), "8 * (i0 % H) + 3"},
      {k / kH * kH + k % kH, "i2"},
      {k / kH / 3, "i2 // (3 * H)"},
      {k % kH + k / kH % 3 * kH, "i2 % (3 * H)"},
      {k % (3 * kH) % kH, "i2 % H"},
      {(i * kH - i * kH % 8) % 8, "0"},
      {min(j, kH), "i1"},
      {max(j - kH, 0), "0"},
      {ceil_div(8 * kH, 4), "2 * H"},
  };
  for (const auto& [expr, expected] : cases) EXPECT_EQ(to_string(expr), expected);
}

TEST(Index, FlattenUndoesUnflatten) {
  const Shape shape = {kN, 3, 1, kH + 1, 5};
  const Expr position = Expr::axis(0, product(shape));
  EXPECT_EQ(flatten(unflatten(position, shape), shape), position);
  EXPECT_EQ(unflatten(flatten(identity_index(shape), shape), shape), identity_index(shape));
}

TEST(Index, ProvesOnlyWhatHolds) {
  EXPECT_TRUE(provably_nonnegative(kN * kH - kH - 2));
  EXPECT_FALSE(provably_nonnegative(kN * kH - kH - 3));
  EXPECT_FALSE(provably_nonnegative(kN - kH));
  EXPECT_TRUE(provably_nonnegative(kH - 1 - Expr::axis(0, kH)));
  EXPECT_FALSE(provably_nonnegative(kH - 2 - Expr::axis(0, kH)));
}

/// Builds a random expression together with its value at one point, by plain arithmetic.
class RandomExpr {
 public:
  explicit RandomExpr(unsigned seed) : random_(seed), sizes_{2 + below(5), 2 + below(9)} {
    for (const Expr& extent : {kN, kH, kN * kH * 4, Expr(8)}) {
      axis_values_.push_back(below(value_of(extent)));
      axes_.push_back(Expr::axis(std::ssize(axes_), extent));
    }
  }

  int64_t value_of(const Expr& expr) const {
    return evaluate(expr, [&](const Atom& variable) {
      return (variable.kind == Atom::Kind::Size ? sizes_ : axis_values_)[variable.number];
    });
  }

  std::pair<Expr, int64_t> make(int depth) {
    if (depth == 0) {
      const Expr leaf = below(4) == 0 ? Expr(below(17) - 8) : axes_[below(4)];
      return {leaf, value_of(leaf)};
    }
    const auto [a, x] = make(depth - 1);
    const Expr positives[] = {2, 3, 4, 8, kN, kH, kH * 2, kN * kH, kH + 1};
    const Expr& size = positives[below(std::ssize(positives))];
    const int64_t s = value_of(size);
    const int64_t remainder = (x % s + s) % s;
    switch (below(8)) {
      case 0: return {a * size, x * s};
      case 1: return {a / size, (x - remainder) / s};
      case 2: return {a % size, remainder};
      case 3: return {a / size * size + a % size, x};
      default: break;
    }
    const auto [b, y] = make(static_cast<int>(below(depth)));
    switch (below(6)) {
      case 0: return {min(a, b), std::min(x, y)};
      case 1: return {max(a, b), std::max(x, y)};
      case 2: return {a - b, x - y};
      default: return {a * size + b, x * s + y};
    }
  }

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  std::mt19937 random_;
  std::vector<int64_t> sizes_;
  std::vector<int64_t> axis_values_;
  std::vector<Expr> axes_;
};

void check_random_expressions(unsigned count) {
  for (unsigned seed = 0; seed < count; ++seed) {
    RandomExpr random(seed);
    const auto [expr, value] = random.make(4);
    SCOPED_TRACE(seed);
    ASSERT_EQ(random.value_of(expr), value) << to_string(expr);
    ASSERT_LE(random.value_of(expr.lower()), value);
    ASSERT_GE(random.value_of(expr.upper()), value);
    ASSERT_TRUE(value >= 0 || !provably_nonnegative(expr));
    const Expr rebuilt = substitute(expr, [](const Atom& variable) {
      return std::optional(Expr::of(std::make_shared<const Atom>(variable)));
    });
    ASSERT_EQ(random.value_of(rebuilt), value);
  }
}

TEST(Index, SimplifyingKeepsValuesAndBounds) { check_random_expressions(5000); }
TEST(LongIndex, SimplifyingKeepsValuesAndBounds) { check_random_expressions(100000); }

TEST(Sizes, SmallExamplesAreConstants) {
  Sizes sizes;
  EXPECT_EQ(sizes.symbol("A", 0), Expr(0));
  EXPECT_EQ(sizes.symbol("B", 1), Expr(1));
}

TEST(Sizes, EqualityAndDivisibilityReachTheAlgebra) {
  Sizes sizes;
  const Expr a = sizes.symbol("A", 28);
  const Expr b = sizes.symbol("B", 28);
  const Expr c = sizes.symbol("C", 6);
  ASSERT_TRUE(sizes.equal(a, b, "test"));
  EXPECT_EQ(sizes.resolve(b), a);
  ASSERT_TRUE(sizes.divisible(b * c, 8, "test"));
  EXPECT_EQ(sizes.resolve(a * c) % 8, Expr(0));
  EXPECT_EQ(sizes.describe(a * c), "A * C");
  EXPECT_EQ(sizes.example(sizes.resolve(a * c)), 168);
}

TEST(Sizes, AnswersBecomeGuardsAndTheTightestStays) {
  Sizes sizes;
  const Expr a = sizes.symbol("A", 100);
  EXPECT_TRUE(sizes.at_most(a, 500, "loose"));
  EXPECT_TRUE(sizes.at_most(a, 128, "tight"));
  EXPECT_FALSE(sizes.prefer_at_most(a, 64, "preferred"));
  const std::vector<Guard> guards = sizes.guards();
  ASSERT_EQ(guards.size(), 2);
  EXPECT_EQ(guards[0].value, 128 - a);
  EXPECT_EQ(guards[0].reason, "tight");
  EXPECT_EQ(guards[1].value, a - 65);
  EXPECT_FALSE(guards[1].required);
}

}  // namespace
}  // namespace polywell::ir
