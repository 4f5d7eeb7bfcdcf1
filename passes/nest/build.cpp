#include "passes/nest/build.h"

#include <algorithm>
#include <unordered_map>

#include "passes/nest/axes.h"
#include "support/error.h"
#include "support/overloaded.h"

namespace polywell::passes {
namespace {

using namespace ir;
using Value = LoopNest::Value;
using Kind = Value::Kind;

Fingerprint key_of(const Value& value) {
  Hasher hasher;
  hasher.add(fingerprint_of_work(value)).add(static_cast<uint64_t>(value.buffer));
  // Loads that differ only in their masks meet under one key, so that one can serve for another.
  if (value.kind == Kind::Load) return hasher.finish();
  for (const Expr& condition : value.mask) hasher.add(condition.id());
  return hasher.finish();
}

class NestBuilder {
 public:
  NestBuilder(const Graph& graph, const BoundGroup& group, const std::vector<bool>& is_host,
              std::vector<std::string>& errors)
      : graph_(graph), group_(group), is_host_(is_host), errors_(errors) {}

  LoopNest build() {
    nest_.axes = group_.axes;
    for (const BoundGroup::Write& write : group_.writes) {
      const Placement& placement = group_.placements.at(write.node);
      const Access access{write.node, own_index(graph_, placement), placement.access.mask};
      nest_.stores.push_back({value_at(access), write.view.buffer, offset_in(write.view, access),
                              access.mask, placement.span, write.node});
    }
    nest_.rewrite_exprs([&](const Expr& expr) { return graph_.sizes.resolve(expr); });
    for (LoopNest::Axis& axis : nest_.axes) axis.extent = graph_.sizes.resolve(axis.extent);
    normalize_axes(nest_);
    return std::move(nest_);
  }

 private:
  static Expr offset_in(const View& view, const Access& access) {
    return view.offset + dot(access.index, view.strides);
  }

  int add(Value value) {
    const auto depend_on_position = [&](const Atom& atom) {
      const int position = atom.number - LoopNest::kFirstPosition;
      if (atom.kind == Atom::Kind::Axis && position >= 0) value.operands.push_back(position);
    };
    for_each_atom(value.expr, depend_on_position);
    for (const Expr& condition : value.mask) for_each_atom(condition, depend_on_position);

    std::vector<int>& alike = by_key_[key_of(value)];
    for (const int known : alike) {
      if (std::ranges::includes(value.mask, nest_[known].mask, {}, &Expr::id, &Expr::id)) {
        return known;
      }
    }
    return alike.emplace_back(nest_.add(std::move(value)));
  }

  int choose(Mask condition, int if_true, int if_false, NodeId node) {
    if (if_true == if_false) return if_true;
    std::ranges::sort(condition, {}, &Expr::id);
    const int test = add({.kind = Kind::Test, .dtype = boolean, .mask = std::move(condition)});
    return add({.kind = Kind::Map,
                .dtype = nest_[if_true].dtype,
                .operands = {test, if_true, if_false},
                .op = ScalarOp::Where,
                .node = node});
  }

  int value_at(const Access& access) {
    const Fingerprint key = access.key();
    if (const auto known = by_access_.find(key); known != by_access_.end()) return known->second;
    const int value = compute(access);
    return by_access_[key] = value;
  }

  int compute(const Access& access) {
    const NodeId id = access.node;
    const Node& node = graph_[id];
    if (const auto read = group_.reads.find(id); read != group_.reads.end()) {
      return add({.kind = Kind::Load,
                  .dtype = node.dtype,
                  .expr = offset_in(read->second, access),
                  .mask = access.mask,
                  .buffer = read->second.buffer,
                  .node = id});
    }
    if (is_host_[id]) return add({.kind = Kind::Host, .dtype = node.dtype, .node = id});
    return match(
        node.operation,
        [&](const Constant& constant) {
          const Expr position = flatten(access.index, node.shape);
          if (std::ssize(constant.elements) <= kMostSelectedElements) {
            return select(constant.elements, position);
          }
          return add({.kind = Kind::Lookup, .dtype = node.dtype, .expr = position, .node = id});
        },
        [&](const Iota& iota) {
          const Expr value = ir::substitute_axes(iota.value, access.index);
          if (node.dtype == boolean) {
            return add({.kind = Kind::Test, .dtype = boolean, .mask = {value}, .node = id});
          }
          return add({.kind = Kind::Iota, .dtype = i64, .expr = value, .node = id});
        },
        [&](const Random& random) {
          return add({.kind = Kind::Random,
                      .dtype = i32,
                      .expr = flatten(access.index, node.shape),
                      .immediate = random.stream,
                      .node = id});
        },
        [&](const Map& map) {
          Value value{.kind = Kind::Map,
                      .dtype = node.dtype,
                      .op = map.op,
                      .precision = map.precision,
                      .node = id};
          for (const NodeId operand : node.operands) {
            value.operands.push_back(value_at({operand, access.index, access.mask}));
          }
          return add(std::move(value));
        },
        [&](const Reindex&) {
          const ViewAccess view = look_through(node, access);
          if (!view.source) return value_at(*view.alternative);
          const int source = value_at(*view.source);
          return view.alternative ? choose(view.condition, source, value_at(*view.alternative), id)
                                  : source;
        },
        [&](const Gather& gather) { return compute_gather(node, gather, access); },
        [&](const Reduce& reduce) { return compute_reduction(reduce, group_.placements.at(id)); },
        [&](const auto&) -> int { internal_error("a group needs a value that nothing stored"); });
  }

