#include "c_api/boundary.h"

#include <algorithm>

namespace polywell::c_api {
namespace {

static_assert(POLYWELL_F64 == static_cast<int>(f64) && POLYWELL_I64 == static_cast<int>(i64));
static_assert(POLYWELL_SIMULATOR == static_cast<int>(Device::Kind::Simulator));
static_assert(POLYWELL_INTEGER == static_cast<int>(Argument::Kind::Int));
static_assert(POLYWELL_MAX_RANK == Dims::kCapacity);

/// Copying an exception allocates nothing, and keeps its message alive.
thread_local std::exception_ptr last_failure;

template <class Enum>
Enum enum_from_c(int32_t value, Enum last, const char* what) {
  if (value < 0 || value > static_cast<int>(last)) fail("{} is no {}", value, what);
  return static_cast<Enum>(value);
}

}  // namespace

polywell_status report_current_exception() noexcept {
  last_failure = std::current_exception();
  try {
    throw;
  } catch (const InternalError&) {
    return POLYWELL_INTERNAL_ERROR;
  } catch (const Error&) {
    return POLYWELL_ERROR;
  } catch (const std::bad_alloc&) {
    return POLYWELL_OUT_OF_MEMORY;
  } catch (...) {
    return POLYWELL_INTERNAL_ERROR;
  }
}

Device from_c(polywell_device device) {
  return {enum_from_c(device.kind, Device::Kind::Simulator, "kind of device"), device.index};
}

Stream from_c(polywell_stream stream) { return {from_c(stream.device), stream.handle}; }

Argument from_c(const polywell_value& value) {
  switch (enum_from_c(value.kind, Argument::Kind::Int, "kind of value")) {
    case Argument::Kind::Float: return value.real;
    case Argument::Kind::Int: return value.integer;
    case Argument::Kind::Tensor: break;
  }
  return tensor_from_c(value);
}

View tensor_from_c(const polywell_value& value) {
  if (value.kind != POLYWELL_TENSOR) fail("expected a tensor, but got a number");
  if (value.rank < 0 || value.rank > POLYWELL_MAX_RANK) {
    fail("a tensor's rank is {}, but must be from 0 to {}", value.rank, Dims::kCapacity);
  }
  return {value.data, enum_from_c(value.dtype, f64, "dtype"), std::span(value.sizes, value.rank),
          std::span(value.strides, value.rank), from_c(value.device)};
}

polywell_device to_c(Device device) { return {static_cast<int32_t>(device.kind), device.index}; }

polywell_value to_c(const Argument& argument) {
  const View& view = argument.view;
  polywell_value value{.kind = static_cast<int32_t>(argument.kind),
                       .dtype = static_cast<int32_t>(view.dtype),
                       .device = to_c(view.device),
                       .data = view.data,
                       .rank = view.rank(),
                       .real = argument.real,
                       .integer = argument.integer};
  std::ranges::copy(view.sizes, value.sizes);
  std::ranges::copy(view.strides, value.strides);
  return value;
}

}  // namespace polywell::c_api

const char* polywell_last_error() {
  try {
    if (polywell::c_api::last_failure) std::rethrow_exception(polywell::c_api::last_failure);
    return "";
  } catch (const std::exception& failure) {
    return failure.what();
  } catch (...) {
    return "an external function threw something that is no std::exception";
  }
}
