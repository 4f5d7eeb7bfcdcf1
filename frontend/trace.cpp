#include "frontend/trace.h"

#include "frontend/trace_state.h"
#include "support/error.h"
#include "support/holds.h"

namespace polywell::frontend {
namespace {

Tensor declare(Trace& trace, const Parameter& parameter, size_t position) {
  const std::string name =
      parameter.name.empty() ? fmt::format("input{}", position) : parameter.name;
  const int rank = static_cast<int>(parameter.sizes.size());
  try {
    if (parameter.is_scalar && (rank > 0 || (parameter.dtype != f64 && parameter.dtype != i64))) {
      fail("a run-time scalar is an f64 or an i64, without axes");
    }
    check_shape({parameter.sizes.begin(), parameter.sizes.end()});
    std::vector<bool> is_static(rank);
    for (const int axis : parameter.static_axes) {
      if (axis < -rank || axis >= rank) fail("static axis {} is not among its {} axes", axis, rank);
      is_static[(axis + rank) % rank] = true;
    }
    ir::Shape shape;
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t size = parameter.sizes[axis];
      shape.push_back(
          is_static[axis] ? size : trace.sizes().symbol(fmt::format("{}_{}", name, axis), size));
    }
    return trace.add_argument(name, parameter.dtype, shape, parameter.is_scalar);
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    fail("argument '{}': {}", name, error.what());
  }
}

}  // namespace

TracedGraph trace(const Function& function, std::span<const Parameter> parameters,
                  std::string name) {
  if (function.arity() != Function::kAnyArity && function.arity() != std::ssize(parameters)) {
    fail("{} takes {} arguments, but was given {}", name, function.arity(), parameters.size());
  }
  Trace trace(std::move(name));
  std::vector<Tensor> arguments;
  for (const Parameter& parameter : parameters) {
    arguments.push_back(declare(trace, parameter, arguments.size()));
  }
  std::vector<Trace::Returned> returned;
  // The user's code may wait for anything, such as Python's GIL.
  without_holds([&] {
    for (const Tensor& result : function(arguments)) returned.push_back({"", result});
  });
  return trace.finish(returned);
}

}  // namespace polywell::frontend
