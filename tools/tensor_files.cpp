#include "tools/tensor_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "polywell/view.h"
#include "support/error.h"
#include "support/files.h"

namespace polywell::tools {

NamedTensors read_tensors(const std::string& path) {
  const std::string bytes = read_file(path);
  try {
    if (path.ends_with(".safetensors")) return decode_safetensors(bytes);
    NamedTensors tensors;
    tensors[std::filesystem::path(path).stem()] = decode_npy(bytes);
    return tensors;
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

void write_tensors(const std::string& path, const NamedTensors& tensors) {
  if (path.ends_with(".safetensors")) return replace_file(path, encode_safetensors(tensors));
  make_directory(path);
  for (const auto& [name, tensor] : tensors) {
    if (name.find('/') != std::string::npos) fail("'{}' cannot be the name of a file", name);
    replace_file(fmt::format("{}/{}.npy", path, name), encode_npy(tensor));
  }
}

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

}  // namespace polywell::tools
