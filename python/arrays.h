#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>
#include <vector>

#include "polywell/view.h"

namespace polywell::python {

namespace nb = nanobind;

nb::dlpack::dtype dlpack_dtype(DType dtype);

/// How to see the memory of one library's arrays.
class Exchange {
 public:
  /// `share` gives DLPack's capsule for an array; None means that arrays speak DLPack as they are.
  /// `table` is None, or the `__dlpack_c_exchange_api__` of their type, which spares the capsule.
  explicit Exchange(nb::object share = nb::none(), nb::handle table = nb::none());

  /// Valid for as long as the array lives. None if the array needs `share`.
  std::optional<View> peek(nb::handle array) const;
  nb::object share(nb::handle array) const;

 private:
  nb::object share_;
  int (*describe_)(void* array, nb::dlpack::dltensor* description) = nullptr;
};

/// Keeps the capsules of arrays alive as long as their views are in use.
class ImportedArrays {
 public:
  View add(nb::handle array, const Exchange& exchange);
  bool is_read_only(const View& view) const;

 private:
  std::vector<nb::ndarray<nb::ro>> arrays_;
  std::vector<const void*> read_only_;
};

}  // namespace polywell::python
