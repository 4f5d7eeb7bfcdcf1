#pragma once

// polywell._core: the thin layer under the Python package.

#include <nanobind/nanobind.h>

namespace polywell::python {

namespace nb = nanobind;

void bind_tracing(nb::module_& module);
void bind_running(nb::module_& module);

}  // namespace polywell::python
