#include "frontend/printer.h"

#include <cmath>
#include <limits>
#include <unordered_map>

#include "frontend/lexer.h"
#include "frontend/op_table.h"
#include "frontend/syntax.h"
#include "support/error.h"
#include "support/overloaded.h"

namespace polywell::frontend {
namespace {

void append_item(std::string& list, std::string_view item) {
  if (!list.empty()) list += ", ";
  list += item;
}

/// The shortest text that reads back as the same float, and not as an integer.
std::string real_text(double number) {
  if (std::isnan(number)) return "nan";
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

class Printer {
 public:
  explicit Printer(const Trace& trace)
      : trace_(trace), graph_(trace.graph()), names_(trace.slots().size()) {}

  std::string print(const std::vector<Tensor>& outputs) {
    // Inputs and outputs choose first, as callers know them by name.
    for (size_t id = 0; id < names_.size(); ++id) {
      if (trace_.slots()[id].argument >= 0) names_[id] = claim(trace_.slots()[id].name);
    }
    const std::string ending = output_lines(outputs);
    std::string text = size_lines();
    text += input_lines() + "\n";
    for (const Trace::Step& step : trace_.steps()) text += step_line(step);
    if (outputs.empty()) return text;

    // One statement, since an output may have the name of an input that another output is.
    std::string targets, sources;
    for (const auto& [name, id] : renamed_) {
      append_item(targets, name);
      append_item(sources, names_[id]);
    }
    if (!renamed_.empty()) text += fmt::format("{} = {}\n", targets, sources);
    return text + ending;
  }

 private:
  static std::string identifier(std::string name) {
    for (char& letter : name) letter = is_name_character(letter) ? letter : '_';
    if (name.empty() || (name[0] >= '0' && name[0] <= '9')) name.insert(name.begin(), 't');
    return builtin_constant(name) ? name + '_' : name;
  }

  std::string claim(const std::string& wish) {
    const std::string base = identifier(wish);
    std::string name = base;
    while (!uses_.emplace(name, 1).second) name = fmt::format("{}_{}", base, ++uses_[base]);
    return name;
  }

  std::string output_lines(const std::vector<Tensor>& outputs) {
    std::string list;
    for (size_t k = 0; k < outputs.size(); ++k) {
      const int id = Trace::id_of(outputs[k]);
      const std::string& wish = graph_.outputs[k].name;
      const bool has_its_own = names_[id] == identifier(wish) && trace_.slots()[id].name == wish;
      const bool shadows_input = !has_its_own && is_input_name(wish);
      const std::string name = has_its_own ? names_[id] : shadows_input ? wish : claim(wish);
      if (names_[id].empty() && !shadows_input) names_[id] = name;
      if (names_[id] != name) renamed_.emplace_back(name, id);
      append_item(list, name);
    }
    return fmt::format("\noutput {}\n", list);
  }

  bool is_input_name(const std::string& name) const {
    if (!uses_.contains(name)) return false;
    for (size_t id = 0; id < graph_.arguments.size(); ++id) {
      if (graph_[graph_.arguments[id].node].name == name) return true;
    }
    return false;
  }

  std::string size_lines() {
    std::string text;
    for (const ir::Sizes::Symbol& symbol : graph_.sizes.symbols()) {
      const ir::Atom& variable = *symbol.variable.atom();
      const std::string name = symbol.replacement ? "" : claim(variable.name);
      symbols_.push_back(ir::Expr::size(variable.number, name, symbol.least));
      if (!symbol.replacement) text += fmt::format("size {} = {}\n", name, symbol.example);
    }
    return text;
  }

  std::string input_lines() const {
    std::string text;
    for (size_t id = 0; id < names_.size(); ++id) {
      const Trace::Slot& slot = trace_.slots()[id];
      if (slot.argument < 0) continue;
      const ir::Node& node = graph_[slot.value.node];
      std::string shape;
      for (const ir::Expr& extent : node.shape) append_item(shape, size_text(extent));
      text += slot.value.is_scalar
                  ? fmt::format("input {}: {}\n", names_[id], node.dtype == f64 ? "float" : "int")
                  : fmt::format("input {}: {}[{}]\n", names_[id], name_of(node.dtype), shape);
    }
    return text;
  }

  std::string step_line(const Trace::Step& step) {
    const OpDescription& op = step.op->description;
    std::string arguments;
    for (size_t k = 0; k < op.parameters.size(); ++k) {
      const std::string value = text_of(step.arguments[k]);
      const bool is_list = step.arguments[k].as<Value::List>() != nullptr;
      if (!op.parameters[k].default_value) {
        append_item(arguments,
                    op.parameters[k].is_variadic && !is_list ? '[' + value + ']' : value);
      } else if (value != text_of(step.op->defaults[k])) {
        append_item(arguments, op.parameters[k].name + '=' + value);
      }
    }
    const std::vector<Argument> results = Argument("result", step.result).items();
    std::string targets;
    for (const Argument& result : results) {
      const int id = Trace::id_of(result.handle());
      const std::string& wish = trace_.slots()[id].name;
      if (names_[id].empty()) names_[id] = claim(wish.empty() ? std::to_string(++unnamed_) : wish);
      append_item(targets, names_[id]);
    }
    if (results.size() == 1 && step.result.as<Value::List>() != nullptr) targets += ',';
    return fmt::format("{}{}{}({})\n", targets, results.empty() ? "" : " = ", op.name, arguments);
  }

  std::string size_text(const ir::Expr& size) const {
    return ir::to_string(ir::substitute(graph_.sizes.resolve(size), [&](const ir::Atom& variable) {
      return symbols_[variable.number];
    }));
  }

  std::string text_of(const Value& value) const {
    return match(
        value.data, [](std::monostate) -> std::string { return "None"; },
        [](bool flag) -> std::string { return flag ? "true" : "false"; },
        [](int64_t number) {
          const bool has_literal = number != std::numeric_limits<int64_t>::min();
          return has_literal ? std::to_string(number) : fmt::format("{} - 1", number + 1);
        },
        [](double number) { return real_text(number); },
        [](const std::string& text) { return quote(text); },
        [](DType dtype) { return std::string(name_of(dtype)); },
        [&](const Size& size) { return size_text(Trace::expr_of(size)); },
        [&](const Tensor& tensor) {
          trace_.slot(tensor);  // An argument that its op ignores has not been checked yet.
          return names_[Trace::id_of(tensor)];
        },
        [&](const Value::List& items) {
          std::string list;
          for (const Value& item : items) append_item(list, text_of(item));
          return '[' + list + ']';
        });
  }

  const Trace& trace_;
  const ir::Graph& graph_;
  std::vector<std::string> names_;                    ///< By slot.
  std::vector<ir::Expr> symbols_;                     ///< Under their names in the file.
  std::vector<std::pair<std::string, int>> renamed_;  ///< Outputs whose slot has another name.
  std::unordered_map<std::string, int> uses_;
  int unnamed_ = 0;
};

}  // namespace

std::string print(const Trace& trace, const std::vector<Tensor>& outputs) {
  return Printer(trace).print(outputs);
}

}  // namespace polywell::frontend
