#include <fmt/format.h>

#include "ir/graph/graph.h"
#include "support/overloaded.h"

namespace polywell::ir {
namespace {

std::string_view describe(Bounds bounds) {
  return bounds == Bounds::Checked ? "" : bounds == Bounds::Wrapping ? " wrapping" : " trusted";
}

std::string describe(const Sizes& sizes, const Scatter& scatter) {
  return fmt::format("scatter {} to {} along [{}]{}{}",
                     scatter.combiner ? name_of(*scatter.combiner) : "copy",
                     to_string(sizes.resolve(scatter.index)), fmt::join(scatter.axes, ", "),
                     describe(scatter.bounds),
                     !scatter.may_collide       ? " in any order"
                     : scatter.collides_in_runs ? " in runs"
                                                : "");
}

std::string describe(const Graph& graph, const Node& node) {
  const Sizes& sizes = graph.sizes;
  return match(
      node.operation,
      [&](const Input& input) {
        const Argument& argument = graph.arguments[input.position];
        return fmt::format("input {} strides {} aligned {}", input.position,
                           to_string(sizes.resolve(argument.strides)), argument.alignment);
      },
      [](const ScalarInput& input) { return fmt::format("scalar {}", input.position); },
      [](const Constant& constant) {
        std::string text = "constant";
        for (const Number& element : constant.elements) text += " " + to_string(element);
        return text;
      },
      [&](const Iota& iota) { return "iota " + to_string(sizes.resolve(iota.value)); },
      [](const Random& random) { return fmt::format("random {}", random.sequence); },
      [](const Map& map) {
        return fmt::format("{}{}", info(map.op).name,
                           map.precision == Precision::Fast ? ".fast" : "");
      },
      [&](const Reindex& reindex) {
        std::string text = "reindex " + to_string(sizes.resolve(reindex.index));
        if (reindex.valid.empty()) return text;
        return text + " where " + to_string(sizes.resolve(reindex.valid)) + " >= 0";
      },
      [](const Gather& gather) {
        return fmt::format("gather along {}{}", gather.axis, describe(gather.bounds));
      },
      [&](const Scatter& scatter) { return describe(sizes, scatter); },
      [](const Scan& scan) {
        return fmt::format("scan {} along {}", name_of(scan.recurrence), scan.axis);
      },
      [](const Order& order) {
        return fmt::format("{} in {} order along {}",
                           order.gives_positions ? "positions" : "values",
                           order.descending ? "falling" : "rising", order.axis);
      },
      [](const Sort& sort) {
        return fmt::format("{} along {} period {}", sort.is_bitonic ? "merge" : "sort", sort.axis,
                           sort.period);
      },
      [](const Dot& dot) { return fmt::format("dot batch {} depth {}", dot.batch, dot.depth); },
      [](const Weight&) { return std::string("weight"); },
      [](const Reduce& reduce) {
        return fmt::format("{}{}{} over [{}]", reduce.is_weighted ? "weighted " : "",
                           name_of(reduce.combiner), reduce.is_product ? " of products" : "",
                           fmt::join(reduce.axes, ", "));
      },
      [](const External& external) {
        const Callee& callee = *external.callee;
        return fmt::format("call {}{} result {} of {}", callee.name,
                           callee.takes_strides ? " with strides" : "", external.result,
                           callee.results.size());
      });
}

}  // namespace

std::string to_string(const Graph& graph) {
  std::string text;
  const auto out = std::back_inserter(text);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    fmt::format_to(out, "%{}: {}{} = {}", id, name_of(node.dtype),
                   to_string(graph.sizes.resolve(node.shape)), describe(graph, node));
    if (!node.operands.empty()) fmt::format_to(out, " (%{})", fmt::join(node.operands, ", %"));
    if (node.round != 0) fmt::format_to(out, " in round {}", node.round);
    text += node.name.empty() ? "\n" : "  # " + node.name + "\n";
  }
  for (const Output& output : graph.outputs) {
    fmt::format_to(out, "output {} = %{} aligned {}", output.name, output.node, output.alignment);
    if (!output.order.empty()) fmt::format_to(out, " order [{}]", fmt::join(output.order, ", "));
    text += output.may_alias ? " or alias\n" : "\n";
  }
  for (const Update& update : graph.updates) {
    fmt::format_to(out, "update %{} = %{}\n", graph.arguments[update.argument].node, update.node);
  }
  for (const Guard& guard : graph.sizes.guards()) {
    fmt::format_to(out, "{} {} {} 0\n", guard.required ? "require" : "prefer",
                   to_string(guard.value), guard.is_equality ? "==" : ">=");
  }
  return text;
}

}  // namespace polywell::ir
