#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "polywell/dtype.h"

namespace polywell::reference {

/// Elements in host memory that belongs to someone else. A scalar is a 0-dim f64 or i64.
struct HostView {
  const void* data = nullptr;
  DType dtype = f32;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;  ///< In elements and of any sign; empty for row-major.
};

/// Row-major elements, as they would lie in a device's memory.
struct HostTensor {
  DType dtype = f32;
  std::vector<int64_t> sizes;
  std::vector<std::byte> bytes;

  static HostTensor zeros(DType dtype, std::vector<int64_t> sizes);
  /// The values are converted as a cast does.
  static HostTensor of(DType dtype, std::vector<int64_t> sizes, std::span<const double> values);
  static HostTensor copy_of(const HostView& view, DType dtype);

  int64_t count() const { return static_cast<int64_t>(bytes.size()) / size_of(dtype); }
  HostView view() const { return {bytes.data(), dtype, sizes, {}}; }
  /// All elements. An i64 beyond 2^53 is rounded.
  std::vector<double> values() const;
};

}  // namespace polywell::reference
