#include "compiler/guards.h"

#include <algorithm>
#include <map>
#include <set>

#include "compiler/assumptions.h"
#include "runtime/plan/call.h"
#include "support/error.h"

namespace polywell::compiler {
namespace {

using ir::Atom;
using ir::Expr;
using Relation = runtime::Guard::Relation;

struct Equation {
  HostOp source;  ///< Size or Stride.
  int argument;
  int axis;
  Expr value;
};

/// `equation.value` is `factor * symbol + rest`.
struct Solution {
  Equation equation;
  int symbol;
  Expr factor;
  Expr rest;
};

struct Solving {
  std::vector<Solution> solutions;
  std::vector<Equation> checks;
  std::vector<int> undetermined;
};

/// All sizes come before all strides, so that a wrong size is not blamed on a stride.
std::vector<Equation> equations_of(const ir::Graph& graph) {
  std::vector<Equation> equations;
  for (const HostOp source : {HostOp::Size, HostOp::Stride}) {
    for (int i = 0; i < std::ssize(graph.arguments); ++i) {
      const ir::Shape shape = graph.sizes.resolve(graph[graph.arguments[i].node].shape);
      const bool is_empty = std::ranges::find(shape, Expr(0)) != shape.end();
      for (int axis = 0; axis < std::ssize(shape); ++axis) {
        if (source == HostOp::Size) {
          equations.push_back({source, i, axis, shape[axis]});
        } else if (!is_empty && shape[axis] != 1) {
          equations.push_back(
              {source, i, axis, graph.sizes.resolve(graph.arguments[i].strides[axis])});
        }
      }
    }
  }
  return equations;
}

void collect_symbols(const Expr& expr, const ir::Sizes& sizes, std::set<int>& symbols) {
  ir::for_each_atom(sizes.resolve(expr), [&](const Atom& atom) {
    if (atom.kind != Atom::Kind::Size) return;
    const std::optional<Expr>& definition = sizes.symbols()[atom.number].definition;
    if (definition) return collect_symbols(*definition, sizes, symbols);
    symbols.insert(atom.number);
  });
}

std::optional<Solution> solve(const Equation& equation, const std::set<int>& unknown,
                              const ir::Sizes& sizes) {
  const auto unknowns_in = [&](const Expr& expr) {
    std::set<int> symbols;
    collect_symbols(expr, sizes, symbols);
    std::erase_if(symbols, [&](int symbol) { return !unknown.contains(symbol); });
    return symbols;
  };
  const std::set<int> open = unknowns_in(equation.value);
  if (open.size() != 1) return std::nullopt;

  Solution solution{equation, *open.begin(), 0, equation.value.offset()};
  const Expr& variable = sizes.symbols()[solution.symbol].variable;
  for (const ir::Term& term : equation.value.terms()) {
    Expr others = term.coefficient;
    int uses = 0;
    for (const ir::AtomRef& factor : term.factors) {
      const bool is_the_symbol = factor->id == variable.atom()->id;
      uses += is_the_symbol ? 1 : 0;
      if (!is_the_symbol) others = others * Expr::of(factor);
    }
    if (uses > 1 || !unknowns_in(others).empty()) return std::nullopt;
    Expr& part = uses == 1 ? solution.factor : solution.rest;
    part = part + others;
  }
  return sizes.example(solution.factor) != 0 ? std::optional(solution) : std::nullopt;
}

/// Where no equation helps, the first unknown symbol is taken as given and listed as undetermined.
Solving solve_all(const ir::Graph& graph, bool uses_strides = true) {
  std::set<int> unknown;
  for (int i = 0; i < std::ssize(graph.sizes.symbols()); ++i) {
    const ir::Sizes::Symbol& symbol = graph.sizes.symbols()[i];
    if (!symbol.replacement && !symbol.definition) unknown.insert(i);
  }
  Solving result{.checks = equations_of(graph)};
  if (!uses_strides) {
    std::erase_if(result.checks,
                  [](const Equation& each) { return each.source == HostOp::Stride; });
  }
  while (!unknown.empty()) {
    std::vector<Equation> remaining;
    for (const Equation& equation : result.checks) {
      if (const std::optional<Solution> solution = solve(equation, unknown, graph.sizes)) {
        unknown.erase(solution->symbol);
        result.solutions.push_back(*solution);
      } else {
        remaining.push_back(equation);
      }
    }
    if (remaining.size() == result.checks.size()) {
      result.undetermined.push_back(unknown.extract(unknown.begin()).value());
    }
    result.checks = std::move(remaining);
  }
  return result;
}

class GuardWriter {
 public:
  GuardWriter(const ir::Graph& graph, HostCode& code) : graph_(graph), code_(code) {}

