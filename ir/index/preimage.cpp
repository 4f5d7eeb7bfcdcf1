#include "ir/index/preimage.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace polywell::ir {
namespace {

/// While they are unknown, the view's axes are variables of this kind.
constexpr Variable kUnknown = Variable::Position;

/// `value` lies from `low` to `high`. Those have no unknowns, and span at most `width` numbers.
struct Constraint {
  Expr value;
  Expr low;
  Expr high;
  Expr width = 1;
};

/// A term with unknowns.
struct Multiple {
  Expr factor;
  Expr part;
};

std::vector<int> unknowns_in(const Expr& expr) {
  std::vector<int> unknowns;
  for_each_atom(expr, [&](const Atom& atom) {
    if (atom.is(kUnknown)) unknowns.push_back(atom.number);
  });
  return unknowns;
}

/// Peels each constraint down to an unknown. A copy of it goes on with the other side of each
/// minimum or maximum.
class Solver {
 public:
  Solver(const Shape& view, const Index& index, const std::vector<Expr>& valid, const Shape& source,
         Sizes& sizes)
      : view_(view), source_(source), sizes_(sizes), solved_(view.size()) {
    Index unknowns;
    for (const Expr& extent : view) {
      unknowns.push_back(Expr::variable(kUnknown, static_cast<int>(unknowns.size()), extent));
    }
    found_.valid = composed(valid, unknowns);
    const Index at = identity_index(source);
    for (size_t k = index.size(); k-- > 0;) {
      pending_.push_back({substitute_axes(index[k], unknowns), at[k], at[k]});
    }
  }

  void solve(std::vector<Preimage>& cases) && {
    while (!pending_.empty()) {
      const Constraint next = pending_.back();
      pending_.pop_back();
      peel_sum(next, cases);
    }
    for (int axis = 0; axis < std::ssize(view_); ++axis) {
      choose_freely(axis);
      found_.element.push_back(*solved_[axis]);
    }
    for (Expr& condition : found_.valid) condition = known(condition);
    const auto never_holds = [](const Expr& value) { return provably_nonnegative(-1 - value); };
    if (std::ranges::none_of(found_.valid, never_holds)) cases.push_back(std::move(found_));
  }

 private:
  Expr known(const Expr& expr) const {
    return substitute(expr, [&](const Atom& variable) {
      return variable.is(kUnknown) ? solved_[variable.number] : std::nullopt;
    });
  }

  Expr choice(const Expr& count) {
    if (count == 1) return 0;
    found_.choices.push_back(count);
    return Expr::axis(static_cast<int>(source_.size() + found_.choices.size()) - 1, count);
  }

  void choose_freely(int axis) {
    if (!solved_[axis]) solved_[axis] = choice(view_[axis]);
  }

  /// Tries the constraint again, with a choice for each unknown of `part`.
  void enumerate(const Expr& part, const Constraint& constraint) {
    for (const int axis : unknowns_in(part)) choose_freely(axis);
    pending_.push_back(constraint);
  }

  void require_between(const Expr& low, const Expr& value, const Expr& high) {
    found_.valid.push_back(value - low);
    found_.valid.push_back(high - value);
  }

  /// The term with unknowns that moves the sum furthest, if there is one.
  std::optional<Multiple> leading_term(const Expr& sum) const {
    std::optional<Multiple> leader;
    int64_t furthest = -1;
    for (const Term& term : sum.terms()) {
      Multiple each{term.coefficient, 1};
      for (const AtomRef& factor : term.factors) {
        Expr& product = factor->has_axes ? each.part : each.factor;
        product = product * Expr::of(factor);
      }
      if (unknowns_in(each.part).empty()) continue;
      const Expr reach = each.factor * (each.part.upper() - each.part.lower());
      if (const int64_t distance = std::abs(sizes_.example(reach)); distance > furthest) {
        furthest = distance;
        leader = each;
      }
    }
    return leader;
  }

  void peel_sum(const Constraint& constraint, std::vector<Preimage>& cases) {
    auto [sum, low, high, width] = constraint;
    sum = known(sum);
    const std::optional<Multiple> leader = leading_term(sum);
    if (!leader) return require_between(low, sum, high);
    auto [factor, part] = *leader;
    if (part.atom() == nullptr || sizes_.example(factor) == 0) return enumerate(part, constraint);

    Expr rest = sum - factor * part;
    if (!sizes_.at_most(1, factor, "a view runs forwards")) {
      sizes_.at_most(factor, -1, "a view runs backwards");
      factor = -factor;
      rest = -rest;
      low = -std::exchange(high, -low);
    }
    if (unknowns_in(rest).empty()) {
      return peel_atom(
          {part, ceil_div(low - rest, factor), (high - rest) / factor, ceil_div(width, factor)},
          cases);
    }
    // As with the digits of a number, a rest that is less than one step is a remainder.
    if (width != 1 || !provably_nonnegative(factor - 1 - rest.upper() + rest.lower())) {
      return enumerate(rest, constraint);
    }
    const Expr digit = (low - rest.lower()) / factor;
    const Expr remainder = rest.lower() + (low - rest.lower()) % factor;
    pending_.push_back({rest, remainder, remainder + high - low});
    pending_.push_back({part, digit, digit});
  }

  void peel_atom(const Constraint& constraint, std::vector<Preimage>& cases) {
    const auto& [value, low, high, width] = constraint;
    const Atom& atom = *value.atom();
    const Expr &left = atom.left, &right = atom.right;
    if (atom.is_variable()) {
      const Expr element = low + choice(width);
      solved_[atom.number] = element;
      found_.valid.push_back(high - element);
      require_between(0, element, view_[atom.number] - 1);
    } else if (atom.kind == Atom::Kind::Div) {
      pending_.push_back({left, low * right, (high + 1) * right - 1, width * right});
    } else if (atom.kind == Atom::Kind::Mod) {
      const Expr remainder = low + choice(width), least = left.lower();
      require_between(0, remainder, min(high, right - 1));
      const Expr turn = choice(ceil_div(left.upper() - least + 1, right));
      const Expr dividend = least + (remainder - least) % right + turn * right;
      pending_.push_back({left, dividend, dividend});
    } else {
      Solver other = *this;
      other.take_side(constraint, right, left, 1);
      std::move(other).solve(cases);
      take_side(constraint, left, right, 0);
    }
  }

  /// Where a minimum or a maximum is `side`, which beats `loser` by at least `margin`.
  void take_side(Constraint constraint, const Expr& side, const Expr& loser, int margin) {
    const bool is_max = constraint.value.atom()->kind == Atom::Kind::Max;
    found_.valid.push_back((is_max ? side - loser : loser - side) - margin);
    constraint.value = side;
    pending_.push_back(constraint);
    if (side.has_axes()) return;
    // A clamp: all that lies beyond the bound reads the same element.
    const Expr low = is_max ? loser.lower() : side + margin;
    const Expr high = is_max ? side - margin : loser.upper();
    pending_.push_back({loser, low, high, max(high - low + 1, 1)});
  }

  const Shape& view_;
  const Shape& source_;
  Sizes& sizes_;
  std::vector<std::optional<Expr>> solved_;
  std::vector<Constraint> pending_;
  Preimage found_;
};

}  // namespace

std::vector<Preimage> preimages(const Shape& view, const Index& index,
                                const std::vector<Expr>& valid, const Shape& source, Sizes& sizes) {
  std::vector<Preimage> cases;
  Solver(view, index, valid, source, sizes).solve(cases);
  return cases;
}

}  // namespace polywell::ir
