#include "python/arrays.h"

#include <algorithm>

#include "python/interpreter.h"
#include "support/error.h"

namespace polywell::python {
namespace {

/// DLPack's type codes, in the order of DType.
constexpr uint8_t kTypeCodes[] = {6, 1, 0, 0, 0, 0, 10, 12, 2, 4, 2, 2};

/// The start of DLPack's DLPackExchangeAPI, in its major version 1.
struct ExchangeTable {
  uint32_t major, minor;
  const void *older_table, *allocate, *export_owned, *import_owned;
  int (*describe)(void* array, nb::dlpack::dltensor* description);
};

DType dtype_of(nb::dlpack::dtype theirs) {
  const auto* dtype = std::ranges::find(kAllDTypes, theirs, dlpack_dtype);
  if (dtype == std::end(kAllDTypes)) {
    fail("arrays of DLPack's type code {} with {} bits are not supported", theirs.code,
         theirs.bits);
  }
  return *dtype;
}

Device device_of(nb::dlpack::device theirs) {
  switch (theirs.device_type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value: return Device::cpu();
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value: return Device::cuda(theirs.device_id);
    default: fail("an array is on neither a CPU nor a CUDA device");
  }
}

View view_of(const nb::dlpack::dltensor& array) {
  View view(static_cast<std::byte*>(array.data) + array.byte_offset, dtype_of(array.dtype),
            std::span<const int64_t>(array.shape, array.ndim), device_of(array.device));
  if (array.strides != nullptr) view.strides = std::span<const int64_t>(array.strides, array.ndim);
  return view;
}

View view_of(const nb::ndarray<nb::ro>& array) {
  return view_of({.data = const_cast<void*>(array.data()),
                  .device = {array.device_type(), array.device_id()},
                  .ndim = static_cast<int32_t>(array.ndim()),
                  .dtype = array.dtype(),
                  .shape = const_cast<int64_t*>(array.shape_ptr()),
                  .strides = const_cast<int64_t*>(array.stride_ptr())});
}

}  // namespace

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  return {kTypeCodes[static_cast<int>(dtype)], static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

Exchange::Exchange(nb::object share, nb::handle table) : share_(std::move(share)) {
  if (!nb::isinstance<nb::capsule>(table)) return;
  const auto* functions = static_cast<const ExchangeTable*>(nb::borrow<nb::capsule>(table).data());
  if (functions->major == 1) describe_ = functions->describe;
}

std::optional<View> Exchange::peek(nb::handle array) const {
  if (describe_ == nullptr) return std::nullopt;
  nb::dlpack::dltensor description;
  if (describe_(array.ptr(), &description) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const View view = view_of(description);
  // PyTorch has tensors that are all zero without any memory.
  return description.data != nullptr || view.elements() == 0 ? std::optional(view) : std::nullopt;
}

nb::object Exchange::share(nb::handle array) const {
  return share_.is_none() ? nb::borrow(array) : call_python(share_, array);
}

View ImportedArrays::add(nb::handle object, const Exchange& exchange) {
  if (const std::optional<View> view = exchange.peek(object)) return *view;
  const nb::object shared = exchange.share(object);
  nb::ndarray<> writable;
  nb::ndarray<nb::ro> array;
  if (nb::try_cast(shared, writable, /*convert=*/false)) {
    array = nb::ndarray<nb::ro>(writable);
  } else if (nb::try_cast(shared, array, /*convert=*/false)) {
    read_only_.push_back(array.data());
  } else {
    fail("a {} is neither a number nor an array that DLPack can share without a copy",
         nb::inst_name(shared).c_str());
  }
  return view_of(arrays_.emplace_back(std::move(array)));
}

bool ImportedArrays::is_read_only(const View& view) const {
  return std::ranges::count(read_only_, view.data) > 0;
}

}  // namespace polywell::python
