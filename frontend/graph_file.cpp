#include "frontend/graph_file.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <set>
#include <system_error>

#include "frontend/interpreter.h"
#include "frontend/limits.h"
#include "frontend/located.h"
#include "frontend/op_table.h"
#include "frontend/size_solver.h"
#include "frontend/suggestion.h"

namespace polywell::frontend {
namespace {

using Kind = Statement::Kind;

/// A prime, so that the rows of a repeated example still differ.
constexpr int64_t kExamplePeriod = 1'000'003;

std::string stem_of(std::string_view path) {
  path.remove_prefix(path.find_last_of('/') + 1);
  return std::string(path.substr(0, path.rfind('.')));
}

/// One walk through a script, under a trace of its own.
class Walk {
 public:
  enum class Sizes : uint8_t {
    Numbers,
    Symbols,   ///< But for 0 and 1, as always.
    Unknowns,  ///< A number where one is given, and else a symbol, even if its default is 0 or 1.
  };

  Walk(const Script& script, const SizeValues& given, Sizes mode)
      : script_(script),
        given_(given),
        mode_(mode),
        trace_(stem_of(script.path)),
        scope_(script.path) {}

  /// Runs the sizes and the assignments that need no tensor, before the statement at `end`.
  /// `on_input` sees each input.
  void declare(size_t end, const std::function<void(const Statement&)>& on_input = {}) {
    for (const Statement& statement : std::span(script_.statements).first(end)) {
      at(statement, [&] {
        if (statement.kind == Kind::Size) return declare_size(statement);
        if (statement.kind == Kind::Input && on_input) on_input(statement);
        if (statement.kind == Kind::Assign && scope_.is_plain(*statement.value)) {
          scope_.assign(statement);
        } else if (statement.kind == Kind::Input || statement.kind == Kind::Assign) {
          for (const std::string& name : statement.names) scope_.forget(name);
        }
      });
    }
  }

  TracedGraph run() {
    for (const Statement& statement : script_.statements) {
      at(statement, [&] { execute(statement); });
    }
    std::vector<Trace::Returned> returned;
    std::set<std::string> names;
    for (const Statement& statement : script_.statements) {
      if (statement.kind != Kind::Output) continue;
      for (const std::string& name : statement.names) {
        at(statement, [&] {
          if (!names.insert(name).second) fail("'{}' is already an output", name);
          const Tensor tensor = as_tensor(name, scope_.find(name), statement);
          if (!is_updated_input(name, tensor)) returned.push_back({name, tensor});
        });
      }
    }
    if (returned.empty() && trace_.graph().updates.empty()) {
      fail("{}: the graph has no output and no update", script_.path);
    }
    return trace_.finish(returned);
  }

  /// For Sizes::Numbers, under which no name refers to the walk's own trace.
  ir::Graph example(const Statement& input, int first_sequence) {
    Trace trace(stem_of(script_.path), first_sequence);
    return at(input, [&] {
      ir::Shape extents = shape_of(input);
      if (!input.value && frontend::example(ir::product(extents)) > kExamplePeriod) {
        extents = {kExamplePeriod};
      }
      Shape shape;
      for (const ir::Expr& extent : extents) shape.push_back(Trace::size_of(extent));
      Value value;
      if (input.value) {
        value = as_tensor("example", scope_.evaluate(*input.value), input, input.dtype);
      } else if (is_floating(input.dtype)) {
        value = apply("randn", {shape}, input);
      } else {
        value = apply("randint", {input.dtype == boolean ? 2 : 10, shape}, input);
      }
      const Val typed = convert(Argument("example", value).operand(), input.dtype);
      const Tensor result = trace.tensor_of(broadcast(typed, extents));
      return trace.finish({{input.names[0], result}}).graph;
    });
  }

  ir::Shape shape_of(const Statement& input) {
    ir::Shape shape;
    for (const Expression& axis : input.shape) {
      const Value value = scope_.evaluate(axis);
      shape.push_back(Argument("shape", value).extent());
    }
    if (mode_ != Sizes::Unknowns) check_shape(shape);
    return shape;
  }

  const SizeValues& values() const { return values_; }

 private:
  template <class Body>
  auto at(const Statement& statement, const Body& body) -> decltype(body()) {
    Trace::current().set_origin("input", {script_.path, statement.line});
    return located({script_.path, statement.line}, "", body);
  }

  Value apply(std::string_view op, const std::vector<Value>& arguments,
              const Statement& statement) {
    return call(op, arguments, {}, {script_.path, statement.line});
  }

