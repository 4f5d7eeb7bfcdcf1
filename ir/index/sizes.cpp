#include "ir/index/sizes.h"

#include <algorithm>
#include <map>

#include "ir/index/terms.h"
#include "support/error.h"

namespace polywell::ir {
namespace {

bool is_product_of_symbols(const Term& term) {
  return std::ranges::all_of(term.factors, [](const AtomRef& atom) { return atom->is_variable(); });
}

}  // namespace

Sizes Sizes::draft() const {
  ensure(base_ == nullptr, "a draft is copied, not drafted again");
  Sizes draft;
  draft.base_ = this;
  draft.inherited_ = std::ssize(symbols_);
  draft.has_replacements_ = has_replacements_;
  draft.has_preferred_pins_ = has_preferred_pins_;
  return draft;
}

void Sizes::commit(Sizes draft) {
  ensure(draft.base_ == this && draft.inherited_ == std::ssize(symbols_), "a draft is out of date");
  for (auto& [number, symbol] : draft.edited_) symbols_[number] = std::move(symbol);
  std::ranges::move(draft.symbols_, std::back_inserter(symbols_));
  std::ranges::move(draft.guards_, std::back_inserter(guards_));
  has_replacements_ = draft.has_replacements_;
  has_preferred_pins_ = draft.has_preferred_pins_;
}

const Sizes::Symbol& Sizes::symbol_at(int number) const {
  if (number >= inherited_) return symbols_[number - inherited_];
  const auto edited = edited_.find(number);
  return edited != edited_.end() ? edited->second : base_->symbols_[number];
}

Sizes::Symbol& Sizes::edit(int number) {
  if (number >= inherited_) return symbols_[number - inherited_];
  return edited_.try_emplace(number, base_->symbols_[number]).first->second;
}

Expr Sizes::add_symbol(std::string name, int64_t example, int64_t least) {
  Expr variable = Expr::size(inherited_ + std::ssize(symbols_), std::move(name), least);
  symbols_.push_back({variable, example, least});
  return variable;
}

Expr Sizes::symbol(std::string name, int64_t example) {
  if (example >= 2) return add_symbol(std::move(name), example, 2);
  // It is kept only so that the assumption can be listed by name.
  add_symbol(std::move(name), example, example);
  symbols_.back().replacement = example;
  symbols_.back().reason = "sizes of 0 and 1 are constants";
  return example;
}

void Sizes::replace(int symbol, const Expr& value, std::string_view reason) {
  edit(symbol).replacement = value;
  edit(symbol).reason = reason;
  has_replacements_ = true;
  if (symbol_at(symbol).varies) let_vary(value);
}

bool Sizes::is_opaque(const Expr& expr) const {
  const Atom* atom = expr.atom();
  return atom != nullptr && atom->kind == Atom::Kind::Size && symbol_at(atom->number).definition;
}

void Sizes::let_vary(const Expr& expr) {
  for_each_atom(resolve(expr), [&](const Atom& atom) {
    if (atom.kind == Atom::Kind::Size) edit(atom.number).varies = true;
  });
}

bool Sizes::varies(const Expr& expr) const {
  bool found = false;
  for_each_atom(resolve(expr), [&](const Atom& atom) {
    found |= atom.kind == Atom::Kind::Size && symbol_at(atom.number).varies;
  });
  return found;
}

Expr Sizes::opaque(std::string name, const Expr& value) {
  Expr variable = add_symbol(std::move(name), example(value), 1);
  symbols_.back().definition = value;
  symbols_.back().varies = varies(value);
  return variable;
}

Expr Sizes::resolve(const Expr& expr) const {
  if (!has_replacements_ || expr.constant()) return expr;
  return substitute(expr, [&](const Atom& variable) -> std::optional<Expr> {
    if (variable.kind == Atom::Kind::Size) {
      const std::optional<Expr>& replacement = symbol_at(variable.number).replacement;
      return replacement ? std::optional(resolve(*replacement)) : std::nullopt;
    }
    const Expr extent = resolve(variable.left);
    if (extent == variable.left) return std::nullopt;
    return Expr::variable(variable.variable, variable.number, extent);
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
    return symbol_at(variable.number).example;
  });
}

std::optional<std::string> Sizes::take_examples(const std::map<int, int64_t>& values) {
  for (const auto& [number, value] : values) {
    if (value < symbols_[number].least) return "sizes of 0 and 1 are constants";
    symbols_[number].example = value;
  }
  for (Symbol& symbol : symbols_) {
    if (symbol.replacement) symbol.example = example(resolve(symbol.variable));
  }
  std::optional<std::string> broken;
  std::erase_if(guards_, [&](const Guard& guard) {
    const int64_t value = example(guard.value);
    const bool fails = guard.is_equality ? value != 0 : value < 0;
    if (fails && guard.required) broken = guard.reason;
    return fails;
  });
  return broken;
}

void Sizes::add_guard(Guard guard) {
  if (!guard.value.constant()) guards_.push_back(std::move(guard));
}

bool Sizes::replace_symbol_in(const Expr& zero, std::string_view reason) {
  // The newest symbol gives way, so that the names of the first arguments survive.
  for (size_t k = zero.terms().size(); k-- > 0;) {
    const Term& term = zero.terms()[k];
    const Atom& atom = *term.factors.front();
    if (term.factors.size() != 1 || !atom.is_variable()) continue;
    const Symbol& symbol = symbol_at(atom.number);
    const Expr rest = (to_expr(term) - zero) * (term.coefficient < 0 ? -1 : 1);
    const std::optional<Expr> value = exact_quotient(rest, std::abs(term.coefficient));
    if (!value || symbol.definition || value->uses(symbol.variable) ||
        !std::ranges::all_of(value->terms(), is_product_of_symbols)) {
      continue;
    }
    replace(atom.number, *value, reason);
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
  } else if (!replace_symbol_in(difference, reason)) {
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

bool Sizes::prefer_pinned(const Expr& expr, std::string_view reason) {
  if (resolve(expr).constant()) return true;
  if (varies(expr)) return false;
  pin(expr, fmt::format("{}; other sizes take a general plan", reason));
  return has_preferred_pins_ = true;
}

int64_t Sizes::pin(const Expr& expr, std::string_view reason) {
  for_each_atom(resolve(expr), [&](const Atom& atom) {
    if (atom.kind != Atom::Kind::Size) return;
    const Symbol& symbol = symbol_at(atom.number);
    if (symbol.definition) {
      add_guard({*symbol.definition - symbol.example, true, true, std::string(reason)});
    }
    replace(atom.number, symbol.example, reason);
  });
  return example(expr);
}

std::string Sizes::describe(const Expr& expr) const {
  // Undoes each `whole = factor * part`, newest first: 8 * H_8 reads as H, and H_8 as H // 8.
  Expr result = resolve(expr);
  while (true) {
    int newest = -1;
    for_each_atom(result, [&](const Atom& atom) {
      if (atom.kind != Atom::Kind::Size || symbol_at(atom.number).whole < 0) return;
      newest = std::max(newest, atom.number);
    });
    if (newest < 0) return to_string(result);

    const Expr& part = symbol_at(newest).variable;
    const Symbol& whole = symbol_at(symbol_at(newest).whole);
    const int64_t factor = symbol_at(newest).factor / whole.factor;
    const Expr multiple = whole.variable - whole.replacement->offset();
    std::vector<Term> terms;
    std::ranges::copy_if(result.terms(), std::back_inserter(terms),
                         [&](const Term& term) { return to_expr(term).uses(part); });
    const Expr parts = Expr::of(std::move(terms), 0);
    if (const auto count = exact_quotient(parts, part * factor)) {
      result = result - parts + *count * multiple;
    }
    result = substitute(result, [&](const Atom& variable) {
      return variable.id == part.atom()->id ? std::optional(multiple / factor) : std::nullopt;
    });
  }
}

int64_t Sizes::natural_factor(const Expr& product) const {
  int64_t factor = 1;
  for_each_atom(product, [&](const Atom& atom) {
    if (atom.kind == Atom::Kind::Size) factor *= symbol_at(atom.number).factor;
  });
  return factor;
}

std::vector<Guard> Sizes::guards() const {
  // Of inequalities that differ in a constant, the tightest implies the rest.
  const auto key_of = [](const Guard& guard, bool required) {
    const Expr terms = guard.is_equality ? guard.value : guard.value - guard.value.offset();
    return std::tuple(terms.id(), guard.is_equality, required);
  };
  std::vector<Guard> tightest;
  std::map<std::tuple<Fingerprint, bool, bool>, size_t> positions;
  for (Guard guard : guards_) {
    guard.value = resolve(guard.value);
    if (guard.is_equality ? guard.value == 0 : provably_nonnegative(guard.value)) continue;
    const auto [found, is_new] =
        positions.try_emplace(key_of(guard, guard.required), tightest.size());
    if (is_new) {
      tightest.push_back(std::move(guard));
    } else if (guard.value.offset() < tightest[found->second].value.offset()) {
      tightest[found->second] = std::move(guard);
    }
  }
  std::vector<Guard> result;
  std::ranges::copy_if(tightest, std::back_inserter(result), [&](const Guard& guard) {
    const auto requirement = positions.find(key_of(guard, true));
    return guard.required || requirement == positions.end() ||
           guard.value.offset() < tightest[requirement->second].value.offset();
  });
  return result;
}

}  // namespace polywell::ir
