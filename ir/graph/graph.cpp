#include "ir/graph/graph.h"

#include <algorithm>

#include "support/error.h"
#include "support/overloaded.h"

namespace polywell::ir {
namespace {

class NodeVerifier {
 public:
  NodeVerifier(const Graph& graph, const Node& node) : graph_(graph), node_(node) {}

  void operator()(const Input&) const { expect_operands(0); }

  void operator()(const ScalarInput&) const {
    expect_operands(0);
    ensure(node_.shape.empty() && (node_.dtype == f64 || node_.dtype == i64),
           "a scalar input is a 0-dim f64 or i64");
  }

  void operator()(const Constant& constant) const {
    expect_operands(0);
    const int64_t count = std::ssize(constant.elements);
    ensure(count == 1 || graph_.sizes.resolve(product(node_.shape)) == count,
           "a constant has one element or all");
    for (const Number& element : constant.elements) {
      ensure(element.dtype == node_.dtype, "a constant's elements have its dtype");
    }
  }

  void operator()(const Iota& iota) const {
    expect_operands(0);
    ensure(node_.dtype == i64 || node_.dtype == boolean, "an iota is i64 or bool");
    expect_own_axes(iota.value);
  }

  void operator()(const Random& random) const {
    expect_operands(0);
    ensure(node_.dtype == i32 && random.sequence >= 0 && random.sequence < Random::kSequences,
           "random bits are i32, from a valid sequence");
  }

  void operator()(const Map& map) const {
    const OpInfo& op = info(map.op);
    expect_operands(op.operands);
    const DType dtype = operand(op.operands - 1).dtype;
    ensure(op.accepts(dtype), "a map's operand is outside the op's domain");
    for (int k = 0; k < op.operands; ++k) {
      const bool is_condition = map.op == ScalarOp::Where && k == 0;
      ensure(operand(k).dtype == (is_condition ? boolean : dtype), "a map's dtypes differ");
      expect_shape(operand(k).shape);
    }
    if (map.op == ScalarOp::Bitcast) {
      ensure(size_of(dtype) == size_of(node_.dtype), "a bitcast keeps the width");
    } else if (map.op != ScalarOp::Cast) {
      ensure(node_.dtype == (op.is(kCompares) ? boolean : dtype), "a map has the wrong dtype");
    }
  }

  void operator()(const Reindex& reindex) const {
    expect_operands(reindex.valid.empty() ? 1 : 2);
    ensure(reindex.index.size() == operand(0).shape.size() && operand(0).dtype == node_.dtype,
           "a reindex has its source's dtype, and an index for each of its axes");
    for (const Expr& position : reindex.index) expect_own_axes(position);
    for (const Expr& condition : reindex.valid) expect_own_axes(condition);
    if (reindex.valid.empty()) return;
    ensure(operand(1).dtype == node_.dtype, "a reindex has its alternative's dtype");
    expect_shape(operand(1).shape);
  }

  void operator()(const Gather& gather) const {
    expect_operands(2);
    ensure(operand(0).dtype == node_.dtype && operand(0).shape.size() == node_.shape.size() &&
               gather.axis >= 0 && gather.axis < std::ssize(node_.shape),
           "a gather has its source's dtype and rank");
    ensure(operand(1).dtype == i32 || operand(1).dtype == i64, "positions are i32 or i64");
    expect_shape(operand(1).shape);
  }

  void operator()(const Scatter& scatter) const {
    const int first_mask = Scatter::kFirstPositions + static_cast<int>(scatter.axes.size());
    expect_operands(first_mask + (std::ssize(node_.operands) > first_mask ? 1 : 0));
    expect_shape(operand(0).shape);
    const DType written = scatter.combiner && is_narrow_float(node_.dtype) ? f32 : node_.dtype;
    ensure(operand(0).dtype == node_.dtype && operand(1).dtype == written &&
               scatter.index.size() == node_.shape.size(),
           "a scatter has its base's dtype, and an index for each of its axes");
    for (const Expr& position : scatter.index) expect_axes_of(operand(1), position);
    for (const int axis : scatter.axes) {
      ensure(scatter.index.at(axis) == 0, "a position is data or an expression, not both");
    }
    for (int k = Scatter::kFirstPositions; k < std::ssize(node_.operands); ++k) {
      const DType dtype = operand(k).dtype;
      ensure(k < first_mask ? dtype == i32 || dtype == i64 : dtype == boolean,
             "positions are i32 or i64, and a mask is bool");
      expect_same(operand(k).shape, operand(1).shape);
    }
  }

  void operator()(const Scan& scan) const {
    const bool is_linear = scan.recurrence == Recurrence::Linear;
    const bool restarts =
        !is_linear && scan.recurrence != Recurrence::LogSumExp && node_.operands.size() == 2;
    expect_operands(is_linear || restarts ? 2 : 1);
    expect_along(scan.axis);
    ensure(!is_narrow_float(node_.dtype), "a scan has the wrong dtype");
    if (node_.operands.size() == 1) return;
    ensure(operand(1).dtype == (restarts ? boolean : node_.dtype), "a scan has the wrong dtype");
    expect_shape(operand(1).shape);
  }

