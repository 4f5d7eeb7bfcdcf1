#include "formats/elements.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "polywell/view.h"
#include "support/error.h"

namespace polywell::formats {

HostTensor tensor_from_bytes(DType dtype, std::vector<int64_t> sizes, std::string_view data) {
  if (sizes.size() > Dims::kCapacity) {
    fail("the tensor has {} axes, and the limit is {}", sizes.size(), Dims::kCapacity);
  }
  // An empty axis does not excuse the others, whose product is still a stride.
  int64_t needed = size_of(dtype);
  for (const int64_t size : sizes) {
    if (size < 0 || __builtin_mul_overflow(needed, std::max<int64_t>(size, 1), &needed)) {
      fail("{} is an impossible shape", type_text(dtype, sizes));
    }
  }
  if (std::ranges::count(sizes, 0) > 0) needed = 0;
  if (std::ssize(data) != needed) {
    fail("{}{} takes {} bytes, but {} are there", std::ssize(data) < needed ? "truncated: " : "",
         type_text(dtype, sizes), needed, data.size());
  }
  const auto bytes = std::as_bytes(std::span(data));
  HostTensor tensor{dtype, std::move(sizes), {bytes.begin(), bytes.end()}};
  if (dtype == boolean) {
    for (std::byte& flag : tensor.bytes) flag = std::byte{flag != std::byte{0}};
  }
  return tensor;
}

HostTensor from_unsigned(const HostTensor& bits) {
  HostTensor values = HostTensor::zeros(bits.dtype == i16 ? i32 : i64, bits.sizes);
  const int from = size_of(bits.dtype);
  const int to = size_of(values.dtype);
  const int64_t count = bits.count();
  for (int64_t k = 0; k < count; ++k) {
    uint64_t value = 0;
    std::memcpy(&value, &bits.bytes[k * from], from);
    if (value > INT64_MAX) fail("the value {} does not fit i64, the widest integer", value);
    std::memcpy(&values.bytes[k * to], &value, to);
  }
  return values;
}

std::string_view bytes_of(const HostTensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()};
}

uint64_t decode_little_endian(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t k = 0; k < bytes.size(); ++k) value |= uint64_t{uint8_t(bytes[k])} << (8 * k);
  return value;
}

std::string encode_little_endian(uint64_t value, int bytes) {
  std::string text;
  for (int k = 0; k < bytes; ++k) text += static_cast<char>(value >> (8 * k));
  return text;
}

std::string type_text(DType dtype, std::span<const int64_t> sizes) {
  return fmt::format("{}[{}]", name_of(dtype), fmt::join(sizes, ", "));
}

}  // namespace polywell::formats
