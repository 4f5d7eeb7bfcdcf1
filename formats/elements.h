#pragma once

// What the formats of tensor files share. Their readers trust nothing in their input, and know
// nothing of paths.

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "reference/host_tensor.h"

namespace polywell::formats {

using reference::HostTensor;
using NamedTensors = std::map<std::string, HostTensor>;

/// A tensor is decoded only when it is asked for, so an unused one may be of any size and dtype.
/// The functions refer to the bytes that they were listed from.
using ListedTensors = std::map<std::string, std::function<HostTensor()>>;

/// How a format spells a dtype.
struct Spelling {
  std::string_view code;
  DType dtype;
  bool is_unsigned = false;  ///< Wider than u8. `dtype` is then the signed one of that width.
};

/// Fails unless `data` is exactly the elements of such a tensor.
HostTensor tensor_from_bytes(DType dtype, std::vector<int64_t> sizes, std::string_view data);

/// Takes the bits as unsigned, and gives their values in i32 or i64. Fails from 2^63 on.
HostTensor from_unsigned(const HostTensor& bits);

std::string_view bytes_of(const HostTensor& tensor);
uint64_t decode_little_endian(std::string_view bytes);
std::string encode_little_endian(uint64_t value, int bytes);

/// Such as "bf16[8, 64]".
std::string type_text(DType dtype, std::span<const int64_t> sizes);

}  // namespace polywell::formats