  /// Numbers and lists of them become tensors.
  Tensor as_tensor(std::string_view name, const Value& value, const Statement& statement,
                   const Value& dtype = {}) {
    if (const auto* tensor = value.as<Tensor>()) return *tensor;
    const Argument argument(name, value);
    const bool is_example = !dtype.is_none();
    if (!argument.literal() && !argument.is_extent() && !(is_example && argument.is_list())) {
      argument.refuse("a tensor or a number");
    }
    return *apply("tensor", {value, dtype}, statement).as<Tensor>();
  }

  /// An updated input is a result under its own name anyway, so no other value may take that name.
  bool is_updated_input(const std::string& name, const Tensor& tensor) const {
    const auto input = inputs_.find(name);
    if (input == inputs_.end()) return false;
    const Trace::Slot& slot = trace_.slot(input->second);
    const auto& updates = trace_.graph().updates;
    const auto update = std::ranges::find(updates, slot.argument, &ir::Update::argument);
    if (update == updates.end()) return false;
    const ir::NodeId node = trace_.slot(tensor).value.node;
    if (node != slot.value.node && node != update->node) {
      fail("'{}' already names the result of its update; give this output another name", name);
    }
    return true;
  }

  void execute(const Statement& statement) {
    switch (statement.kind) {
      case Kind::Size: return declare_size(statement);
      case Kind::Assign: return scope_.assign(statement);
      case Kind::Output: return;
      case Kind::Input: {
        const std::string& name = statement.names[0];
        if (values_.contains(name) || inputs_.contains(name)) {
          fail("'{}' is already declared", name);
        }
        inputs_[name] = trace_.add_argument(name, statement.dtype, settle(shape_of(statement)),
                                            statement.is_scalar);
        return scope_.set(name, inputs_[name]);
      }
      case Kind::Update: {
        const auto input = inputs_.find(statement.names[0]);
        if (input == inputs_.end()) {
          fail("'{}' is no input, so it cannot be updated", statement.names[0]);
        }
        apply("update", {input->second, scope_.evaluate(*statement.value)}, statement);
      }
    }
  }

  void declare_size(const Statement& statement) {
    const std::string& name = statement.names[0];
    if (values_.contains(name) || inputs_.contains(name)) fail("'{}' is already declared", name);
    const auto given = given_.find(name);
    const Value value = given != given_.end() ? given->second : scope_.evaluate(*statement.value);
    const int64_t size = frontend::example(Argument(name, value).extent());
    if (size < 0 || size > kMaxElements) fail("{} = {} is not from 0 to 2^48", name, size);
    values_[name] = size;

    const bool is_unknown = mode_ == Sizes::Unknowns && given == given_.end();
    if (!is_unknown && mode_ != Sizes::Symbols) return scope_.set(name, size);
    scope_.set(name,
               Trace::size_of(sizes().symbol(name, std::max<int64_t>(size, is_unknown ? 2 : 0))));
  }

  const Script& script_;
  const SizeValues& given_;
  Sizes mode_;
  Trace trace_;
  Scope scope_;
  SizeValues values_;
  std::map<std::string, Tensor> inputs_;
};

SizeValues with_defaults(const Script& script, const SizeValues& given) {
  const auto last = std::ranges::find(script.statements.rbegin(), script.statements.rend(),
                                      Kind::Size, &Statement::kind);
  Walk walk(script, given, Walk::Sizes::Numbers);
  walk.declare(script.statements.rend() - last);
  return walk.values();
}

size_t end_of_inputs(const Script& script) {
  return script.inputs.empty() ? 0 : script.inputs.back() + 1;
}

std::string shape_text(const std::vector<int64_t>& sizes) {
  return ir::to_string(ir::Shape(sizes.begin(), sizes.end()));
}

}  // namespace

GraphFile GraphFile::read(const std::string& path) {
  const auto close = [](FILE* file) { std::fclose(file); };
  const std::unique_ptr<FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"));
  std::string text;
  char block[1 << 16];
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0 &&
         std::ssize(text) <= kMaxFileBytes) {
    text.append(block, std::fread(block, 1, sizeof block, file.get()));
  }
  if (!file || std::ferror(file.get()) != 0) {
    fail("{}: cannot read the file: {}", path, std::generic_category().message(errno));
  }
  return parse(text, path);
}

GraphFile GraphFile::parse(std::string_view text, const std::string& path) {
  if (std::ssize(text) > kMaxFileBytes) {
    fail("{}: the file passes the limit of {} MiB", path, kMaxFileBytes >> 20);
  }
  Script script = parse_script(text, path);
  script.text = text;
  std::set<std::string> names;
  for (const int position : script.inputs) {
    const Statement& input = script.statements[position];
    if (names.insert(input.names[0]).second) continue;
    throw LocatedError({path, input.line}, fmt::format("'{}' is already declared", input.names[0]));
  }
  return GraphFile(std::make_shared<const Script>(std::move(script)));
}

