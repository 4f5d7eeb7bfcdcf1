#include "reference/host_tensor.h"

#include <new>

#include "reference/elements.h"
#include "support/error.h"

namespace polywell::reference {

HostTensor HostTensor::zeros(DType dtype, std::vector<int64_t> sizes) {
  const int64_t bytes = count_of(sizes) * size_of(dtype);
  try {
    return {dtype, std::move(sizes), std::vector<std::byte>(bytes)};
  } catch (const std::bad_alloc&) {
    fail("out of host memory: a tensor needs {} bytes", bytes);
  }
}

HostTensor HostTensor::of(DType dtype, std::vector<int64_t> sizes, std::span<const double> values) {
  ensure(count_of(sizes) == std::ssize(values), "the values fill the tensor");
  return copy_of({values.data(), f64, std::move(sizes), {}}, dtype);
}

HostTensor HostTensor::copy_of(const HostView& view, DType dtype) {
  HostTensor copy = zeros(dtype, view.sizes);
  for_each_block(copy.count(), [&](int64_t first, size_t count) {
    Block block;
    const std::span elements(block.data(), count);
    load(view, first, elements);
    if (dtype != view.dtype) cast(view.dtype, dtype, elements);
    store(dtype, copy.bytes.data(), first, elements);
  });
  return copy;
}

std::vector<double> HostTensor::values() const {
  std::vector<double> result(count());
  for_each_block(count(), [&](int64_t first, size_t count) {
    Block block;
    const std::span elements(block.data(), count);
    load(dtype, bytes.data(), first, elements);
    cast(dtype, f64, elements);
    store(f64, result.data(), first, elements);
  });
  return result;
}

}  // namespace polywell::reference
