#include "passes/kernel/index_code.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <numeric>

#include "support/error.h"

namespace polywell::passes {
namespace {

using namespace ir;

/// "H * W" becomes H_x_W. Anything more involved is just a size.
std::string identifier_for(std::string text) {
  for (size_t at = text.find(" * "); at != std::string::npos; at = text.find(" * ")) {
    text.replace(at, 3, "_x_");
  }
  const bool is_plain = std::ranges::all_of(
      text, [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; });
  return is_plain && std::isdigit(static_cast<unsigned char>(text[0])) == 0 ? text : "size";
}

/// One summand of `sum = scale_1 * rest_1 + scale_2 * rest_2 + ...`, whose scales are of sizes.
struct Scaled {
  Expr scale;
  Expr rest;
};

/// Adds up the scales of summands whose rests are multiples of one another. The host then sums the
/// sizes before a concatenation's last part, where a kernel would take each as a parameter.
std::vector<Scaled> add_scales(const std::vector<Scaled>& summands) {
  std::vector<std::vector<const Scaled*>> alike;
  std::unordered_map<Expr, size_t> positions;
  const auto multiple_in = [](const Expr& rest) {
    const int64_t leading = rest.constant() ? rest.offset() : rest.terms().front().coefficient;
    return leading < 0 ? -known_factor(rest) : known_factor(rest);
  };
  const auto unit_of = [&](const Expr& rest) {
    return (multiple_in(rest) < 0 ? -rest : rest) / known_factor(rest);
  };
  for (const Scaled& summand : summands) {
    const Expr key = summand.scale == 1 ? 0 : unit_of(summand.rest);
    const auto [found, is_new] = positions.try_emplace(key, alike.size());
    (is_new ? alike.emplace_back() : alike[found->second]).push_back(&summand);
  }
  std::vector<Scaled> result;
  for (const std::vector<const Scaled*>& some : alike) {
    if (some.size() == 1) {
      result.push_back(*some[0]);
      continue;
    }
    std::vector<Term> scales;
    for (const Scaled* summand : some) {
      const Expr scale = summand->scale * multiple_in(summand->rest);
      std::ranges::copy(scale.terms(), std::back_inserter(scales));
    }
    result.push_back({Expr::of(std::move(scales), 0), unit_of(some[0]->rest)});
  }
  return result;
}

std::vector<Scaled> group_by_sizes(const Expr& sum) {
  std::vector<Scaled> groups;
  std::unordered_map<Expr, size_t> positions;
  for (const Term& term : sum.terms()) {
    const auto sizes = std::ranges::find(term.factors, false, &Atom::has_axes);
    const Expr scale = Expr::of({Term{1, {sizes, term.factors.end()}}}, 0);
    const auto [found, is_new] = positions.try_emplace(scale, groups.size());
    Expr& rest = (is_new ? groups.emplace_back(Scaled{scale, 0}) : groups[found->second]).rest;
    rest = rest + Expr::of({Term{term.coefficient, {term.factors.begin(), sizes}}}, 0);
  }
  // The part without sizes goes last, next to the offset.
  std::ranges::stable_partition(groups, [](const Scaled& group) { return group.scale != 1; });
  return add_scales(groups);
}

}  // namespace

Expr IndexCode::variable(ValueId value, const Expr& extent) const {
  if (const auto number = b_.constant_value(value)) return number->integer;
  return Expr::variable(Variable::Register, value, extent);
}

void IndexCode::note_magnitude(const Expr& expr) {
  const Expr terms = expr - expr.offset();
  const auto [known, is_new] = bounds_.try_emplace(terms);
  if (is_new) {
    std::vector<Term> bounds;
    for (const Term& term : terms.terms()) {
      const Expr part = Expr::of({Term{std::abs(term.coefficient), term.factors}}, 0);
      const Expr lower = part.lower();
      const Expr bound = lower == 0 ? part.upper() : max(part.upper(), -lower);
      std::ranges::copy(bound.terms(), std::back_inserter(bounds));
      bounds.push_back({bound.offset(), {}});
    }
    known->second = Expr::of(std::move(bounds), 0);
  }
  const Expr bound = known->second + std::abs(expr.offset());
  const auto alike = std::ranges::find_if(
      magnitudes_, [&](const Expr& old) { return old - old.offset() == bound - bound.offset(); });
  if (alike == magnitudes_.end()) {
    magnitudes_.push_back(bound);
  } else if (alike->offset() < bound.offset()) {
    *alike = bound;
  }
}

ValueId IndexCode::lower(const Expr& expr) {
  note_magnitude(expr);
  return lower_sum(expr);
}

ValueId IndexCode::size_parameter(const Expr& size) {
  const auto [name, is_new] = size_names_.try_emplace(size);
  if (is_new) name->second = identifier_for(sizes_.describe(size));
  return b_.parameter({name->second, {b_.index_type()}}, size);
}

ValueId IndexCode::lower_sum(const Expr& sum) {
  if (sum.constant()) return b_.index_constant(sum.offset());
  if (!sum.has_axes()) return size_parameter(sum);

  ValueId total = b_.index_constant(0);
  for (const auto& [scale, rest] : group_by_sizes(sum)) {
    if (scale != 1) {
      // The host takes the common factor: row * H, not row * 8 * (H / 8).
      const int64_t factor = known_factor(rest);
      const int64_t taken = factor == 1 ? 1 : std::gcd(factor, sizes_.natural_factor(scale));
      const ValueId scaled = rest.constant() ? size_parameter(scale * rest)
                                             : b_.index(IndexOp::Mul, lower_linear(rest / taken),
                                                        size_parameter(scale * taken));
      total = b_.index(IndexOp::Add, total, scaled);
    } else {
      total = b_.index(IndexOp::Add, total, lower_linear(rest));
    }
  }
  return b_.index(sum.offset() < 0 ? IndexOp::Sub : IndexOp::Add, total,
                  b_.index_constant(std::abs(sum.offset())));
}

ValueId IndexCode::lower_linear(const Expr& sum) {
  // Older values first: they belong to outer loops, and their partial sums can be hoisted.
  std::vector<std::pair<ValueId, int64_t>> parts;
  for (const Term& term : sum.terms()) {
    ValueId product = b_.index_constant(1);
    for (const AtomRef& factor : term.factors) {
      product = b_.index(IndexOp::Mul, product, lower_atom(*factor));
    }
    parts.emplace_back(product, term.coefficient);
  }
  std::ranges::sort(parts);
  if (sum.offset() != 0) parts.emplace_back(b_.index_constant(1), sum.offset());

  ValueId total = b_.index_constant(0);
  for (const auto& [value, coefficient] : parts) {
    total = b_.index(coefficient < 0 ? IndexOp::Sub : IndexOp::Add, total,
                     b_.index(IndexOp::Mul, value, b_.index_constant(std::abs(coefficient))));
  }
  return total;
}

ValueId IndexCode::quotient(const Expr& numerator, const Expr& divisor) {
  const ValueId value = lower(numerator);
  const auto divide = [&](ValueId nonnegative) {
    if (divisor.constant()) return b_.index(IndexOp::Div, nonnegative, lower(divisor));
    const std::string name = identifier_for(sizes_.describe(divisor));
    note_magnitude(divisor);
    return b_.emit(
        {.opcode = Opcode::Index,
         .type = {b_.index_type()},
         .operands = {nonnegative,
                      b_.parameter({name + "_magic", {b_.index_type()}}, Magic{divisor, false}),
                      b_.parameter({name + "_shift", {b_.index_type()}}, Magic{divisor, true})},
         .index_op = IndexOp::MagicDiv});
  };
  if (provably_nonnegative(numerator)) return divide(value);
  // The floor of a negative n over d is ~(~n / d).
  const ValueId sign =
      b_.index(IndexOp::ShiftRight, value, b_.index_constant(8 * size_of(b_.index_type()) - 1));
  return b_.index(IndexOp::Xor, divide(b_.index(IndexOp::Xor, value, sign)), sign);
}

ValueId IndexCode::lower_atom(const Atom& atom) {
  if (atom.kind == Atom::Kind::Ranged) {
    ensure(atom.is(Variable::Register), "a variable of the nest reached the kernel");
    return atom.number;
  }
  if (const auto known = atoms_.find(atom.id);
      known != atoms_.end() && b_.in_scope(known->second)) {
    return known->second;
  }
  const auto binary = [&](IndexOp op, const Expr& right) {
    const ValueId left = lower(atom.left);
    return b_.index(op, left, lower(right));
  };
  const uint64_t divisor = atom.right.constant().value_or(0);
  ValueId value = 0;
  if (atom.kind == Atom::Kind::Min || atom.kind == Atom::Kind::Max) {
    value = binary(atom.kind == Atom::Kind::Min ? IndexOp::Min : IndexOp::Max, atom.right);
  } else if (divisor != 0 && provably_nonnegative(atom.left)) {
    value = binary(atom.kind == Atom::Kind::Div ? IndexOp::Div : IndexOp::Mod, atom.right);
  } else if (std::has_single_bit(divisor)) {
    value = atom.kind == Atom::Kind::Div ? binary(IndexOp::ShiftRight, std::countr_zero(divisor))
                                         : binary(IndexOp::And, atom.right - 1);
  } else {
    value = quotient(atom.left, atom.right);
    if (atom.kind == Atom::Kind::Mod) {
      const ValueId whole = b_.index(IndexOp::Mul, value, lower(atom.right));
      value = b_.index(IndexOp::Sub, lower(atom.left), whole);
    }
  }
  return atoms_[atom.id] = value;
}

ValueId IndexCode::test(const Mask& mask) {
  ValueId all = b_.constant(Number::of(boolean, 1));
  for (const Expr& condition : mask) {
    if (provably_nonnegative(condition)) continue;
    // Written as `position < limit`, or `limit <= position`, with a limit made of sizes.
    std::vector<Term> terms;
    std::ranges::copy_if(condition.terms(), std::back_inserter(terms),
                         [](const Term& term) { return term.factors.front()->has_axes; });
    const Expr varying = Expr::of(std::move(terms), 0);
    const bool is_upper = varying.constant() || varying.terms().front().coefficient < 0;
    Expr limit = is_upper ? condition - varying + 1 : varying - condition;
    const Expr position = (is_upper ? -varying : varying) - (limit.constant() ? 0 : limit.offset());
    if (!limit.constant()) limit = limit - limit.offset();
    const ValueId left = lower(is_upper ? position : limit);
    const ValueId right = lower(is_upper ? limit : position);
    all =
        b_.map(ScalarOp::And, {all, b_.map(is_upper ? ScalarOp::Lt : ScalarOp::Le, {left, right})});
  }
  return all;
}

}  // namespace polywell::passes