  void operator()(const Order& order) const {
    expect_operands(1);
    Shape shape = operand(0).shape;
    ensure(node_.dtype == (order.gives_positions ? i64 : operand(0).dtype) &&
               graph_.sizes.example(shape.at(order.axis) - node_.shape.at(order.axis)) >= 0,
           "an order has some of its operand's elements, or their positions");
    shape[order.axis] = node_.shape[order.axis];
    expect_shape(shape);
  }

  void operator()(const Sort& sort) const {
    expect_operands(1);
    expect_along(sort.axis);
    ensure(node_.dtype == i32 || node_.dtype == i64, "a sort is of i32 or i64");
  }

  void operator()(const Dot& dot) const {
    expect_operands(2);
    const Shape &a = operand(0).shape, &b = operand(1).shape;
    ensure(std::min(std::ssize(a), std::ssize(b)) >= dot.batch + dot.depth,
           "a dot's operands have its batch and its depth");
    ensure(node_.dtype == f32 || node_.dtype == f64 || node_.dtype == i32 || node_.dtype == i64,
           "a dot has the wrong dtype");
    expect_same({a.begin(), a.begin() + dot.batch}, {b.begin(), b.begin() + dot.batch});
    expect_same({a.end() - dot.depth, a.end()}, {b.end() - dot.depth, b.end()});
    Shape shape(a.begin(), a.end() - dot.depth);
    shape.insert(shape.end(), b.begin() + dot.batch, b.end() - dot.depth);
    expect_shape(shape);
  }

  void operator()(const Weight&) const {
    expect_operands(1);
    ensure(node_.dtype == operand(0).dtype && (node_.dtype == f32 || node_.dtype == f64),
           "a weight is f32 or f64");
    expect_shape(operand(0).shape);
  }

  void operator()(const Reduce& reduce) const {
    expect_operands(reduce.is_weighted ? 2 : 1);
    expect_same(graph_[node_.operands.back()].shape, operand(0).shape);
    const Node& source = operand(0);
    const bool is_arg = reduce.combiner == Combiner::ArgMax || reduce.combiner == Combiner::ArgMin;
    ensure(!is_narrow_float(source.dtype) && node_.dtype == (is_arg ? i64 : source.dtype),
           "a reduction has the wrong dtype");
    ensure(source.dtype != boolean ||
               (reduce.combiner != Combiner::Sum && reduce.combiner != Combiner::Product),
           "bools have no arithmetic");
    Shape kept;
    for (int k = 0; k < std::ssize(source.shape); ++k) {
      if (!std::ranges::binary_search(reduce.axes, k)) kept.push_back(source.shape[k]);
    }
    ensure(std::ranges::is_sorted(reduce.axes) &&
               kept.size() + reduce.axes.size() == source.shape.size(),
           "reduced axes are sorted, distinct and in range");
    expect_shape(kept);
  }

  void operator()(const External& external) const {
    ensure(external.callee && external.result < std::ssize(external.callee->results) &&
               external.callee->results[external.result].dtype == node_.dtype,
           "an external node is one of its callee's results");
    expect_shape(external.callee->results[external.result].shape);
  }

 private:
  const Node& operand(int k) const { return graph_[node_.operands[k]]; }

  void expect_operands(int count) const {
    ensure(std::ssize(node_.operands) == count, "a node has the wrong number of operands");
  }

  void expect_same(const Shape& shape, const Shape& other) const {
    const auto same = [&](const Expr& a, const Expr& b) {
      return a == b || graph_.sizes.example(a) == graph_.sizes.example(b);
    };
    ensure(std::ranges::equal(shape, other, same), "a node's shape does not fit its operand");
  }

  void expect_shape(const Shape& shape) const { expect_same(shape, node_.shape); }

  void expect_along(int axis) const {
    ensure(operand(0).dtype == node_.dtype && axis >= 0 && axis < std::ssize(node_.shape),
           "a scan or a sort has its operand's dtype, and runs along one of its axes");
    expect_shape(operand(0).shape);
  }

  static void expect_axes_of(const Node& node, const Expr& expr) {
    for_each_atom(expr, [&](const Atom& atom) {
      ensure(!atom.is(Variable::Axis) || atom.number < std::ssize(node.shape),
             "an index uses an axis that the node lacks");
    });
  }

  void expect_own_axes(const Expr& expr) const { expect_axes_of(node_, expr); }

