#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "tools/tensor_files.h"

namespace polywell::tools {
namespace {

using Entry = nlohmann::json;

/// In the order of DType.
constexpr std::string_view kSafetensorsTypes[] = {
    "BOOL", "U8", "I8", "I16", "I32", "I64", "F8_E4M3", "F8_E5M2", "F16", "BF16", "F32", "F64"};
static_assert(std::size(kSafetensorsTypes) == std::size(kAllDTypes));

constexpr int kLengthBytes = 8;
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

const Entry& field(const Entry& entry, const char* name) {
  if (!entry.contains(name)) fail("there is no {}", name);
  return entry[name];
}

std::vector<int64_t> integers(const Entry& entry, const char* name) {
  const Entry& list = field(entry, name);
  const auto is_count = [](const Entry& item) {
    return item.is_number_unsigned() && item.get<uint64_t>() <= INT64_MAX;
  };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_count)) {
    fail("{} is not a list of non-negative integers", name);
  }
  return list.get<std::vector<int64_t>>();
}

HostTensor decode_entry(const Entry& entry, std::string_view data) {
  const Entry& type = field(entry, "dtype");
  const std::string code = type.is_string() ? type.get<std::string>() : "";
  const auto* known = std::ranges::find(kSafetensorsTypes, code);
  if (known == std::end(kSafetensorsTypes)) fail("the dtype '{:.16}' is not supported", code);

  const std::vector<int64_t> range = integers(entry, "data_offsets");
  if (range.size() != 2 || range[0] > range[1]) fail("data_offsets is not a start and an end");
  if (range[1] > std::ssize(data)) {
    fail("truncated: it ends at byte {} of the data, but {} are there", range[1], data.size());
  }
  return tensor_from_bytes(kAllDTypes[known - kSafetensorsTypes], integers(entry, "shape"),
                           data.substr(range[0], range[1] - range[0]));
}

Entry parse_header(std::string_view text) {
  const auto limit_depth = [](int depth, Entry::parse_event_t, const Entry&) {
    if (depth > 8) fail("the header is nested too deeply");
    return true;
  };
  Entry header = Entry::parse(text, limit_depth, /*allow_exceptions=*/false);
  if (!header.is_object()) fail("the header is not a JSON object");
  return header;
}

}  // namespace

NamedTensors decode_safetensors(std::string_view bytes) {
  if (bytes.size() < kLengthBytes) fail("truncated within the header");
  const uint64_t header_bytes = decode_little_endian(bytes.substr(0, kLengthBytes));
  if (header_bytes > kMaxHeaderBytes) fail("this is not a .safetensors file");
  bytes.remove_prefix(kLengthBytes);
  if (header_bytes > bytes.size()) fail("truncated within the header");
  const Entry header = parse_header(bytes.substr(0, header_bytes));
  const std::string_view data = bytes.substr(header_bytes);

  NamedTensors tensors;
  size_t decoded_bytes = 0;
  for (const auto& item : header.items()) {
    if (item.key() == "__metadata__") continue;
    try {
      tensors[item.key()] = decode_entry(item.value(), data);
    } catch (const Error& error) {
      fail("tensor '{}': {}", item.key(), error.what());
    }
    // Entries that share their bytes would let a small file ask for any amount of memory.
    decoded_bytes += tensors[item.key()].bytes.size();
    if (decoded_bytes > data.size()) fail("tensor '{}' overlaps another", item.key());
  }
  return tensors;
}

std::string encode_safetensors(const NamedTensors& tensors) {
  Entry header = Entry::object();
  std::string data;
  // Wide elements come first, so that all are aligned.
  for (const int width : {8, 4, 2, 1}) {
    for (const auto& [name, tensor] : tensors) {
      if (size_of(tensor.dtype) != width) continue;
      header[name] = {{"dtype", kSafetensorsTypes[static_cast<int>(tensor.dtype)]},
                      {"shape", tensor.sizes},
                      {"data_offsets", {data.size(), data.size() + tensor.bytes.size()}}};
      data += bytes_of(tensor);
    }
  }
  std::string text = header.dump(-1, ' ', false, Entry::error_handler_t::replace);
  text.append(-text.size() % 8, ' ');
  return encode_little_endian(text.size(), kLengthBytes) + text + data;
}

}  // namespace polywell::tools
