#include "passes/graph/simplify.h"

#include <algorithm>
#include <unordered_map>

#include "ir/index/axis_set.h"
#include "passes/graph/constants.h"
#include "passes/graph/iotas.h"
#include "passes/graph/rewrite.h"
#include "support/error.h"
#include "support/overloaded.h"

namespace polywell::passes {
namespace {

using namespace ir;

/// Composing views that do not cancel doubles their index each time, so stop while it is readable.
constexpr int kMaxComposedAtoms = 64;

/// Counts each atom as often as it would be written, and gives up once `budget` is spent.
void spend_on_atoms(const Expr& expr, int& budget) {
  for (const Term& term : expr.terms()) {
    for (const AtomRef& atom : term.factors) {
      if (atom->is_variable() || --budget < 0) continue;
      spend_on_atoms(atom->left, budget);
      spend_on_atoms(atom->right, budget);
    }
  }
}

/// `inner`, with the index of an outer view in place of its axes; nothing if that is too large.
std::optional<Index> compose(const Index& inner, const Index& outer) try {
  Index composed;
  int budget = kMaxComposedAtoms;
  for (const Expr& position : inner) {
    spend_on_atoms(composed.emplace_back(substitute_axes(position, outer)), budget);
  }
  return budget >= 0 ? std::optional(std::move(composed)) : std::nullopt;
} catch (const IndexOverflow&) {
  return std::nullopt;
}

bool has_no_elements(const Node& node) { return std::ranges::count(node.shape, 0) > 0; }

void settle_small_sizes(Graph& graph) {
  for (const Node& node : graph.nodes) {
    for (const Expr& size : node.shape) {
      if (size.constant()) continue;
      if (graph.sizes.example(size) <= 1) {
        graph.sizes.pin(size, "an axis has at most one element");
      } else if (!provably_nonnegative(size - 1)) {
        graph.sizes.at_most(1, size, "an axis is not empty");
      }
    }
  }
}

Fingerprint key_of(const Node& node) {
  Hasher hasher;
  const auto add_all = [&](const std::vector<Expr>& list) {
    hasher.add(list.size());
    for (const Expr& item : list) hasher.add(item.id());
  };
  hasher.add(node.operation.index()).add(static_cast<uint64_t>(node.dtype)).add(node.round);
  add_all(node.shape);
  for (const NodeId operand : node.operands) hasher.add(operand);
  match(
      node.operation, [&](const Input& input) { hasher.add(input.position); },
      [&](const ScalarInput& input) { hasher.add(input.position); },
      [&](const Constant& constant) {
        for (const Number& element : constant.elements) hasher.add(element.bits());
      },
      [&](const Iota& iota) { hasher.add(iota.value.id()); },
      [&](const Random& random) { hasher.add(random.sequence); },
      [&](const Map& map) { hasher.add(static_cast<uint64_t>(map.op)); },
      [&](const Reindex& reindex) {
        add_all(reindex.index);
        add_all(reindex.valid);
      },
      [&](const Gather& gather) { hasher.add(gather.axis).add(int(gather.bounds)); },
      [&](const Scatter& scatter) {
        add_all(scatter.index);
        hasher.add(set_of(scatter.axes)).add(int(scatter.bounds)).add(scatter.may_collide);
        hasher.add(scatter.collides_in_runs);
        if (scatter.combiner) hasher.add(int(*scatter.combiner));
      },
      [&](const Scan& scan) { hasher.add(int(scan.recurrence)).add(scan.axis); },
      [&](const Order& order) {
        hasher.add(order.axis).add(order.descending).add(order.gives_positions);
      },
      [&](const Sort& sort) { hasher.add(sort.axis).add(sort.period).add(sort.is_bitonic); },
      [&](const Dot& dot) { hasher.add(dot.batch).add(dot.depth); }, [](const Weight&) {},
      [&](const Reduce& reduce) {
        hasher.add(static_cast<uint64_t>(reduce.combiner)).add(reduce.is_product);
        for (const int axis : reduce.axes) hasher.add(axis);
      },
      [&](const External& external) {
        hasher.add(reinterpret_cast<uintptr_t>(external.callee.get())).add(external.result);
      });
  return hasher.finish();
}

class Simplifier {
 public:
  NodeId operator()(Graph& result, Node node) {
    graph_ = &result;

    const std::string name = node.name;
    const NodeId id = simplify(std::move(node));
    if (result[id].name.empty()) result.nodes[id].name = name;
    return id;
  }

