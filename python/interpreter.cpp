#include "python/interpreter.h"

#include <unistd.h>

namespace polywell::python {
namespace {

/// Python's C functions throw nothing, so only the end of the thread can unwind one.
auto surviving_shutdown(const auto& c_function) {
  try {
    return c_function();
  } catch (...) {
    for (;;) pause();
  }
}

}  // namespace

WithoutGil::~WithoutGil() {
  surviving_shutdown([&] { PyEval_RestoreThread(state_); });
}

WithGil::WithGil() : state_(surviving_shutdown(PyGILState_Ensure)) {}

nb::object call_with_tuple(nb::handle function, const nb::tuple& arguments) {
  PyObject* result =
      surviving_shutdown([&] { return PyObject_CallObject(function.ptr(), arguments.ptr()); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

void handle_signals() {
  const WithGil gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace polywell::python
