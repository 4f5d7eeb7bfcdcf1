// The rules for floor division, modulo, minimum and maximum.

#include <algorithm>
#include <numeric>

#include "ir/index/terms.h"
#include "support/error.h"

namespace polywell::ir {
namespace {

using Kind = Atom::Kind;

/// Stands for the lower bound of an atom of sizes that may be negative.
constexpr int64_t kUnknownSign = -1;

int64_t floor_quotient(int64_t a, int64_t divisor) { return a / divisor - (a % divisor < 0); }

bool provably_below(const Expr& a, const Expr& limit) {
  return provably_nonnegative(limit - 1 - a.upper());
}

bool provably_within(const Expr& a, const Expr& limit) {
  return provably_nonnegative(a) && provably_below(a, limit);
}

std::optional<Term> divide_term(const Term& a, const Term& divisor) {
  if (a.coefficient % divisor.coefficient != 0 ||
      !std::ranges::includes(a.factors, divisor.factors, atom_before)) {
    return std::nullopt;
  }
  Term quotient{a.coefficient / divisor.coefficient, {}};
  std::ranges::set_difference(a.factors, divisor.factors, std::back_inserter(quotient.factors),
                              atom_before);
  return quotient;
}

Term common_divisor(const Term& a, const Term& b) {
  Term common{std::gcd(a.coefficient, b.coefficient), {}};
  std::ranges::set_intersection(a.factors, b.factors, std::back_inserter(common.factors),
                                atom_before);
  return common;
}

/// The largest product that divides every term and the offset.
Term content_of(const Expr& a) {
  Term content = a.offset() != 0 || a.constant() ? Term{a.offset(), {}} : a.terms().front();
  for (const Term& term : a.terms()) content = common_divisor(content, term);
  return content;
}

/// a == quotient * divisor + rest, with as much as is evident moved into the quotient.
struct Division {
  Expr quotient;
  Expr rest;
};

Division long_division(const Expr& a, const Expr& divisor) {
  const auto by_degree = [](const Term& x, const Term& y) {
    return x.factors.size() < y.factors.size();
  };
  const Term leading = divisor.constant() ? Term{divisor.offset(), {}}
                                          : *std::ranges::max_element(divisor.terms(), by_degree);
  Division result{0, a};
  if (divisor.constant()) {
    result.quotient = floor_quotient(a.offset(), divisor.offset());
    result.rest = a - result.quotient * divisor;
  }
  // A divisor of several terms leaves new ones behind, which may divide in turn.
  constexpr int kRounds = 4;
  for (int round = 0; round < kRounds; ++round) {
    std::vector<Term> found;
    for (const Term& term : result.rest.terms()) {
      if (auto quotient = divide_term(term, leading)) found.push_back(*std::move(quotient));
    }
    if (found.empty()) break;
    const Expr part = Expr::of(std::move(found), 0);
    result = {result.quotient + part, result.rest - part * divisor};
  }
  return result;
}

/// a == unit * high + low, where `unit` divides the divisor and `low` lies in [0, unit), so that
/// `low` cannot change the quotient.
struct Digits {
  Expr unit;
  Expr high;
  Expr low;
};

std::optional<Digits> split_low_digit(const Expr& a, const Expr& divisor) {
  const Term content = content_of(divisor);
  std::vector<Expr> tried = {1, divisor};
  for (const Term& term : a.terms()) {
    const Expr unit = to_expr(common_divisor(content, term));
    if (std::ranges::count(tried, unit) > 0 || !provably_nonnegative(unit - 1)) continue;
    tried.push_back(unit);
    const auto [high, low] = long_division(a, unit);
    if (provably_within(low, unit)) return Digits{unit, high, low};
    if (provably_within(low + unit, unit)) return Digits{unit, high - 1, low + unit};
  }
  return std::nullopt;
}

/// The quotient, where the range of `a` leaves only one.
std::optional<Expr> sole_quotient(const Expr& a, const Expr& divisor) {
  if (provably_within(a, divisor)) return 0;
  if (provably_within(a + divisor, divisor)) return -1;
  if (!a.has_axes()) return std::nullopt;
  const Expr quotient = a.lower() / divisor;
  return quotient == a.upper() / divisor ? std::optional(quotient) : std::nullopt;
}

const Atom* sole_factor(const Term& term, Kind kind) {
  const bool matches = term.factors.size() == 1 && term.factors.front()->kind == kind;
  return matches ? term.factors.front().get() : nullptr;
}

/// A term of the form `1 * atom`.
const Atom* find_plain(const Expr& a, Kind kind) {
  for (const Term& term : a.terms()) {
    const Atom* atom = sole_factor(term, kind);
    if (atom != nullptr && term.coefficient == 1) return atom;
  }
  return nullptr;
}

Expr to_expr(const Atom& atom) { return Expr::of(std::make_shared<const Atom>(atom)); }

Expr binary_atom(Kind kind, const Expr& left, const Expr& right) {
  Atom atom{.kind = kind, .left = left, .right = right};
  atom.has_axes = left.has_axes() || right.has_axes();
  if (kind == Kind::Mod) {
    if (atom.has_axes) atom.upper = right - 1;
  } else if (atom.has_axes) {
    atom.lower = apply(kind, left.lower(), right.lower());
    atom.upper = apply(kind, left.upper(), right.upper());
  } else {
    const int64_t a = std::max(least_value(left).value_or(kUnknownSign), kUnknownSign);
    const int64_t b = std::max(least_value(right).value_or(kUnknownSign), kUnknownSign);
    const bool by_symbol = kind == Kind::Div && !right.constant();
    atom.lower = by_symbol ? std::min<int64_t>(a, 0) : apply(kind, a, b);
  }
  return make_atom(std::move(atom));
}

bool is_digit(const Term& term) {
  const Atom& first = *term.factors.front();
  return first.has_axes && (first.kind == Kind::Div || first.kind == Kind::Mod);
}

bool has_power(const Expr& a) {
  return std::ranges::any_of(a.terms(), [](const Term& term) {
    return std::ranges::adjacent_find(term.factors, {}, &Atom::id) != term.factors.end();
  });
}

/// The quotient of a numerator from which `long_division` takes nothing.
Expr reduced_quotient(const Expr& a, const Expr& divisor) {
  if (const auto quotient = sole_quotient(a, divisor)) return *quotient;
  if (const auto digits = split_low_digit(a, divisor)) {
    return digits->high / *exact_quotient(divisor, digits->unit);
  }
  // (k + x / d) / e is (k * d + x) / (d * e). With digits in k, or with a power for d,
  // a chain of views would multiply its divisors up without end.
  if (const Atom* inner = find_plain(a, Kind::Div);
      inner != nullptr && std::ranges::count_if(a.terms(), is_digit) <= 1 &&
      (a.terms().size() == 1 || !has_power(inner->right))) {
    return ((a - to_expr(*inner)) * inner->right + inner->left) / (inner->right * divisor);
  }
  if (const Atom* inner = a.atom(); inner != nullptr && inner->kind == Kind::Mod) {
    if (const auto count = exact_quotient(inner->right, divisor)) {
      return (inner->left / divisor) % *count;
    }
  }
  return binary_atom(Kind::Div, a, divisor);
}

/// The terms of `sum` without those of `part`, if it has them all.
std::optional<Expr> remove_terms(const Expr& sum, const Expr& part) {
  std::vector<Term> terms(sum.terms().begin(), sum.terms().end());
  for (const Term& term : part.terms()) terms.push_back({-term.coefficient, term.factors});
  const Expr rest = Expr::of(std::move(terms), sum.offset() - part.offset());
  const bool had_all = rest.terms().size() + part.terms().size() == sum.terms().size();
  return had_all ? std::optional(rest) : std::nullopt;
}

/// Joins the term `low`, a multiple of x % d, with the digit above it.
std::optional<Expr> join_digits(const Expr& sum, const Term& low) {
  const Expr& x = low.factors.front()->left;
  const Expr& d = low.factors.front()->right;
  const Expr scale = to_expr(Term{low.coefficient, {low.factors.begin() + 1, low.factors.end()}});
  const Expr others = *remove_terms(sum, to_expr(low));
  const Expr quotient = x / d;
  if (const auto rest = remove_terms(others, scale * d * quotient)) return *rest + scale * x;

  // x % d + d * ((k + x / d) % e) is (k * d + x) % (d * e).
  for (const Term& term : others.terms()) {
    const AtomRef& high = term.factors.front();
    if (high->kind != Kind::Mod) continue;
    const auto k = remove_terms(high->left, quotient);
    const auto rest = k ? remove_terms(others, scale * d * Expr::of(high)) : std::nullopt;
    if (rest) return *rest + scale * ((*k * d + x) % (d * high->right));
  }
  return std::nullopt;
}

Expr extreme(Kind kind, const Expr& a, const Expr& b) {
  const Expr difference = a - b;
  if (provably_nonnegative(difference)) return kind == Kind::Max ? a : b;
  if (provably_nonnegative(-difference)) return kind == Kind::Max ? b : a;
  return a.id() < b.id() ? binary_atom(kind, b, a) : binary_atom(kind, a, b);
}

void check_divisor(const Expr& divisor) {
  ensure(!divisor.has_axes() && divisor.constant().value_or(1) > 0,
         "an index is divided by something other than a positive size");
}

}  // namespace

Expr operator/(const Expr& a, const Expr& divisor) {
  check_divisor(divisor);
  if (divisor == 1) return a;
  if (a.constant() && divisor.constant()) return floor_quotient(a.offset(), divisor.offset());
  const auto [quotient, rest] = long_division(a, divisor);
  return quotient + reduced_quotient(rest, divisor);
}

Expr operator%(const Expr& a, const Expr& divisor) {
  check_divisor(divisor);
  if (divisor == 1) return 0;
  Expr rest = long_division(a, divisor).rest;
  if (rest.constant() && divisor.constant()) return rest;
  if (const auto quotient = sole_quotient(rest, divisor)) return rest - *quotient * divisor;
  if (const auto digits = split_low_digit(rest, divisor)) {
    return digits->unit * (digits->high % *exact_quotient(divisor, digits->unit)) + digits->low;
  }
  for (const Term& term : rest.terms()) {
    // An inner modulo by a multiple of the divisor changes nothing. Under a factor it stays, or a
    // chain of views would multiply its factors up without end.
    const Atom* inner = std::abs(term.coefficient) == 1 ? sole_factor(term, Kind::Mod) : nullptr;
    if (inner != nullptr && exact_quotient(inner->right, divisor)) {
      return (*remove_terms(rest, to_expr(term)) + inner->left * term.coefficient) % divisor;
    }
  }
  return binary_atom(Kind::Mod, rest, divisor);
}

Expr ceil_div(const Expr& a, const Expr& divisor) {
  if (const auto quotient = exact_quotient(a, divisor)) return *quotient;
  return (a + divisor - 1) / divisor;
}

Expr min(const Expr& a, const Expr& b) { return extreme(Kind::Min, a, b); }
Expr max(const Expr& a, const Expr& b) { return extreme(Kind::Max, a, b); }

std::optional<Expr> exact_quotient(const Expr& a, const Expr& divisor) {
  if (divisor == 0) return std::nullopt;
  if (a == divisor) return 1;
  const auto [quotient, rest] = long_division(a, divisor);
  return rest == 0 ? std::optional(quotient) : std::nullopt;
}

Expr apply(Atom::Kind kind, const Expr& left, const Expr& right) {
  switch (kind) {
    case Kind::Div: return left / right;
    case Kind::Mod: return left % right;
    case Kind::Min: return min(left, right);
    case Kind::Max: return max(left, right);
    case Kind::Size:
    case Kind::Ranged: break;
  }
  internal_error("a variable has no operands");
}

Expr recombine(const Expr& sum) {
  if (std::ranges::count_if(sum.terms(), is_digit) < 2) return sum;
  for (const Term& term : sum.terms()) {
    if (!is_digit(term) || term.factors.front()->kind != Kind::Mod) continue;
    if (const auto joined = join_digits(sum, term)) return *joined;
  }
  return sum;
}

}  // namespace polywell::ir
