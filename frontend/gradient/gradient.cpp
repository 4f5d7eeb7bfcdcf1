#include "frontend/gradient/gradient.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "frontend/gradient/adjoints.h"
#include "frontend/gradient/shifts.h"
#include "support/error.h"
#include "support/scope_exit.h"

namespace polywell::frontend {
namespace {

using ir::NodeId;

/// Which nodes a gradient can flow from to the inputs. It keeps up with the graph as that grows.
class Dependents {
 public:
  explicit Dependents(const std::vector<Val>& inputs) : trace_(Trace::current()) {
    first_ = trace_.graph().size();
    for (const Val& input : inputs) {
      inputs_.insert(input.node);
      first_ = std::min(first_, input.node);
    }
  }

  bool contains(NodeId id) {
    while (first_ + std::ssize(known_) <= id) {
      const NodeId next = first_ + static_cast<NodeId>(known_.size());
      known_.push_back(inputs_.contains(next) || passes_on(next));
    }
    return id >= first_ && known_[id - first_];
  }

  /// Whether it goes further than this node.
  bool passes_on(NodeId id) {
    const ir::Node& node = trace_.graph()[id];
    const GradientRule* rule = trace_.rule_of(id);
    return is_floating(node.dtype) && (rule == nullptr || *rule) &&
           std::ranges::any_of(node.operands, [&](NodeId operand) { return contains(operand); });
  }

  bool is_input(NodeId id) const { return inputs_.contains(id); }

 private:
  const Trace& trace_;
  std::unordered_set<NodeId> inputs_;
  NodeId first_;
  std::vector<bool> known_;
};

/// Always takes the latest node that has a gradient, since all of that node's users are then done.
/// So the nodes that a rule makes and sends a gradient to come next.
class ReverseSweep {
 public:
  ReverseSweep(const Flows& results, const std::vector<Val>& inputs)
      : trace_(Trace::current()), dependents_(inputs) {
    for (const Flow& flow : results) {
      results_.push_back(flow.to.node);
      send(flow.to, [&] { return flow.gradient; });
    }
  }

  void send(Val to, const std::function<Val()>& part) {
    if (!dependents_.contains(to.node) || is_empty(to.shape())) return;
    Val gradient = fitted(part(), to);
    if (gradient.dtype() != to.dtype()) gradient = convert(gradient, compute_dtype(to.dtype()));
    const auto [sum, is_first] = pending_.try_emplace(to.node, gradient);
    if (!is_first) sum->second = sum_of_parts(sum->second, gradient);
  }

  void run() {
    const ir::OriginRef caller = trace_.exchange_origin({});
    const ScopeExit restore([&] { trace_.exchange_origin(caller); });
    while (!pending_.empty()) {
      const auto [id, sum] = *pending_.begin();
      pending_.erase(pending_.begin());
      const ir::Node node = trace_.graph()[id];
      trace_.exchange_origin(node.as<ir::Input>() != nullptr ? caller : origin_for(node.origin));
      // As in PyTorch a gradient has its value's dtype, but its parts are rounded only together.
      const Val gradient = convert(sum, node.dtype);
      if (dependents_.is_input(id)) finished_[id] = gradient;
      if (dependents_.passes_on(id))
        pass_on({node, {id}, gradient, std::bind_front(&ReverseSweep::send, this)});
    }
  }

  Val gradient_of(Val input) const {
    const auto found = finished_.find(input.node);
    return found == finished_.end() ? constant(input.dtype(), 0, input.shape())
                                    : broadcast(found->second, input.shape());
  }

 private:
  /// With the value's rank, and summed along the axes where the value was broadcast.
  static Val fitted(Val gradient, Val value) {
    const int further = gradient.rank() - value.rank();
    if (further < 0) gradient = insert_axes(gradient, axis_range(0, -further));
    const ir::Shape from = gradient.shape(), to = value.shape();
    const AxisList leading = axis_range(0, further);
    AxisList summed = leading;
    for (int axis = std::ssize(leading); axis < gradient.rank(); ++axis) {
      if (to[axis - leading.size()] == 1 && from[axis] != 1) summed.push_back(axis);
    }
    return summed.empty() ? gradient : drop_axes(sum_over(widen(gradient), summed), leading);
  }

  /// Each op's gradient counts as one op, on the same line.
  ir::OriginRef origin_for(const ir::OriginRef& forward) {
    constexpr std::string_view kPrefix = "gradient of ";
    if (!forward || forward->op.starts_with(kPrefix)) return forward;
    ir::OriginRef& origin = origins_[forward];
    if (!origin) {
      origin = std::make_shared<const ir::Origin>(
          ir::Origin{std::string(kPrefix) + forward->op, forward->file, forward->line});
    }
    return origin;
  }

  void pass_on(const Backward& at) {
    if (const GradientRule* rule = trace_.rule_of(at.result.node)) {
      for (const Flow& flow : (*rule)(at.full_gradient(), at.result)) {
        send(flow.to, [&] { return flow.gradient; });
      }
      return;
    }
    const ir::Reduce* reduce = at.node.as<ir::Reduce>();
    if (reduce != nullptr && reduce->combiner == ir::Combiner::Max &&
        is_only_a_shift(trace_, at.result.node, results_)) {
      return;
    }
    std::visit(
        [&](const auto& operation) {
          if constexpr (requires { differentiate(operation, at); }) {
            differentiate(operation, at);
          } else {
            refuse_gradient(at.node);
          }
        },
        at.node.operation);
  }

  Trace& trace_;
  Dependents dependents_;
  std::vector<NodeId> results_;
  std::map<NodeId, Val, std::greater<>> pending_;
  std::map<NodeId, Val> finished_;
  std::map<ir::OriginRef, ir::OriginRef> origins_;
};

}  // namespace

std::vector<Val> gradients(const Flows& results, const std::vector<Val>& inputs) {
  ReverseSweep sweep(results, inputs);
  sweep.run();
  std::vector<Val> found;
  for (const Val& input : inputs) found.push_back(sweep.gradient_of(input));
  return found;
}

Val gradient_through(const std::function<Val(Val)>& formula, Val x, Val gradient) {
  const Val parameter = twin_of(x);
  return gradients({{formula(parameter), gradient}}, {parameter})[0];
}

std::vector<bool> find_dependents(const std::vector<Val>& inputs) {
  Dependents dependents(inputs);
  std::vector<bool> found(Trace::current().graph().size());
  for (NodeId id = 0; id < std::ssize(found); ++id) found[id] = dependents.contains(id);
  return found;
}

Val detach(Val x) { return with_rule(x, nullptr); }

Val with_rule(Val result, GradientRule rule) {
  if (!is_floating(result.dtype())) return result;
  const Val twin = twin_of(result);
  Trace::current().set_rule(twin, std::move(rule));
  return twin;
}

Val with_gradient(Val result, Val x, std::function<Val(Val gradient, Val result)> rule) {
  return with_rule(result, [x, rule = std::move(rule)](Val gradient, Val y) {
    return Flows{{x, rule(gradient, y)}};
  });
}

Val differentiated_as(Val result, std::function<Val()> stand_in) {
  return with_rule(result, [stand_in = std::move(stand_in)](Val gradient, Val) {
    return Flows{{stand_in(), gradient}};
  });
}

void refuse_gradient(const ir::Node& node) {
  const ir::External* call = node.as<ir::External>();
  fail("{} at {}:{} has no derivative; detach its result to take it as a constant",
       call != nullptr ? fmt::format("the external function '{}'", call->callee->name)
                       : node.origin->op,
       node.origin->file, node.origin->line);
}

}  // namespace polywell::frontend