  std::vector<runtime::Guard> write() {
    const Solving solving = solve_all(graph_);
    for (const int symbol : solving.undetermined) {
      code_.define(symbol, code_.constant(graph_.sizes.symbols()[symbol].example));
    }
    for (const Solution& solution : solving.solutions) {
      define(solution);
      sources_.emplace(solution.symbol, solution.equation);
    }
    for (const Equation& equation : solving.checks) check(equation);
    // A size that is wrong makes strides wrong too.
    std::ranges::move(stride_guards_, std::back_inserter(guards_));
    for (const ir::Guard& guard : graph_.sizes.guards()) assume(guard);
    return std::move(guards_);
  }

 private:
  std::string subject_of(const Equation& equation) const {
    const std::string& name = graph_[graph_.arguments[equation.argument].node].name;
    return fmt::format("the {} of {} on axis {}",
                       equation.source == HostOp::Size ? "size" : "stride",
                       runtime::argument_label(equation.argument, name), equation.axis);
  }

  Register actual(const Equation& equation) {
    return code_.emit(equation.source, equation.argument, equation.axis);
  }

  void add(const Equation& about, runtime::Guard guard) {
    (about.source == HostOp::Size ? guards_ : stride_guards_).push_back(std::move(guard));
  }

  void define(Solution solution) {
    const Equation& equation = solution.equation;
    Register multiple = actual(equation);
    std::string subject = subject_of(equation);
    if (solution.rest != 0) {
      multiple = code_.emit(HostOp::Sub, multiple, code_.value_of(solution.rest));
      subject += fmt::format(", less {},", graph_.sizes.describe(solution.rest));
    }
    if (graph_.sizes.example(solution.factor) < 0) {
      multiple = code_.emit(HostOp::Sub, code_.constant(0), multiple);
      solution.factor = -solution.factor;
      subject = "the negative of " + subject;
    }
    Register value = multiple;
    if (solution.factor != 1) {
      const Register factor = code_.value_of(solution.factor);
      add(equation, {multiple, Relation::MultipleOf, factor, true, subject, " for this plan"});
      value = code_.emit(HostOp::Div, multiple, factor);
    }
    const Register least =
        code_.value_of(solution.factor * graph_.sizes.symbols()[solution.symbol].least);
    add(equation, {multiple, Relation::AtLeast, least, true, subject, " for this plan"});
    code_.define(solution.symbol, value);
  }

  void check(const Equation& equation) {
    const Register left = actual(equation);
    const Register right = code_.value_of(equation.value);
    const std::string reason = equation.value.constant()
                                   ? " for this plan"
                                   : ", which is " + graph_.sizes.describe(equation.value);
    if (left != right) {
      add(equation, {left, Relation::Equal, right, true, subject_of(equation), reason});
    }
  }

  void assume(const ir::Guard& guard) {
    std::string where;
    std::set<int> symbols;
    collect_symbols(guard.value, graph_.sizes, symbols);
    for (const int symbol : symbols) {
      const auto source = sources_.find(symbol);
      if (source == sources_.end()) continue;
      where += fmt::format("; {} is {}", graph_.sizes.describe(source->second.value),
                           subject_of(source->second));
    }
    const Register value = code_.value_of(guard.value);
    guards_.push_back(
        {value, guard.is_equality ? Relation::Equal : Relation::AtLeast, code_.constant(0),
         guard.required,
         fmt::format("the plan assumes {} ({}){}. So {}", describe(guard, graph_.sizes),
                     guard.reason, where, graph_.sizes.describe(guard.value))});
  }

