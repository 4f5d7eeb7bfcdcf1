#include "passes/nest/online.h"

#include <limits>
#include <map>

namespace polywell::passes {
namespace {

using namespace ir;
using Value = LoopNest::Value;
using Kind = Value::Kind;

/// A sum over a function of `x - centre`.
struct Match {
  Fold fold;
  int x;
  int centre;
  Precision precision;
};

class OnlineRewriter {
 public:
  OnlineRewriter(const LoopNest& nest, bool fast)
      : old_(nest), fast_(fast), varying_(varying_axes(nest)), sweeps_(sweeps_before(nest)) {}

  LoopNest rewrite() {
    std::map<int, Match> matches;
    std::map<std::pair<int, Fold>, Match> by_leader;
    for (int value = 0; value < std::ssize(old_.values); ++value) {
      if (const std::optional<Match> found = match_sum(old_[value])) {
        matches.emplace(value, *found);
        by_leader.emplace(std::pair(found->x, found->fold == Fold::ExpSum ? Fold::Max : Fold::Sum),
                          *found);
      }
    }
    if (matches.empty()) return old_;

    result_ = {old_.axes, {}, old_.stores};
    for (int id = 0; id < std::ssize(old_.values); ++id) {
      Value value = old_[id];
      const auto leader = is_row_reduction(value) ? by_leader.find({value.operands[0], value.fold})
                                                  : by_leader.end();
      if (const auto found = matches.find(id); found != matches.end()) {
        renumbered_.push_back(finish(found->second));
      } else if (leader != by_leader.end()) {
        renumbered_.push_back(part_of(leader->second, 0));
      } else {
        for (int& operand : value.operands) operand = renumbered_[operand];
        renumbered_.push_back(result_.add(std::move(value)));
      }
      result_.values[renumbered_.back()].node = old_[id].node;
    }
    for (LoopNest::Store& store : result_.stores) store.value = renumbered_[store.value];
    result_.rewrite_exprs([&](const Expr& expr) { return renumber_positions(expr); });
    return std::move(result_);
  }

 private:
  static bool is_row_reduction(const Value& value) {
    return value.kind == Kind::Reduce && value.span == Span::Row;
  }

  static bool is_op(const Value& value, ScalarOp op) {
    return value.kind == Kind::Map && value.op == op;
  }

  std::optional<Match> match_sum(const Value& sum) const {
    if (!is_row_reduction(sum) || sum.fold != Fold::Sum || !is_floating(sum.dtype)) return {};
    const Value& term = old_[sum.operands[0]];
    const bool is_square = is_op(term, ScalarOp::Mul) && term.operands[0] == term.operands[1];
    if (!is_square && !is_op(term, ScalarOp::Exp)) return {};
    const Value& difference = old_[term.operands[0]];
    if (!is_op(difference, ScalarOp::Sub)) return {};
    const auto is_centre = [&](int centre, int x) {
      return (varying_[centre] & axes_of(old_, Span::Column)) == 0 && sweeps_[centre] > sweeps_[x];
    };
    int x = difference.operands[0];
    int centre = difference.operands[1];
    if (is_square && is_centre(x, centre)) std::swap(x, centre);
    if (!is_centre(centre, x)) return {};
    const bool is_fast = fast_ && sum.dtype == f32;
    return Match{is_square ? Fold::Moments : Fold::ExpSum, x, centre,
                 is_fast ? Precision::Fast : term.precision};
  }

  int part_of(const Match& match, int part) {
    return result_.add({.kind = Kind::Reduce,
                        .dtype = old_[match.x].dtype,
                        .operands = {renumbered_[match.x]},
                        .precision = match.precision,
                        .fold = match.fold,
                        .immediate = part});
  }

  int finish(const Match& match) {
    const DType dtype = old_[match.x].dtype;
    const auto map = [&](ScalarOp op, std::vector<int> operands) {
      return result_.add(
          {.kind = Kind::Map, .dtype = dtype, .operands = std::move(operands), .op = op});
    };
    const int centre = renumbered_[match.centre];
    const int first = part_of(match, 0);
    const int second = part_of(match, 1);
    if (match.fold == Fold::Moments) {
      const int count = part_of(match, 2);
      const int distance = map(ScalarOp::Sub, {map(ScalarOp::Div, {first, count}), centre});
      return map(ScalarOp::Fma, {map(ScalarOp::Mul, {distance, distance}), count, second});
    }
    // The terms were taken relative to the maximum, or to the nearest finite number.
    const auto limit = [&](double sign) {
      const double largest =
          dtype == f32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
      return result_.add(
          {.kind = Kind::Constant, .dtype = dtype, .number = Number::of(dtype, sign * largest)});
    };
    const int base = map(ScalarOp::Min, {map(ScalarOp::Max, {first, limit(-1)}), limit(1)});
    return map(ScalarOp::Mul, {second, map(ScalarOp::Exp, {map(ScalarOp::Sub, {base, centre})})});
  }

  Expr renumber_positions(const Expr& expr) const {
    return substitute(expr, [&](const Atom& variable) -> std::optional<Expr> {
      const int position = variable.number - LoopNest::kFirstPosition;
      if (variable.kind != Atom::Kind::Axis || position < 0) return std::nullopt;
      return Expr::axis(LoopNest::kFirstPosition + renumbered_[position], variable.left);
    });
  }

  const LoopNest& old_;
  bool fast_;
  std::vector<AxisSet> varying_;
  std::vector<int> sweeps_;
  LoopNest result_;
  std::vector<int> renumbered_;
};

}  // namespace

LoopNest use_online_forms(const LoopNest& nest, bool fast) {
  return OnlineRewriter(nest, fast).rewrite();
}

}  // namespace polywell::passes
