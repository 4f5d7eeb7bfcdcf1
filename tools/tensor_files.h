#pragma once

// NumPy's .npy and Hugging Face's .safetensors. The decoders trust nothing in their input.

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "reference/host_tensor.h"

namespace polywell::tools {

using reference::HostTensor;
using NamedTensors = std::map<std::string, HostTensor>;

/// Versions 1 to 3, in either byte order and either axis order.
HostTensor decode_npy(std::string_view bytes);
/// bf16 and fp8, which NumPy lacks, become f32.
std::string encode_npy(const HostTensor& tensor);

NamedTensors decode_safetensors(std::string_view bytes);
std::string encode_safetensors(const NamedTensors& tensors);

/// Reads either format. The one tensor of a .npy file is named after the file.
NamedTensors read_tensors(const std::string& path);

/// To one file if the path ends in .safetensors, and else as NAME.npy in that folder.
void write_tensors(const std::string& path, const NamedTensors& tensors);

// What the two formats share.

/// Fails unless `data` is exactly the elements of such a tensor.
HostTensor tensor_from_bytes(DType dtype, std::vector<int64_t> sizes, std::string_view data);
std::string_view bytes_of(const HostTensor& tensor);
uint64_t decode_little_endian(std::string_view bytes);
std::string encode_little_endian(uint64_t value, int bytes);

/// Such as "bf16[8, 64]".
std::string type_text(DType dtype, std::span<const int64_t> sizes);

}  // namespace polywell::tools