  const Graph& graph_;
  const Node& node_;
};

void verify_node(const Graph& graph, const Node& node, NodeId id) {
  for (const NodeId operand : node.operands) {
    ensure(operand >= 0 && operand < id, "operands come before their users");
  }
  std::visit(NodeVerifier(graph, node), node.operation);
}

}  // namespace

NodeId Graph::add(Node node) {
  verify_node(*this, node, size());
  nodes.push_back(std::move(node));
  return size() - 1;
}

NodeId Graph::add_input(std::string input_name, DType dtype, Shape shape, OriginRef origin) {
  const int position = std::ssize(arguments);
  arguments.push_back({size(), row_major_strides(shape)});
  return add(
      {Input{position}, dtype, std::move(shape), {}, std::move(origin), std::move(input_name)});
}

NodeId Graph::add_scalar_input(std::string input_name, DType dtype, OriginRef origin) {
  const int position = std::ssize(arguments);
  arguments.push_back({size()});
  return add({ScalarInput{position}, dtype, {}, {}, std::move(origin), std::move(input_name)});
}

bool is_copy(const Graph& graph, const Node& node) {
  return node.is(ScalarOp::Cast) && graph[node.operands[0]].dtype == node.dtype;
}

bool reads_matrices(const Node& node) {
  return node.as<Reduce>() != nullptr && node.as<Reduce>()->reads_matrices;
}

bool is_pointwise(const Node& node) {
  return node.as<Map>() != nullptr || (node.as<Reindex>() != nullptr && node.operands.size() == 1);
}

bool is_transparent(const Graph& graph, const Node& node) {
  if (node.as<Reindex>() != nullptr) return node.operands.size() == 1;
  return node.is(ScalarOp::Cast) && is_lossless(graph[node.operands[0]].dtype, node.dtype);
}

bool is_result(const Graph& graph, NodeId id) {
  return std::ranges::count(graph.outputs, id, &Output::node) > 0 ||
         std::ranges::count(graph.updates, id, &Update::node) > 0;
}

std::optional<int> sequence_axis(const Node& node) {
  if (const Scan* scan = node.as<Scan>()) return scan->axis;
  if (const Sort* sort = node.as<Sort>()) return sort->axis;
  return std::nullopt;
}

std::optional<NodeId> mask_of_scatter(const Node& node) {
  if (node.operands.size() == Scatter::kFirstPositions + node.as<Scatter>()->axes.size()) {
    return std::nullopt;
  }
  return node.operands.back();
}

std::vector<AxisSet> varying_axes(const Graph& graph) {
  std::vector<AxisSet> varying;
  for (const Node& node : graph.nodes) {
    AxisSet axes = axes_of(node.shape);
    if (const Iota* iota = node.as<Iota>()) {
      axes = axes_in(iota->value);
    } else if (const Constant* constant = node.as<Constant>()) {
      if (constant->elements.size() == 1) axes = 0;
    } else if (const Reindex* view = node.as<Reindex>(); view != nullptr && view->valid.empty()) {
      axes = axes_under(varying[node.operands[0]], view->index);
    } else if (node.as<Map>() != nullptr || node.as<Weight>() != nullptr) {
      axes = 0;
      for (const NodeId operand : node.operands) axes |= varying[operand];
    }
    varying.push_back(axes);
  }
  return varying;
}

std::vector<std::vector<NodeId>> find_users(const Graph& graph) {
  std::vector<std::vector<NodeId>> users(graph.nodes.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const NodeId operand : graph[id].operands) users[operand].push_back(id);
  }
  return users;
}

void verify(const Graph& graph) {
  const auto node_at = [&](NodeId id) -> const Node& {
    ensure(id >= 0 && id < graph.size(), "a graph refers to a node that it lacks");
    return graph[id];
  };
  for (NodeId id = 0; id < graph.size(); ++id) verify_node(graph, graph[id], id);
  for (const Argument& argument : graph.arguments) {
    ensure(argument.strides.size() == node_at(argument.node).shape.size(),
           "an argument has a stride for each axis");
  }
  for (const Output& output : graph.outputs) {
    const size_t rank = node_at(output.node).shape.size();
    ensure(output.order.empty() || output.order.size() == rank, "an order lists every axis");
  }
  for (const Update& update : graph.updates) {
    const Node& target = node_at(graph.arguments.at(update.argument).node);
    const Node& value = node_at(update.node);
    ensure(target.as<Input>() != nullptr && target.dtype == value.dtype &&
               target.shape.size() == value.shape.size(),
           "an update has its tensor's dtype and shape");
  }
}

bool is_host_value(const Graph& graph, const Node& node) {
  const auto is_wide = [](DType dtype) { return dtype == f64 || dtype == i64; };
  if (!node.shape.empty()) return false;
  const Map* map = node.as<Map>();
  if (map == nullptr) {
    return is_wide(node.dtype) && (node.as<ScalarInput>() != nullptr ||
                                   node.as<Constant>() != nullptr || node.as<Iota>() != nullptr);
  }
  if (!info(map->op).is(kOnHost) || !is_wide(graph[node.operands[0]].dtype)) return false;
  if (map->op == ScalarOp::Cast) return node.dtype == f64 || node.dtype == f32;
  return map->op != ScalarOp::Pow || node.dtype == f64;
}

}  // namespace polywell::ir
