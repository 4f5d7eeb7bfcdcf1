#pragma once

// Between C's structs and statuses, and the library's types and exceptions.

#include "polywell/c_api.h"
#include "polywell/view.h"
#include "support/error.h"

namespace polywell::c_api {

polywell_status report_current_exception() noexcept;

/// Runs the work, and turns whatever it throws into a status and this thread's last error.
polywell_status guarded(const auto& work) noexcept {
  try {
    work();
    return POLYWELL_OK;
  } catch (...) {
    return report_current_exception();
  }
}

template <class Pointee>
Pointee* non_null(Pointee* pointer, const char* name) {
  if (pointer == nullptr) fail("`{}` is null", name);
  return pointer;
}

Device from_c(polywell_device device);
Stream from_c(polywell_stream stream);
Argument from_c(const polywell_value& value);
View tensor_from_c(const polywell_value& value);

polywell_device to_c(Device device);
polywell_value to_c(const Argument& argument);

}  // namespace polywell::c_api
