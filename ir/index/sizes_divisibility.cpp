// Divisibility, which Sizes records by splitting a symbol: H becomes 8 * H_8.

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/index/sizes.h"
#include "support/error.h"

namespace polywell::ir {
namespace {

/// What divides `divisor` and the whole list, if each symbol is a multiple of its number.
int64_t factor_given(std::span<const Expr> list, int64_t divisor,
                     const std::map<int, int64_t>& multiples) {
  const auto scaled = [&](const Atom& variable) -> std::optional<Expr> {
    const auto found = multiples.find(variable.number);
    if (variable.kind != Atom::Kind::Size || found == multiples.end() || found->second == 1) {
      return std::nullopt;
    }
    return Expr::size(variable.number, variable.name, 1) * found->second;
  };
  for (const Expr& item : list) divisor = std::gcd(divisor, known_factor(substitute(item, scaled)));
  return divisor;
}

}  // namespace

/// Keeps the example's remainder too: an odd W becomes 2 * W_2 - 1.
void Sizes::split_symbol(int symbol, int64_t factor, std::string_view reason) {
  const Symbol whole = symbol_at(symbol);
  const int64_t shortfall = (factor - whole.example % factor) % factor;
  const Expr part = add_symbol(fmt::format("{}_{}", whole.variable.atom()->name, factor),
                               (whole.example + shortfall) / factor,
                               (whole.least + shortfall + factor - 1) / factor);
  symbols_.back().whole = symbol;
  symbols_.back().factor = whole.factor * factor;
  replace(symbol, part * factor - shortfall, reason);
}

/// The most that it could help for each free symbol to be a multiple of.
Sizes::Multiples Sizes::multiples_in(std::span<const Expr> list, int64_t divisor) const {
  // For W // 2 to divide by 4, W must by 8.
  constexpr int64_t kLargest = 1 << 20;
  int64_t inner_divisors = 1;
  Multiples multiples;
  for (const Expr& item : list) {
    for_each_atom(item, [&](const Atom& atom) {
      if (atom.kind == Atom::Kind::Size && !symbol_at(atom.number).definition) {
        multiples[atom.number] = divisor;
      }
      const int64_t inner = atom.kind == Atom::Kind::Div ? atom.right.constant().value_or(1) : 1;
      if (inner <= kLargest / inner_divisors && divisor <= kLargest) {
        inner_divisors = std::lcm(inner_divisors, inner);
      }
    });
  }
  for (auto& [symbol, multiple] : multiples) multiple *= inner_divisors;
  return multiples;
}

/// Given `multiples` that make the list divisible, assumes no more of them than it has to.
void Sizes::assume_fewest(std::span<const Expr> list, int64_t divisor, Multiples multiples,
                          std::string_view reason) {
  std::map<int, std::vector<Expr>> terms_with;
  for (const Expr& item : list) {
    for (const Term& term : item.terms()) {
      const Expr alone = Expr::of({term}, 0);
      for_each_atom(alone, [&](const Atom& atom) {
        if (atom.kind == Atom::Kind::Size) terms_with[atom.number].push_back(alone);
      });
    }
  }
  // Earlier symbols give way first: a batch size changes more often than an inner size does.
  for (auto& entry : multiples) {
    const auto divides = [&] {
      return factor_given(terms_with[entry.first], divisor, multiples) == divisor;
    };
    const auto makes_do_with = [&](int64_t smaller) {
      const int64_t before = std::exchange(entry.second, smaller);
      if (!divides()) entry.second = before;
      return entry.second == smaller;
    };
    if (entry.second == 1 || !divides() || makes_do_with(1)) continue;
    while (entry.second % 2 == 0 && makes_do_with(entry.second / 2)) continue;
  }
  for (const auto& [symbol, multiple] : multiples) {
    if (multiple > 1) split_symbol(symbol, multiple, reason);
  }
}

/// Sizes that do divide deserve a plan of their own.
void Sizes::prefer_indivisible(std::span<const Expr> list, int64_t divisor,
                               std::string_view reason) {
  Expr remainders = 0;
  for (const Expr& item : list) remainders = remainders + resolve(item) % divisor;
  if (example(remainders) > 0) {
    add_guard({remainders - 1, false, false, fmt::format("otherwise {}", reason)});
  }
}

int64_t Sizes::prefer_factor(std::span<const Expr> list, int64_t most, std::string_view reason) {
  const std::vector<Expr> resolved = resolve(list);
  Multiples multiples = multiples_in(resolved, most);
  const int64_t best = factor_given(resolved, most, multiples);
  for (auto& [symbol, multiple] : multiples)
    multiple = std::gcd(multiple, symbol_at(symbol).example);
  bool is_all_or_nothing = false;
  if (factor_given(resolved, best, multiples) < best) {
    is_all_or_nothing = std::erase_if(multiples, [&](const auto& entry) {
                          return symbol_at(entry.first).varies;
                        }) > 0;
  }
  const int64_t factor = factor_given(resolved, best, multiples);
  if (factor > 1) assume_fewest(resolved, factor, std::move(multiples), reason);
  if (factor < best) prefer_indivisible(resolved, is_all_or_nothing ? best : 2 * factor, reason);
  return factor;
}

bool Sizes::prefer_divisible(const Expr& a, int64_t divisor, std::string_view reason) {
  const Expr list[] = {resolve(a)};
  if (factor_given(list, divisor, multiples_in(list, divisor)) < divisor) return false;
  if (assume_multiples(list[0], divisor, reason)) return true;
  prefer_indivisible(list, divisor, reason);
  return false;
}

bool Sizes::assume_multiples(const Expr& a, int64_t divisor, std::string_view reason) {
  const Expr list[] = {resolve(a)};
  Multiples multiples = multiples_in(list, divisor);
  for (auto& [symbol, multiple] : multiples)
    multiple = std::gcd(multiple, symbol_at(symbol).example);
  if (factor_given(list, divisor, multiples) < divisor) return false;
  assume_fewest(list, divisor, std::move(multiples), reason);
  return true;
}

bool Sizes::divisible(const Expr& a, const Expr& divisor, std::string_view reason) {
  const auto is_exact = [&] { return exact_quotient(resolve(a), resolve(divisor)).has_value(); };
  if (example(divisor) <= 0) return false;
  if (is_exact()) return true;
  if (example(a) % example(divisor) != 0) {
    add_guard({resolve(a) % resolve(divisor) - 1, false, false, std::string(reason)});
    return false;
  }

  // Each attempt assumes more than the one before.
  const Expr dividend = resolve(a);
  const Atom* whole = dividend.atom();
  if (!resolve(divisor).constant() && whole != nullptr && whole->is_variable() &&
      !symbol_at(whole->number).definition && !resolve(divisor).uses(dividend)) {
    const Expr count = add_symbol(whole->name + "_part", example(a) / example(divisor), 1);
    replace(whole->number, count * divisor, reason);
    add_guard({count * divisor - symbol_at(whole->number).least, false, true, std::string(reason)});
    return true;
  }
  const int64_t number = pin(divisor, reason);
  if (assume_multiples(a, number, reason)) return true;
  const Expr list[] = {resolve(a)};
  for (const auto& [symbol, multiple] : multiples_in(list, number)) {
    split_symbol(symbol, multiple, reason);
  }
  if (!is_exact()) pin(a, reason);
  return true;
}

}  // namespace polywell::ir
