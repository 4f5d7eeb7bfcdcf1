#include "ir/sizes.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "ir/index_terms.h"
#include "support/error.h"

namespace polywell::ir {
namespace {

bool is_product_of_symbols(const Term& term) {
  return std::ranges::all_of(term.factors, [](const AtomRef& atom) { return atom->is_variable(); });
}

}  // namespace

Expr Sizes::add_symbol(std::string name, int64_t example, int64_t least) {
  Expr variable = Expr::size(std::ssize(symbols_), std::move(name), least);
  symbols_.push_back({variable, example, least});
  return variable;
}

Expr Sizes::symbol(std::string name, int64_t example) {
  return example < 2 ? Expr(example) : add_symbol(std::move(name), example, 2);
}

Expr Sizes::opaque(std::string name, const Expr& value) {
  Expr variable = add_symbol(std::move(name), example(value), 1);
  symbols_.back().definition = value;
  return variable;
}

Expr Sizes::resolve(const Expr& expr) const {
  if (!has_replacements_ || expr.constant()) return expr;
  return substitute(expr, [&](const Atom& variable) -> std::optional<Expr> {
    if (variable.kind == Atom::Kind::Size) {
      const std::optional<Expr>& replacement = symbols_[variable.number].replacement;
      return replacement ? std::optional(resolve(*replacement)) : std::nullopt;
    }
    const Expr extent = resolve(variable.left);
    if (extent == variable.left) return std::nullopt;
    return Expr::axis(variable.number, extent);
  });
}

std::vector<Expr> Sizes::resolve(std::span<const Expr> list) const {
  std::vector<Expr> resolved;
  resolved.reserve(list.size());
  for (const Expr& item : list) resolved.push_back(resolve(item));
  return resolved;
}

int64_t Sizes::example(const Expr& expr) const {
  return evaluate(expr, [&](const Atom& variable) {
    ensure(variable.kind == Atom::Kind::Size, "an axis has no example value");
    return symbols_[variable.number].example;
  });
}

void Sizes::add_guard(Guard guard) {
  if (!guard.value.constant()) guards_.push_back(std::move(guard));
}

bool Sizes::replace_symbol_in(const Expr& zero) {
  // The newest symbol gives way, so that the names of the first arguments survive.
  for (size_t k = zero.terms().size(); k-- > 0;) {
    const Term& term = zero.terms()[k];
    const Atom& atom = *term.factors.front();
    if (term.factors.size() != 1 || !atom.is_variable()) continue;
    Symbol& symbol = symbols_[atom.number];
    const Expr rest = (to_expr(term) - zero) * (term.coefficient < 0 ? -1 : 1);
    const std::optional<Expr> value = exact_quotient(rest, std::abs(term.coefficient));
    if (!value || symbol.definition || value->uses(symbol.variable) ||
        !std::ranges::all_of(value->terms(), is_product_of_symbols)) {
      continue;
    }
    symbol.replacement = *value;
    has_replacements_ = true;
    add_guard({*value - symbol.least, false, true, atom.name + " is neither 0 nor 1"});
    return true;
  }
  return false;
}

bool Sizes::equal(const Expr& a, const Expr& b, std::string_view reason) {
  if (a == b) return true;
  const Expr difference = resolve(a - b);
  const int64_t value = example(difference);
  if (value != 0) {
    add_guard({(value > 0 ? difference : -difference) - 1, false, true, std::string(reason)});
  } else if (!replace_symbol_in(difference)) {
    add_guard({difference, true, true, std::string(reason)});
  }
  return value == 0;
}

bool Sizes::decide_at_most(const Expr& a, const Expr& b, bool required, std::string_view reason) {
  const Expr slack = b - a;
  const bool holds = example(slack) >= 0;
  add_guard({holds ? slack : -slack - 1, false, required, std::string(reason)});
  return holds;
}

bool Sizes::at_most(const Expr& a, const Expr& b, std::string_view reason) {
  return decide_at_most(a, b, true, reason);
}

bool Sizes::prefer_at_most(const Expr& a, const Expr& b, std::string_view reason) {
  return decide_at_most(a, b, false, reason);
}

void Sizes::make_divisible(const Term& term, int64_t divisor) {
  int64_t missing = divisor / std::gcd(term.coefficient, divisor);
  // Later symbols are inner sizes, which change less often than a batch size does.
  for (size_t k = term.factors.size(); k-- > 0 && missing > 1;) {
    const int number = term.factors[k]->number;
    const Symbol old = symbols_[number];
    const int64_t factor = std::gcd(old.example, missing);
    if (factor == 1 || old.replacement || old.definition) continue;
    const Expr part = add_symbol(fmt::format("{}_{}", term.factors[k]->name, factor),
                                 old.example / factor, (old.least + factor - 1) / factor);
    symbols_.back().factor = old.factor * factor;
    symbols_[number].replacement = part * factor;
    has_replacements_ = true;
    missing /= factor;
  }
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
  if (!resolve(divisor).constant() && dividend.atom() != nullptr &&
      dividend.atom()->is_variable()) {
    const Expr count =
        add_symbol(dividend.atom()->name + "_part", example(a) / example(divisor), 1);
    Symbol& whole = symbols_[dividend.atom()->number];
    if (!whole.definition && !resolve(divisor).uses(dividend)) {
      whole.replacement = count * divisor;
      add_guard({count * divisor - whole.least, false, true, std::string(reason)});
      return has_replacements_ = true;
    }
    pin(count, reason);
  }
  const int64_t number = pin(divisor, reason);
  for (size_t k = 0; k < resolve(a).terms().size(); ++k) {
    const Term term = resolve(a).terms()[k];
    if (is_product_of_symbols(term)) make_divisible(term, number);
  }
  if (!is_exact()) pin(a, reason);
  return true;
}

int64_t Sizes::pin(const Expr& expr, std::string_view reason) {
  for_each_atom(resolve(expr), [&](const Atom& atom) {
    if (atom.kind != Atom::Kind::Size) return;
    Symbol& symbol = symbols_[atom.number];
    if (symbol.definition) {
      add_guard({*symbol.definition - symbol.example, true, true, std::string(reason)});
    }
    symbol.replacement = symbol.example;
    has_replacements_ = true;
  });
  return example(expr);
}

std::string Sizes::describe(const Expr& expr) const {
  // Undoes each `old = factor * part`, newest first: 8 * H_8 reads as H, and H_8 as H // 8.
  Expr result = resolve(expr);
  for (size_t k = symbols_.size(); k-- > 0 && !result.constant();) {
    const Symbol& old = symbols_[k];
    if (!old.replacement || old.replacement->constant()) continue;
    const int64_t factor = known_factor(*old.replacement);
    const Expr part = *old.replacement / factor;
    if (factor == 1 || part.atom() == nullptr || !result.uses(part)) continue;
    Expr multiples;
    for (const Term& term : result.terms()) {
      if (to_expr(term).uses(part)) multiples = multiples + to_expr(term);
    }
    const std::optional<Expr> count = exact_quotient(multiples, *old.replacement);
    if (count) result = result - multiples + *count * old.variable;
    result = substitute(result, [&](const Atom& variable) {
      return variable.id == part.atom()->id ? std::optional(old.variable / factor) : std::nullopt;
    });
  }
  return to_string(result);
}

int64_t Sizes::natural_factor(const Expr& product) const {
  int64_t factor = 1;
  for_each_atom(product, [&](const Atom& atom) {
    if (atom.kind == Atom::Kind::Size) factor *= symbols_[atom.number].factor;
  });
  return factor;
}

std::vector<Guard> Sizes::guards() const {
  std::vector<Guard> result;
  std::map<std::tuple<Fingerprint, bool, bool>, size_t> by_terms;
  for (Guard guard : guards_) {
    guard.value = resolve(guard.value);
    if (guard.is_equality ? guard.value == 0 : provably_nonnegative(guard.value)) continue;
    // Of inequalities that differ in a constant, the tightest implies the rest.
    const Expr key = guard.is_equality ? guard.value : guard.value - guard.value.offset();
    const auto [found, is_new] =
        by_terms.try_emplace({key.id(), guard.is_equality, guard.required}, result.size());
    if (is_new) {
      result.push_back(std::move(guard));
    } else if (guard.value.offset() < result[found->second].value.offset()) {
      result[found->second] = std::move(guard);
    }
  }
  return result;
}

}  // namespace polywell::ir
