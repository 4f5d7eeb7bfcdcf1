#include <algorithm>
#include <variant>

#include "c_api/boundary.h"
#include "frontend/graph_file.h"
#include "polywell/bundle.h"
#include "polywell/fusion.h"
#include "runtime/plan/view_bytes.h"
#include "support/files.h"
#include "support/holds.h"

using namespace polywell;
using namespace polywell::c_api;

struct polywell_program {  // NOLINT(readability-identifier-naming): C's name for it.
  std::variant<Bundle, Fusion> code;
  std::vector<InputInfo> inputs;
  std::vector<std::string> output_names;
};

namespace {

polywell_program* from_bundle(const Bundle& bundle) {
  const Plan& first = bundle.plans().front();
  return new polywell_program{bundle, first.inputs(), first.output_names()};
}

Argument example_of(const frontend::Parameter& parameter) {
  if (!parameter.is_scalar) return spec(parameter.dtype, parameter.sizes);
  return is_floating(parameter.dtype) ? Argument(0.0) : Argument(0);
}

polywell_program* from_text(std::string_view text, const std::string& path) {
  const CompilerHold hold;
  const frontend::GraphFile file = frontend::GraphFile::parse(text, path);
  const ir::Graph graph = file.trace().graph;
  polywell_program program{Fusion::parse(text, {}, {}, path)};
  for (const frontend::Parameter& parameter : file.inputs()) {
    program.inputs.push_back({parameter.name, example_of(parameter)});
  }
  for (const ir::Update& update : graph.updates) program.inputs[update.argument].is_updated = true;
  for (const ir::Output& output : graph.outputs) program.output_names.push_back(output.name);
  return new polywell_program(std::move(program));
}

template <class Value>
std::span<Value> values_at(Value* values, size_t count, const char* name) {
  return {count > 0 ? non_null(values, name) : values, count};
}

std::vector<Argument> arguments_from_c(const polywell_value* values, size_t count) {
  std::vector<Argument> arguments;
  for (const auto& value : values_at(values, count, "arguments"))
    arguments.push_back(from_c(value));
  return arguments;
}

const auto& item_at(const auto& items, size_t position, const char* what) {
  if (position >= items.size()) {
    fail("there is no {} {}: the program has {}", what, position, items.size());
  }
  return items[position];
}

}  // namespace

polywell_status polywell_load(const char* path, polywell_program** program) {
  return guarded([&] {
    non_null(program, "program");
    const bool is_saved = Plan::is_plan_file(non_null(path, "path"));
    *program = is_saved ? from_bundle(Bundle::load(path)) : from_text(read_file(path), path);
  });
}

polywell_status polywell_parse(const char* text, polywell_program** program) {
  return guarded([&] {
    non_null(program, "program");
    *program = from_text(non_null(text, "text"), "fusion.pw");
  });
}

void polywell_free(polywell_program* program) { delete program; }

size_t polywell_input_count(const polywell_program* program) {
  return program != nullptr ? program->inputs.size() : 0;
}

size_t polywell_output_count(const polywell_program* program) {
  return program != nullptr ? program->output_names.size() : 0;
}

polywell_status polywell_get_input(const polywell_program* program, size_t position,
                                   polywell_input* input) {
  return guarded([&] {
    const InputInfo& info = item_at(non_null(program, "program")->inputs, position, "input");
    *non_null(input, "input") = {info.name.c_str(), to_c(info.example), info.is_updated ? 1 : 0};
    input->example.data = nullptr;
  });
}

polywell_status polywell_get_output_name(const polywell_program* program, size_t position,
                                         const char** name) {
  return guarded([&] {
    const auto& names = non_null(program, "program")->output_names;
    *non_null(name, "name") = item_at(names, position, "output").c_str();
  });
}

polywell_status polywell_describe_outputs(const polywell_program* program,
                                          const polywell_value* arguments, size_t argument_count,
                                          polywell_value* outputs, size_t output_count,
                                          polywell_stream stream) {
  return guarded([&] {
    const Stream on = from_c(stream);
    std::vector<Argument> given = arguments_from_c(arguments, argument_count);
    for (Argument& argument : given) {
      if (runtime::is_spec(argument.view)) argument.view.device = on.device();
    }
    const auto specs_of = [&](const auto& code) {
      return code.plan(given, on).output_specs(given);
    };
    std::vector<View> specs = std::visit(specs_of, non_null(program, "program")->code);
    if (specs.size() != output_count) {
      fail("the program has {} outputs, but there is room for {}", specs.size(), output_count);
    }
    for (View& spec : specs) spec.device = on.device();
    std::ranges::transform(specs, values_at(outputs, output_count, "outputs").begin(),
                           [](const View& spec) { return to_c(spec); });
  });
}

polywell_status polywell_run(const polywell_program* program, const polywell_value* arguments,
                             size_t argument_count, const polywell_value* outputs,
                             size_t output_count, polywell_stream stream) {
  return guarded([&] {
    const std::vector<Argument> given = arguments_from_c(arguments, argument_count);
    std::vector<View> views;
    for (const polywell_value& output : values_at(outputs, output_count, "outputs")) {
      views.push_back(tensor_from_c(output));
    }
    std::visit([&](const auto& code) { code.run(given, views, from_c(stream)); },
               non_null(program, "program")->code);
  });
}