 private:
  const Node& at(NodeId id) const { return (*graph_)[id]; }

  NodeId intern(Node node) {
    const auto [found, is_new] = known_.try_emplace(key_of(node), graph_->size());
    if (is_new) graph_->add(std::move(node));
    return found->second;
  }

  NodeId become(Node node, Operation operation, std::vector<NodeId> operands = {}) {
    node.operation = std::move(operation);
    node.operands = std::move(operands);
    return simplify(std::move(node));
  }

  NodeId filled(const Node& like, Number number) {
    return intern({Constant{{number}}, number.dtype, like.shape, {}, like.origin});
  }

  std::optional<Number> uniform_value(NodeId id) const {
    const Constant* constant = at(id).as<Constant>();
    if (constant == nullptr || constant->elements.size() != 1) return std::nullopt;
    return constant->elements.front();
  }

  NodeId simplify(Node node) {
    if (node.as<Input>() != nullptr || node.as<External>() != nullptr) return intern(node);
    if (has_no_elements(node)) return filled(node, Number::of(node.dtype, 0));
    if (node.as<Iota>() != nullptr) return simplify_iota(node);
    if (node.as<Map>() != nullptr) return simplify_map(std::move(node));
    if (node.as<Reindex>() != nullptr) return simplify_view(std::move(node));
    if (node.as<Reduce>() != nullptr) return simplify_reduction(std::move(node));
    if (node.as<Scatter>() != nullptr && has_no_elements(at(node.operands[1]))) {
      return node.operands[0];
    }
    if (const auto axis = sequence_axis(node); axis && node.shape[*axis] == 1) {
      return node.operands[0];
    }
    trust_bytes(node);
    if (node.as<Gather>() != nullptr && has_no_elements(at(node.operands[0]))) {
      fail("{}: every index is out of range, since the indexed axis is empty",
           node.origin ? node.origin->op : "gather");
    }
    return intern(std::move(node));
  }

  /// A byte is a position within any axis of 256 elements, as of a table or a histogram.
  void trust_bytes(Node& node) const {
    const auto is_within = [&](NodeId positions, const Expr& size) {
      while (at(positions).as<Reindex>() != nullptr && at(positions).operands.size() == 1) {
        positions = at(positions).operands[0];
      }
      return at(positions).is(ScalarOp::Cast) && at(at(positions).operands[0]).dtype == u8 &&
             provably_nonnegative(size - 256);
    };
    if (Gather* gather = std::get_if<Gather>(&node.operation)) {
      if (is_within(node.operands[1], at(node.operands[0]).shape[gather->axis]))
        gather->bounds = Bounds::Trusted;
    } else if (Scatter* scatter = std::get_if<Scatter>(&node.operation);
               scatter && scatter->axes.size() == 1) {
      if (is_within(node.operands[Scatter::kFirstPositions], node.shape[scatter->axes[0]]))
        scatter->bounds = Bounds::Trusted;
    }
  }

  NodeId simplify_iota(const Node& node) {
    const Expr& value = node.as<Iota>()->value;
    if (node.dtype == boolean && provably_nonnegative(value)) {
      return filled(node, Number::of(boolean, 1));
    }
    if (node.dtype == boolean && provably_nonnegative(-value - 1)) {
      return filled(node, Number::of(boolean, 0));
    }
    return value.constant() ? filled(node, Number::of_integer(i64, value.offset())) : intern(node);
  }

  NodeId simplify_map(Node node) {
    const ScalarOp op = node.as<Map>()->op;
    std::vector<NodeId>& operands = node.operands;
    std::vector<Number> numbers;
    for (const NodeId operand : operands) {
      if (const auto number = uniform_value(operand)) numbers.push_back(*number);
    }
    if (numbers.size() == operands.size()) {
      if (const auto result = evaluate_constant(op, node.dtype, numbers))
        return filled(node, *result);
    }
    if (const std::optional<Iota> iota = as_iota(*graph_, node)) return become(node, *iota);
    if (info(op).is(kCommutes) && key_order(operands[1]) < key_order(operands[0])) {
      std::swap(operands[0], operands[1]);
    }

    const Node& first = at(operands[0]);
    const std::optional<Number> last = uniform_value(operands.back());
    const bool is_conversion = op == ScalarOp::Cast || op == ScalarOp::Bitcast;
    if (is_conversion && first.dtype == node.dtype) return operands[0];
    if (op == ScalarOp::Cast && first.is(op) &&
        is_lossless(at(first.operands[0]).dtype, first.dtype)) {
      return become(node, Map{op}, first.operands);
    }
    if (op == ScalarOp::Cast && undoes_widening_behind_view(node)) {
      return become(node, first.operation, at(first.operands[0]).operands);
    }
    if (op == ScalarOp::Where) {
      if (const auto condition = uniform_value(operands[0])) {
        return operands[condition->integer != 0 ? 1 : 2];
      }
      if (operands[1] == operands[2]) return operands[1];
    }
    if (last && leaves_unchanged(op, *last)) return operands[0];
    if (const auto inverse = last && op == ScalarOp::Div ? exact_reciprocal(*last) : std::nullopt) {
      return become(node, Map{ScalarOp::Mul}, {operands[0], filled(node, *inverse)});
    }
    return intern(std::move(node));
  }

