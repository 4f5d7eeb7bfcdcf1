#include "frontend/gradient/shifts.h"

#include <algorithm>
#include <map>

#include "frontend/trace_state.h"

namespace polywell::frontend {
namespace {

using namespace ir;

/// How a value depends on the shift m: it has a term `times * m`, or a factor `exp(times * m)`.
struct Dependence {
  enum class Kind : uint8_t { Term, Factor, Unknown };

  Kind kind = Kind::Unknown;
  int times = 1;
  Index index;  ///< Of m, in terms of the value's axes.

  bool operator==(const Dependence&) const = default;
};
using enum Dependence::Kind;

/// Nothing for a value that does not depend on it.
using Finding = std::optional<Dependence>;

/// For a + sign * b of terms, or a * b^sign of factors.
Finding combined(Dependence::Kind kind, const Finding& a, const Finding& b, int sign) {
  if ((a && a->kind != kind) || (b && b->kind != kind) || (a && b && a->index != b->index)) {
    return Dependence{};
  }
  const int times = (a ? a->times : 0) + sign * (b ? b->times : 0);
  return times == 0 ? Finding() : Dependence{kind, times, (a ? a : b)->index};
}

/// A factor that is the same along a sum is a factor of the sum. `kept` has the sum's axes in place
/// of the operand's, and 0 for those that it is over.
Finding summed(Finding factor, const Index& kept, AxisSet over) {
  if (!factor) return factor;
  const auto varies = [&](const Expr& position) { return (axes_in(position) & over) != 0; };
  if (factor->kind != Factor || std::ranges::any_of(factor->index, varies)) return Dependence{};
  factor->index = composed(factor->index, kept);
  return factor;
}

Finding through_map(ScalarOp op, const std::vector<Finding>& operands) {
  using enum ScalarOp;
  const Finding &first = operands[0], &last = operands.back();
  const auto turned = [&](Dependence::Kind from, Dependence::Kind to) {
    return first->kind == from ? Dependence{to, first->times, first->index} : Dependence{};
  };
  switch (op) {
    case Cast: return first;
    case Add:
    case Sub:
      if (first == last && first->kind == Factor) return first;
      return combined(Term, first, last, op == Add ? 1 : -1);
    case Neg: return first->kind == Factor ? first : combined(Term, {}, first, -1);
    case Mul:
    case Div: return combined(Factor, first, last, op == Mul ? 1 : -1);
    case Reciprocal: return combined(Factor, {}, first, -1);
    case Exp: return turned(Term, Factor);
    case Log: return turned(Factor, Term);
    default: return Dependence{};
  }
}

Finding through(const Graph& graph, const Node& node, const std::vector<Finding>& operands) {
  Index own = identity_index(graph.sizes.resolve(node.shape));
  if (const Map* map = node.as<Map>()) return through_map(map->op, operands);
  if (const Reindex* view = node.as<Reindex>(); view != nullptr && view->valid.empty()) {
    Finding seen = operands[0];
    seen->index = composed(seen->index, graph.sizes.resolve(view->index));
    return seen;
  }
  if (const Reduce* sum = node.as<Reduce>(); sum != nullptr && sum->combiner == Combiner::Sum) {
    for (const int axis : sum->axes) own.insert(own.begin() + axis, 0);
    return summed(operands[0], own, set_of(sum->axes));
  }
  if (const Dot* dot = node.as<Dot>(); dot != nullptr && !operands[1]) {
    const int kept = static_cast<int>(graph[node.operands[0]].shape.size()) - dot->depth;
    return summed(operands[0], own, ~(only(kept) - 1));
  }
  return Dependence{};
}

}  // namespace

bool is_only_a_shift(const Trace& trace, NodeId shift, const std::vector<NodeId>& results) {
  const Graph& graph = trace.graph();
  const NodeId last = std::ranges::max(results);
  if (shift > last) return false;
  std::map<NodeId, Dependence> found = {
      {shift, {Term, 1, identity_index(graph.sizes.resolve(graph[shift].shape))}}};
  for (NodeId id = shift + 1; id <= last; ++id) {
    // What no gradient passes through counts as a constant.
    const GradientRule* rule = trace.rule_of(id);
    if (!is_floating(graph[id].dtype) || (rule != nullptr && !*rule)) continue;
    std::vector<Finding> operands;
    for (const NodeId operand : graph[id].operands) {
      operands.push_back(found.contains(operand) ? Finding(found[operand]) : std::nullopt);
    }
    if (std::ranges::none_of(operands, &Finding::has_value)) continue;
    if (Finding own = through(graph, graph[id], operands)) found[id] = *std::move(own);
  }
  return std::ranges::none_of(results, [&](NodeId id) { return found.contains(id); });
}

}  // namespace polywell::frontend