  const ir::Graph& graph_;
  HostCode& code_;
  std::map<int, Equation> sources_;  ///< Of each symbol's value.
  std::vector<runtime::Guard> guards_;
  std::vector<runtime::Guard> stride_guards_;
};

}  // namespace

void pin_undetermined(ir::Graph& graph) {
  // Solving for K from a pinned G would override whatever else had decided K.
  const Solving solving = solve_all(graph);
  std::set<int> pinned(solving.undetermined.begin(), solving.undetermined.end());
  for (const Solution& solution : solving.solutions) {
    std::set<int> symbols;
    collect_symbols(solution.equation.value, graph.sizes, symbols);
    if (std::ranges::any_of(symbols, [&](int symbol) { return pinned.contains(symbol); })) {
      pinned.insert(solution.symbol);
    }
  }
  for (const int symbol : pinned) {
    graph.sizes.pin(graph.sizes.symbols()[symbol].variable, "the arguments do not determine it");
  }
}

std::vector<Expr> undetermined_sizes(const ir::Graph& graph) {
  std::vector<Expr> sizes;
  for (const int symbol : solve_all(graph, false).undetermined) {
    sizes.push_back(graph.sizes.symbols()[symbol].variable);
  }
  return sizes;
}

std::optional<std::string> take_sizes(const ir::Graph& graph, Arguments arguments,
                                      ir::Sizes& sizes) {
  if (arguments.size() != graph.arguments.size()) {
    return fmt::format("it takes {}, not {}", graph.arguments.size(), arguments.size());
  }
  const auto objection_to = [&](int position) {
    const ir::Node& node = graph[graph.arguments[position].node];
    const std::string type = node.as<ir::Input>() == nullptr
                                 ? (node.dtype == f64 ? "a float" : "an integer")
                                 : fmt::format("{}{}", name_of(node.dtype),
                                               ir::to_string(graph.sizes.resolve(node.shape)));
    const Argument& given = arguments[position];
    return fmt::format("{} must be {}, but is {}", runtime::argument_label(position, node.name),
                       type, given.is_tensor() ? to_string(given.view) : "another number");
  };
  for (int position = 0; position < std::ssize(arguments); ++position) {
    const ir::Node& node = graph[graph.arguments[position].node];
    const Argument& given = arguments[position];
    const bool fits =
        node.as<ir::Input>() != nullptr
            ? given.is_tensor() && given.view.dtype == node.dtype &&
                  given.view.rank() == std::ssize(node.shape)
            : !given.is_tensor() && (node.dtype == f64) == (given.kind == Argument::Kind::Float);
    if (!fits) return objection_to(position);
  }
  const auto size_in = [&](const Equation& equation) {
    return arguments[equation.argument].view.sizes[equation.axis];
  };
  std::map<int, int64_t> values;
  const auto value_of = [&](const Expr& expr) {
    return ir::evaluate(expr, [&](const Atom& symbol) { return values.at(symbol.number); });
  };
  const Solving solving = solve_all(graph, false);
  for (const auto& [equation, symbol, factor, rest] : solving.solutions) {
    const int64_t multiple = size_in(equation) - value_of(rest), unit = value_of(factor);
    if (unit == 0 || multiple % unit != 0) return objection_to(equation.argument);
    values[symbol] = multiple / unit;
  }
  if (const auto reason = sizes.take_examples(values)) return "it assumes that " + *reason;
  for (const Equation& equation : solving.checks) {
    if (value_of(equation.value) != size_in(equation)) return objection_to(equation.argument);
  }
  return std::nullopt;
}

std::vector<runtime::Guard> solve_and_guard(const ir::Graph& graph, HostCode& code) {
  return GuardWriter(graph, code).write();
}

}  // namespace polywell::compiler
