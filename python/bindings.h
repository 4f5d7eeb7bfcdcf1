#pragma once

// polywell._core: the thin layer under the Python package.

#include <nanobind/nanobind.h>

#include "polywell/device.h"

namespace polywell::python {

namespace nb = nanobind;

void bind_tracing(nb::module_& module);
void bind_running(nb::module_& module);
void bind_regions(nb::module_& module);
void bind_synchronizing(nb::module_& module);

/// Notes that the GPU is in use, and throws what earlier calls have left to report.
void begin_call_on_gpu(const Stream& stream);

}  // namespace polywell::python
