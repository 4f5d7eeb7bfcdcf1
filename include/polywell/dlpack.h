#pragma once

// Conversions from and to DLPack 0.6 or later. Include your own dlpack.h first if it is not at
// <dlpack/dlpack.h>.

#ifndef DLPACK_DLPACK_H_
#include <dlpack/dlpack.h>
#endif

#include <string>

#include "polywell/error.h"
#include "polywell/view.h"

namespace polywell {

inline DLDataType to_dlpack(DType dtype) {
  // By number, since older headers lack bool (6), float8_e4m3fn (10) and float8_e5m2 (12).
  constexpr uint8_t kCodes[] = {6,  kDLUInt, kDLInt,   kDLInt,    kDLInt,   kDLInt,
                                10, 12,      kDLFloat, kDLBfloat, kDLFloat, kDLFloat};
  return {kCodes[static_cast<int>(dtype)], static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

inline DType from_dlpack(DLDataType type) {
  for (const DType dtype : kAllDTypes) {
    const DLDataType known = to_dlpack(dtype);
    if (type.code == known.code && type.bits == known.bits && type.lanes == 1) return dtype;
  }
  throw Error("from_dlpack: no dtype has the type code " + std::to_string(type.code) + " with " +
              std::to_string(type.bits) + " bits and " + std::to_string(type.lanes) + " lanes");
}

/// Borrows the tensor's memory.
inline View from_dlpack(const DLTensor& tensor) {
  constexpr int kCudaManaged = 13;
  const int type = tensor.device.device_type;
  const bool is_on_gpu = type == kDLCUDA || type == kCudaManaged;
  if (!is_on_gpu && type != kDLCPU && type != kDLCUDAHost) {
    throw Error("from_dlpack: the device type " + std::to_string(type) +
                " is neither CPU nor CUDA");
  }
  const Device device = is_on_gpu ? Device::cuda(tensor.device.device_id) : Device::cpu();
  void* data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  const auto dims = [&](const int64_t* values) { return Dims(std::span(values, tensor.ndim)); };
  const DType dtype = from_dlpack(tensor.dtype);
  return tensor.strides == nullptr
             ? View(data, dtype, dims(tensor.shape), device)
             : View(data, dtype, dims(tensor.shape), dims(tensor.strides), device);
}

/// Points into `view`, which must outlive the result. The simulator's memory is the host's:
/// synchronize the device before reading it.
inline DLTensor to_dlpack(const View& view) {
  const bool is_on_gpu = view.device.kind == Device::Kind::Cuda;
  return {view.data,
          {is_on_gpu ? kDLCUDA : kDLCPU, is_on_gpu ? view.device.index : 0},
          view.rank(),
          to_dlpack(view.dtype),
          const_cast<int64_t*>(view.sizes.data()),
          const_cast<int64_t*>(view.strides.data()),
          0};
}
DLTensor to_dlpack(const View&&) = delete;

/// Shares the array's memory until the consumer calls the deleter.
inline DLManagedTensor* to_managed_dlpack(const Array& array) {
  struct Holder {
    Array array;
    DLManagedTensor tensor;
  };
  auto* holder = new Holder{array, {}};
  holder->tensor = {to_dlpack(holder->array.view()), holder,
                    [](DLManagedTensor* self) { delete static_cast<Holder*>(self->manager_ctx); }};
  return &holder->tensor;
}

}  // namespace polywell