SizeValues GraphFile::default_sizes() const { return with_defaults(*script_, {}); }

std::string GraphFile::text_at(const SizeValues& sizes) const {
  const SizeValues values = with_defaults(*script_, sizes);
  auto next = script_->statements.begin();
  bool is_in_size = false;
  std::string text;
  std::string_view rest = script_->text;
  for (int line = 1; !rest.empty(); ++line) {
    const size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    if (next != script_->statements.end() && next->line == line) {
      is_in_size = next->kind == Kind::Size;
      if (is_in_size)
        text += fmt::format("size {} = {}", next->names[0], values.at(next->names[0]));
      ++next;
    }
    (text += is_in_size ? "" : rest.substr(0, end)) += '\n';
    rest.remove_prefix(std::min(end + 1 + rest.substr(end).starts_with("\r\n"), rest.size()));
  }
  return text;
}

SizeValues GraphFile::solve_sizes(const SizeValues& overrides,
                                  const std::map<std::string, std::vector<int64_t>>& shapes) const {
  const SizeValues defaults = with_defaults(*script_, overrides);
  std::vector<std::string_view> names;
  for (const auto& entry : defaults) names.push_back(entry.first);
  for (const auto& [name, value] : overrides) {
    if (!defaults.contains(name)) {
      fail("{}: there is no size '{}'{}", script_->path, name, suggestion(name, names));
    }
  }

  std::vector<Equation> equations;
  std::map<std::string, std::string> declared;
  Walk walk(*script_, overrides, Walk::Sizes::Unknowns);
  walk.declare(end_of_inputs(*script_), [&](const Statement& input) {
    const auto given = shapes.find(input.names[0]);
    if (given == shapes.end()) return;
    const ir::Shape shape = walk.shape_of(input);
    check_shape({given->second.begin(), given->second.end()});
    declared[given->first] = ir::to_string(shape);
    for (size_t k = 0; k < shape.size() && shape.size() == given->second.size(); ++k) {
      equations.emplace_back(shape[k], given->second[k]);
    }
  });
  for (const auto& entry : shapes) {
    if (!declared.contains(entry.first)) {
      fail("{}: there is no input '{}'", script_->path, entry.first);
    }
  }

  SizeValues known = overrides;
  solve_all(equations, defaults, known);
  const std::vector<Parameter> solved = inputs(known);
  for (size_t k = 0; k < solved.size(); ++k) {
    const auto given = shapes.find(solved[k].name);
    if (given == shapes.end() || given->second == solved[k].sizes) continue;
    const std::string expected = shape_text(solved[k].sizes), &written = declared[given->first];
    throw LocatedError({script_->path, script_->statements[script_->inputs[k]].line},
                       fmt::format("input '{}' has the shape {}, but is declared as {}{}",
                                   given->first, shape_text(given->second), written,
                                   written == expected ? "" : ", here " + expected));
  }
  return with_defaults(*script_, known);
}

std::vector<Parameter> GraphFile::inputs(const SizeValues& sizes) const {
  std::vector<Parameter> parameters;
  Walk walk(*script_, sizes, Walk::Sizes::Numbers);
  walk.declare(end_of_inputs(*script_), [&](const Statement& input) {
    Parameter parameter{.name = input.names[0], .dtype = input.dtype, .is_scalar = input.is_scalar};
    for (const ir::Expr& extent : walk.shape_of(input)) parameter.sizes.push_back(extent.offset());
    parameters.push_back(std::move(parameter));
  });
  return parameters;
}

TracedGraph GraphFile::trace(const SizeValues& sizes) const {
  return Walk(*script_, sizes, Walk::Sizes::Symbols).run();
}

std::vector<ir::Graph> GraphFile::examples(const SizeValues& sizes,
                                           const std::set<std::string>& except) const {
  constexpr int kSequencesPerExample = 16, kHalf = ir::Random::kSequences / 2;
  std::vector<ir::Graph> graphs;
  int position = 0;
  Walk walk(*script_, sizes, Walk::Sizes::Numbers);
  walk.declare(end_of_inputs(*script_), [&](const Statement& input) {
    const int first_sequence = kHalf + position++ * kSequencesPerExample % kHalf;
    if (!except.contains(input.names[0])) graphs.push_back(walk.example(input, first_sequence));
  });
  return graphs;
}

}  // namespace polywell::frontend