  /// A binary search among the elements of a literal.
  int select(std::span<const Number> elements, const Expr& position) {
    if (elements.size() == 1) {
      return add({.kind = Kind::Constant, .dtype = elements[0].dtype, .number = elements[0]});
    }
    const int64_t half = std::ssize(elements) / 2;
    const int low = select(elements.first(half), position);
    return choose({half - 1 - position}, low, select(elements.subspan(half), position - half), -1);
  }

  int compute_gather(const Node& node, const Gather& gather, const Access& access) {
    const Expr& size = graph_[node.operands[0]].shape[gather.axis];
    const int position = add({.kind = Kind::Position,
                              .dtype = i64,
                              .operands = {value_at({node.operands[1], access.index, access.mask})},
                              .expr = size,
                              .mask = access.mask,
                              .immediate = error_code(node, gather),
                              .node = access.node});
    // An axis of size 1 has no variable, and its position must be checked all the same.
    const int element = value_at(look_through(node, access, nest_.position_variable(position)));
    if (std::ranges::count(needed_by(nest_, {element}), position) > 0) return element;
    return add({.kind = Kind::Map,
                .dtype = node.dtype,
                .operands = {element, position},
                .op = ScalarOp::Cast});
  }

  int error_code(const Node& node, const Gather& gather) {
    const Expr& size = graph_[node.operands[0]].shape[gather.axis];
    std::string message = fmt::format("{}: an index is out of range for an axis of size {}",
                                      node.origin ? node.origin->op : "gather", to_string(size));
    if (node.origin && node.origin->line > 0) {
      message = fmt::format("{}:{}: {}", node.origin->file, node.origin->line, message);
    }
    const int known = std::ranges::find(errors_, message) - errors_.begin();
    if (known == std::ssize(errors_)) errors_.push_back(std::move(message));
    return known + 1;
  }

  int compute_reduction(const Reduce& reduce, const Placement& placement) {
    Value value{.kind = Kind::Reduce,
                .dtype = graph_[placement.node].dtype,
                .operands = {value_at(placement.access)},
                .fold = static_cast<Fold>(reduce.combiner),
                .span = placement.span,
                .node = placement.node};
    if (reduce.contracts) value.op = ScalarOp::Fma;
    if (placement.span == Span::Column) {
      value.operands = {
          nest_.add({.kind = Kind::Map, .dtype = value.dtype, .operands = value.operands})};
    }
    if (reduce.combiner >= Combiner::ArgMax) {
      Expr position = 0;
      for (const int axis : reduce.axes) {
        position =
            position * graph_[placement.access.node].shape[axis] + placement.access.index[axis];
      }
      value.operands.push_back(add({.kind = Kind::Iota, .dtype = i64, .expr = position}));
      value.immediate = 1;
    }
    return add(std::move(value));
  }

  const Graph& graph_;
  const BoundGroup& group_;
  const std::vector<bool>& is_host_;
  std::vector<std::string>& errors_;
  LoopNest nest_;
  std::unordered_map<Fingerprint, int> by_access_;
  std::unordered_map<Fingerprint, std::vector<int>> by_key_;
};

}  // namespace

Fingerprint fingerprint_of_work(const Value& value) {
  const bool is_its_node = value.kind == Kind::Host || value.kind == Kind::Lookup;
  Hasher hasher;
  for (const int field :
       {int(value.kind), int(value.dtype), int(value.op), int(value.precision), int(value.fold),
        int(value.span), value.immediate, is_its_node ? value.node : 0}) {
    hasher.add(field);
  }
  hasher.add(value.expr.id()).add(value.number.bits());
  for (const int operand : value.operands) hasher.add(operand);
  return hasher.finish();
}

Index own_index(const Graph& graph, const Placement& placement) {
  Index index = placement.access.index;
  if (const Reduce* reduce = graph[placement.node].as<Reduce>()) {
    for (size_t k = reduce->axes.size(); k-- > 0;) index.erase(index.begin() + reduce->axes[k]);
  }
  return index;
}

LoopNest build_nest(const Graph& graph, const BoundGroup& group, const std::vector<bool>& is_host,
                    std::vector<std::string>& errors) {
  return NestBuilder(graph, group, is_host, errors).build();
}

std::vector<bool> find_host_values(const Graph& graph) {
  std::vector<bool> is_host;
  for (const Node& node : graph.nodes) {
    is_host.push_back(
        is_host_value(graph, node) &&
        std::ranges::all_of(node.operands, [&](NodeId id) { return bool{is_host[id]}; }));
  }
  return is_host;
}

}  // namespace polywell::passes
