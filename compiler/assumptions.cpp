#include "compiler/assumptions.h"

#include <fmt/format.h>

#include <set>

namespace polywell::compiler {
namespace {

using ir::Expr;
using Symbol = ir::Sizes::Symbol;

/// The two sides of `value >= 0`, each a sum without negative terms.
std::pair<Expr, Expr> sides_of(const Expr& value) {
  Expr right = std::max<int64_t>(-value.offset(), 0);
  for (const ir::Term& term : value.terms()) {
    if (term.coefficient < 0) right = right - Expr::of({term}, 0);
  }
  return {value + right, right};
}

std::string describe_all(std::span<const Expr> list, const ir::Sizes& sizes) {
  std::vector<std::string> items;
  for (const Expr& item : list) items.push_back(sizes.describe(item));
  return fmt::format("[{}]", fmt::join(items, ", "));
}

std::string describe_layout(const ir::Graph& graph, const ir::Argument& argument) {
  const ir::Node& node = graph[argument.node];
  const ir::Shape shape = graph.sizes.resolve(node.shape);
  const std::vector<Expr> dense = ir::row_major_strides(shape);
  bool is_row_major = true;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    is_row_major &= shape[axis] == 1 || graph.sizes.resolve(argument.strides[axis]) == dense[axis];
  }
  return fmt::format(
      "{} is {}{}, {}, and aligned to {} bytes", node.name, name_of(node.dtype),
      describe_all(shape, graph.sizes),
      is_row_major ? "row-major" : "with strides " + describe_all(argument.strides, graph.sizes),
      argument.alignment);
}

/// The symbol that this one was split into, if that is how it was replaced.
const Symbol* part_of(const Symbol& symbol, const ir::Sizes& sizes) {
  if (!symbol.replacement || symbol.replacement->terms().size() != 1) return nullptr;
  const Symbol& part = sizes.symbols()[symbol.replacement->terms()[0].factors[0]->number];
  return part.whole == symbol.variable.atom()->number ? &part : nullptr;
}

/// What has become of a size that the user named.
std::string describe_fate(const Symbol& named, const ir::Sizes& sizes) {
  const std::string& name = named.variable.atom()->name;
  const Expr value = sizes.resolve(named.variable);
  const Symbol* last = &named;
  std::string_view reason;
  for (; part_of(*last, sizes) != nullptr; last = part_of(*last, sizes)) reason = last->reason;
  if (last->replacement)
    return fmt::format("{} == {}: {}", name, sizes.describe(value), last->reason);
  if (last == &named)
    return fmt::format("{} >= {}: smaller sizes are constants", name, named.least);
  return fmt::format("{} % {} == {}: {}", name, last->factor, (value % last->factor).offset(),
                     reason);
}

}  // namespace

std::string describe(const ir::Guard& guard, const ir::Sizes& sizes) {
  const auto [larger, smaller] = sides_of(guard.value);
  if (larger.constant()) {
    return fmt::format("{} {} {}", sizes.describe(smaller),
                       guard.is_equality ? "==" : "<=", sizes.describe(larger));
  }
  return fmt::format("{} {} {}", sizes.describe(larger),
                     guard.is_equality ? "==" : ">=", sizes.describe(smaller));
}

std::vector<std::string> list_assumptions(const ir::Graph& graph) {
  std::vector<std::string> lines;
  for (const ir::Argument& argument : graph.arguments) {
    if (graph[argument.node].as<ir::Input>() == nullptr) continue;
    lines.push_back(describe_layout(graph, argument));
  }
  for (const Symbol& symbol : graph.sizes.symbols()) {
    if (symbol.whole < 0 && !symbol.definition) lines.push_back(describe_fate(symbol, graph.sizes));
  }
  // Each kernel has computed sizes of its own, such as its largest offset, under the same names.
  std::set<std::string> listed;
  for (const ir::Guard& guard : graph.sizes.guards()) {
    std::string line = fmt::format("{}{}: {}", describe(guard, graph.sizes),
                                   guard.required ? "" : " (for speed only)", guard.reason);
    if (listed.insert(line).second) lines.push_back(std::move(line));
  }
  return lines;
}

}  // namespace polywell::compiler
