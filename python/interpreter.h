#pragma once

// Leaving and re-entering the interpreter from any thread, a daemon too.
//
// Before 3.14, a thread that asks for the GIL during Python's shutdown is ended by unwinding its
// stack, which aborts the process at the first C++ destructor. These stop such a thread for good
// instead, as later versions do.

#include <nanobind/nanobind.h>

namespace polywell::python {

namespace nb = nanobind;

/// Releases the GIL for its scope.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

/// Takes it back for a part of that scope.
class WithGil {
 public:
  WithGil();
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

nb::object call_with_tuple(nb::handle function, const nb::tuple& arguments);

template <class... Arguments>
nb::object call_python(nb::handle function, const Arguments&... arguments) {
  return call_with_tuple(function, nb::make_tuple(arguments...));
}

/// Runs the handlers of signals that have arrived, and throws what they raise. Needs no GIL.
void handle_signals();

}  // namespace polywell::python
