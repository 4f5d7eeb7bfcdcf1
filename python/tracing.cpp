#include <nanobind/operators.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "frontend/builder.h"
#include "frontend/pytorch_names.h"
#include "frontend/trace_state.h"
#include "polywell/call.h"
#include "polywell/error.h"
#include "polywell/settings.h"
#include "python/bindings.h"
#include "support/error.h"
#include "support/overloaded.h"

namespace polywell::python {
namespace {

Value to_value(nb::handle object) {
  if (object.is_none()) return {};
  if (nb::isinstance<Tensor>(object)) return nb::cast<Tensor>(object);
  if (nb::type<Size>().is(object.type())) return nb::cast<Size>(object);
  if (nb::type<DType>().is(object.type())) return nb::cast<DType>(object);
  if (nb::isinstance<nb::bool_>(object)) return nb::cast<bool>(object);
  if (nb::isinstance<nb::float_>(object)) return nb::cast<double>(object);
  if (nb::isinstance<nb::str>(object)) return nb::cast<std::string>(object);
  if (nb::isinstance<nb::int_>(object)) {
    int64_t number = 0;
    if (!nb::try_cast(object, number)) fail("{} does not fit i64", nb::str(object).c_str());
    return number;
  }
  if (!nb::isinstance<nb::list>(object)) {
    fail("an op cannot take a {}; pass arrays to the fusion as arguments",
         nb::inst_name(object).c_str());
  }
  Value::List list;
  for (const nb::handle item : object) list.push_back(to_value(item));
  return list;
}

nb::object from_value(const Value& value) {
  return match(
      value.data, [](std::monostate) -> nb::object { return nb::none(); },
      [](const Value::List& items) -> nb::object {
        nb::list list;
        for (const Value& item : items) list.append(from_value(item));
        return list;
      },
      [](const auto& other) { return nb::cast(other); });
}

nb::object call_op(std::string_view op, const nb::list& arguments, const nb::dict& keywords,
                   std::string_view file, int line) {
  std::vector<Value> values;
  for (const nb::handle argument : arguments) values.push_back(to_value(argument));
  std::vector<Keyword> named;
  for (const auto [name, value] : keywords) {
    named.push_back({nb::cast<std::string>(name), to_value(value)});
  }
  return from_value(call(op, values, named, {file, line}));
}

int64_t example_of(const Size& size) {
  return size.is_symbolic() ? frontend::example(frontend::Trace::expr_of(size)) : size.value();
}

void bind_size(nb::module_& module) {
  nb::class_<Size> size(module, "Size",
                        "The length of an axis, which may change from call to call. Comparing it, "
                        "or taking its int(), ties the compiled code to the answer.");
  size.def(nb::init_implicit<int64_t>())
      .def("__int__", &Size::value)
      .def("__index__", &Size::value)
      .def("__bool__", [](const Size& a) { return a != 0; })
      .def_prop_ro(
          "example", example_of,
          "Its length in the call being traced, for messages. It ties the plan to nothing.")
      .def(-nb::self)
      .def(nb::self == nb::self, nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def(nb::self != nb::self, nb::sig("def __ne__(self, other: object, /) -> bool"));

  using Comparison = bool (*)(const Size&, const Size&);
  for (const auto& [name, compare] : std::initializer_list<std::pair<const char*, Comparison>>{
           {"lt", operator<}, {"le", operator<=}, {"gt", operator>}, {"ge", operator>=}}) {
    const std::string method = fmt::format("__{}__", name);
    size.def(method.c_str(), compare, nb::is_operator(),
             nb::sig(fmt::format("def {}(self, other: Size | int, /) -> bool", method).c_str()));
  }

  using Arithmetic = Size (*)(const Size&, const Size&);
  for (const auto& [name, apply] : std::initializer_list<std::pair<const char*, Arithmetic>>{
           {"add", operator+}, {"sub", operator-}, {"mul", operator*}, {"floordiv", operator/},
           {"mod", operator%}}) {
    const auto define = [&](const std::string& method, auto function) {
      size.def(method.c_str(), function, nb::is_operator(),
               nb::sig(fmt::format("def {}(self, other: Size | int, /) -> Size", method).c_str()));
    };
    define(fmt::format("__{}__", name), apply);
    define(fmt::format("__r{}__", name),
           [apply = apply](const Size& a, const Size& b) { return apply(b, a); });
  }
}

void bind_op_table(nb::module_& module) {
  using Parameter = OpDescription::Parameter;
  nb::class_<Parameter>(module, "Parameter")
      .def_ro("name", &Parameter::name)
      .def_ro("default_value", &Parameter::default_value)
      .def_ro("is_variadic", &Parameter::is_variadic);
  nb::class_<OpDescription>(module, "OpDescription")
      .def_ro("name", &OpDescription::name)
      .def_ro("category", &OpDescription::category)
      .def_ro("signature", &OpDescription::signature)
      .def_ro("parameters", &OpDescription::parameters)
      .def_ro("aliases", &OpDescription::aliases);
  module.def("list_ops", list_ops, "Every op, grouped by category.");
  module.def("only_in_pytorch", frontend::only_in_pytorch);
  module.def("call", call_op,
             nb::sig("def call(op: str, arguments: list[object], keywords: dict[str, object], "
                     "file: str, line: int, /) -> object"));
}

}  // namespace

void bind_tracing(nb::module_& module) {
  nb::enum_<DType> dtypes(module, "DType", "An element type.");
  for (const DType dtype : kAllDTypes) {
    dtypes.value(dtype == boolean ? "boolean" : std::string(name_of(dtype)).c_str(), dtype);
  }
  bind_size(module);
  nb::class_<Tensor>(module, "Tensor")
      .def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("shape", &Tensor::shape)
      .def_prop_ro("is_scalar", &Tensor::is_scalar);
  bind_op_table(module);
}

}  // namespace polywell::python

NB_MODULE(_core, module) {
  namespace pw = polywell;
  const nanobind::exception<pw::Error> error(module, "Error", PyExc_RuntimeError);
  const nanobind::exception<pw::InternalError> internal(module, "InternalError", error);
  // PyTorch keeps compiled graphs, and so objects of this module, past the interpreter's end.
  nanobind::set_leak_warnings(false);
  module.attr("version") = pw::version();
  pw::python::bind_tracing(module);
  pw::python::bind_running(module);
  pw::python::bind_regions(module);
  pw::python::bind_synchronizing(module);
}