  bool undoes_widening_behind_view(const Node& cast) const {
    const Node& view = at(cast.operands[0]);
    if (view.as<Reindex>() == nullptr || view.operands.size() > 1) return false;
    const Node& wide = at(view.operands[0]);
    return wide.is(ScalarOp::Cast) && at(wide.operands[0]).dtype == cast.dtype &&
           is_lossless(cast.dtype, wide.dtype);
  }

  /// Constants go last.
  std::pair<bool, NodeId> key_order(NodeId id) const { return {uniform_value(id).has_value(), id}; }

  static bool leaves_unchanged(ScalarOp op, const Number& right) {
    if (op == ScalarOp::Mul || op == ScalarOp::Div) return right.value() == 1;
    // Adding a float zero turns -0 into +0.
    return right.bits() == 0 &&
           (op == ScalarOp::Sub || (op == ScalarOp::Add && !is_floating(right.dtype)));
  }

  NodeId simplify_view(Node node) {
    auto& view = std::get<Reindex>(node.operation);

    const Node& source = at(node.operands[0]);
    const auto never_holds = [](const Expr& valid) { return provably_nonnegative(-valid - 1); };
    if (has_no_elements(source) || std::ranges::any_of(view.valid, never_holds)) {
      return node.operands.at(1);
    }
    std::erase_if(view.valid, provably_nonnegative);
    if (view.valid.empty()) node.operands.resize(1);

    if (const Reindex* inner = source.as<Reindex>(); inner != nullptr && inner->valid.empty()) {
      if (std::optional<Index> composed = compose(inner->index, view.index)) {
        view.index = *std::move(composed);
        node.operands[0] = source.operands[0];
        return simplify_view(std::move(node));
      }
    }
    if (!view.valid.empty()) return intern(std::move(node));
    if (const auto number = uniform_value(node.operands[0])) return filled(node, *number);
    if (const Iota* iota = source.as<Iota>()) {
      const std::optional<Index> value = compose({iota->value}, view.index);
      if (value) return become(node, Iota{value->front()});
    }
    const bool changes_nothing =
        source.shape == node.shape &&
        flatten(view.index, node.shape) == flatten(identity_index(node.shape), node.shape);
    return changes_nothing ? node.operands[0] : intern(std::move(node));
  }

  NodeId simplify_reduction(Node node) {
    const Reduce reduce = *node.as<Reduce>();
    const Node& source = at(node.operands[0]);
    if (has_no_elements(source)) return filled(node, identity_of(reduce.combiner, node.dtype));
    if (std::ranges::any_of(reduce.axes, [&](int axis) { return source.shape[axis] != 1; })) {
      return intern(std::move(node));
    }
    if (finds_position(reduce.combiner)) return filled(node, Number::of(i64, 0));
    Index index = identity_index(node.shape);
    for (const int axis : reduce.axes) index.insert(index.begin() + axis, 0);
    return become(node, Reindex{std::move(index)}, node.operands);
  }

  Graph* graph_ = nullptr;
  std::unordered_map<Fingerprint, NodeId> known_;
};

}  // namespace

Graph simplify(const Graph& graph) {
  Graph settled = remove_dead_nodes(graph);
  settle_small_sizes(settled);
  settled = resolve_sizes(std::move(settled));
  Simplifier simplifier;
  Graph result = rewrite(
      settled, [&](Graph& into, Node node, NodeId) { return simplifier(into, std::move(node)); });
  return remove_dead_nodes(result);
}

}  // namespace polywell::passes
