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

/// Loads that differ only in their masks meet under one key, so that one can serve for another.
Fingerprint key_of(const Value& value) {
  const Fingerprint work = fingerprint_of_work(value);
  const Load* load = value.as<Load>();
  if (load == nullptr) return work;
  return Hasher().add(work).add(static_cast<uint64_t>(load->buffer)).finish();
}

bool serves_for(const Value& known, const Value& wanted) {
  return !wanted.is<Load>() ||
         std::ranges::includes(wanted.as<Load>()->mask, known.as<Load>()->mask, {}, &Expr::id,
                               &Expr::id);
}

class NestBuilder {
 public:
  NestBuilder(const Graph& graph, const BoundGroup& group, const std::vector<bool>& is_host,
              std::vector<std::string>& errors)
      : graph_(graph), group_(group), is_host_(is_host), errors_(errors) {}

  LoopNest build() {
    nest_.extents = graph_.sizes.resolve(group_.space);
    for (const BoundGroup::Write& write : group_.writes) {
      const Placement& placement = group_.placements.at(write.node);
      const Access access{write.node, own_index(graph_, placement), placement.access.mask};
      nest_.stores.push_back({value_at(access), write.view.buffer, offset_in(write.view, access),
                              access.mask, placement.axes, write.node});
    }
    nest_.rewrite_exprs([&](const Expr& expr) { return graph_.sizes.resolve(expr); });
    normalize_axes(nest_);
    return std::move(nest_);
  }

 private:
  static Expr offset_in(const View& view, const Access& access) {
    return view.offset + dot(access.index, view.strides);
  }

  int add(Value value) {
    value.for_each_expr([&](const Expr& expr) {
      for_each_atom(expr, [&](const Atom& atom) {
        if (atom.is(Variable::Position)) value.operands.push_back(atom.number);
      });
    });
    std::vector<int>& alike = by_key_[key_of(value)];
    for (const int known : alike) {
      if (serves_for(nest_[known], value)) return known;
    }
    return alike.emplace_back(nest_.add(std::move(value)));
  }

  int choose(Mask condition, int if_true, int if_false, NodeId node) {
    if (if_true == if_false) return if_true;
    std::ranges::sort(condition, {}, &Expr::id);
    const int test = add({Condition{std::move(condition)}, boolean});
    return add({Map{ScalarOp::Where}, nest_[if_true].dtype, {test, if_true, if_false}, node});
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
      const View& view = read->second;
      return add({Load{view.buffer, offset_in(view, access), access.mask}, node.dtype, {}, id});
    }
    if (is_host_[id]) return add({HostValue{id}, node.dtype, {}, id});
    return match(
        node.operation,
        [&](const Constant& constant) {
          const Expr position = flatten(access.index, node.shape);
          if (std::ssize(constant.elements) <= kMostSelectedElements) {
            return select(constant.elements, position);
          }
          return add({Lookup{id, position}, node.dtype, {}, id});
        },
        [&](const Iota& iota) {
          const Expr value = ir::substitute_axes(iota.value, access.index);
          if (node.dtype == boolean) return add({Condition{{value}}, boolean, {}, id});
          return add({IndexValue{value}, i64, {}, id});
        },
        [&](const Random& random) {
          return add({RandomBits{random, flatten(access.index, node.shape)}, i32, {}, id});
        },
        [&](const Map& map) {
          Value value{map, node.dtype, {}, id};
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
      return add({Literal{elements[0]}, elements[0].dtype});
    }
    const int64_t half = std::ssize(elements) / 2;
    const int low = select(elements.first(half), position);
    return choose({half - 1 - position}, low, select(elements.subspan(half), position - half), -1);
  }

  int compute_gather(const Node& node, const Gather& gather, const Access& access) {
    const Expr& size = graph_[node.operands[0]].shape[gather.axis];
    const int given = value_at({node.operands[1], access.index, access.mask});
    const int position =
        add({Position{size, access.mask, error_code(node, gather)}, i64, {given}, access.node});
    // An axis of size 1 has no variable, and its position must be checked all the same.
    const int element = value_at(look_through(node, access, nest_.position_variable(position)));
    if (std::ranges::count(needed_by(nest_, {element}), position) > 0) return element;
    return add({Map{ScalarOp::Cast}, node.dtype, {element, position}});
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
    const Node& source = graph_[placement.access.node];
    Value value{Reduction{.monoid = &monoid_of(reduce.combiner),
                          .axes = placement.axes,
                          .over = placement.over,
                          .contracts = reduce.contracts},
                source.dtype,
                {value_at(placement.access)},
                placement.node};
    if (!finds_position(reduce.combiner)) return add(std::move(value));
    Expr position = 0;
    for (const int axis : reduce.axes) {
      position = position * source.shape[axis] + placement.access.index[axis];
    }
    value.operands.push_back(add({IndexValue{position}, i64}));
    value.node = -1;
    return add({StatePart{1}, i64, {add(std::move(value))}, placement.node});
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
