#include "formats/safetensors.h"

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>
#include <set>

#include "support/error.h"

namespace polywell::formats {
namespace {

using Json = nlohmann::json;

constexpr Spelling kSpellings[] = {
    {"BOOL", boolean}, {"U8", u8},   {"I8", i8},         {"I16", i16},        {"I32", i32},
    {"I64", i64},      {"F16", f16}, {"BF16", bf16},     {"F8_E4M3", f8e4m3}, {"F8_E5M2", f8e5m2},
    {"F32", f32},      {"F64", f64}, {"U16", i16, true}, {"U32", i32, true},  {"U64", i64, true}};

constexpr const char* kMetadata = "__metadata__";
constexpr int kLengthBytes = 8;
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

/// A tensor as the file has it, of whatever dtype.
struct Entry {
  std::string dtype;
  std::vector<int64_t> sizes;
  std::string_view data;
};

struct Contents {
  Json metadata;
  std::map<std::string, Entry> entries;
};

/// Looks a text over before it is built, since the library would take any depth, and the last of
/// two equal keys.
class JsonCheck : public Json::json_sax_t {
 public:
  explicit JsonCheck(std::string_view subject) : subject_(subject) {}

  bool start_object(size_t /*count*/) override { return open(); }
  bool start_array(size_t /*count*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool key(std::string& name) override {
    if (!keys_.back().insert(name).second) fail("{} has the key '{}' twice", subject_, name);
    return true;
  }
  bool parse_error(size_t /*byte*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string_view reason = error.what();
    fail("{} is not a JSON object: {:.200}", subject_, reason.substr(reason.find(' ') + 1));
  }

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(int64_t /*value*/) override { return true; }
  bool number_unsigned(uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(Json::binary_t& /*value*/) override { return true; }

 private:
  bool open() {
    if (keys_.size() > 8) fail("{} is nested too deeply", subject_);
    keys_.emplace_back();
    return true;
  }
  bool close() {
    keys_.pop_back();
    return true;
  }

  std::string_view subject_;
  std::vector<std::set<std::string>> keys_;
};

Json parse_object(std::string_view text, std::string_view subject) {
  JsonCheck check(subject);
  Json::sax_parse(text, &check);
  Json object = Json::parse(text);
  if (!object.is_object()) fail("{} is not a JSON object", subject);
  return object;
}

const Json& field(const Json& object, const char* name) {
  if (!object.contains(name)) fail("there is no {}", name);
  return object[name];
}

std::vector<int64_t> integers(const Json& object, const char* name) {
  const Json& list = field(object, name);
  const auto is_count = [](const Json& item) {
    return item.is_number_unsigned() && item.get<uint64_t>() <= INT64_MAX;
  };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_count)) {
    fail("{} is not a list of non-negative integers", name);
  }
  return list.get<std::vector<int64_t>>();
}

Entry parse_entry(const Json& object, std::string_view data) {
  const Json& dtype = field(object, "dtype");
  if (!dtype.is_string()) fail("dtype is not a string");
  const std::vector<int64_t> range = integers(object, "data_offsets");
  if (range.size() != 2 || range[0] > range[1]) fail("data_offsets is not a start and an end");
  if (range[1] > std::ssize(data)) {
    fail("truncated: it ends at byte {} of the data, but {} are there", range[1], data.size());
  }
  return {dtype.get<std::string>(), integers(object, "shape"),
          data.substr(range[0], range[1] - range[0])};
}

Contents parse_file(std::string_view bytes) {
  if (bytes.size() < kLengthBytes) fail("truncated within the header");
  const uint64_t header_bytes = decode_little_endian(bytes.substr(0, kLengthBytes));
  if (header_bytes > kMaxHeaderBytes) fail("this is not a .safetensors file");
  bytes.remove_prefix(kLengthBytes);
  if (header_bytes > bytes.size()) fail("truncated within the header");
  const Json header = parse_object(bytes.substr(0, header_bytes), "the header");
  const std::string_view data = bytes.substr(header_bytes);

  Contents contents{header.value(kMetadata, Json())};
  size_t claimed_bytes = 0;
  for (const auto& item : header.items()) {
    if (item.key() == kMetadata) continue;
    try {
      contents.entries[item.key()] = parse_entry(item.value(), data);
    } catch (const Error& error) {
      fail("tensor '{}': {}", item.key(), error.what());
    }
    // Entries that share their bytes would let a small file ask for any amount of memory.
    claimed_bytes += contents.entries[item.key()].data.size();
    if (claimed_bytes > data.size()) fail("tensor '{}' overlaps another", item.key());
  }
  return contents;
}

HostTensor decode(const Entry& entry) {
  const auto* type = std::ranges::find(kSpellings, entry.dtype, &Spelling::code);
  if (type == std::end(kSpellings)) fail("the dtype '{:.16}' is not supported", entry.dtype);
  HostTensor tensor = tensor_from_bytes(type->dtype, entry.sizes, entry.data);
  if (type->is_unsigned) return from_unsigned(tensor);
  return tensor;
}

}  // namespace

ListedTensors list_safetensors(std::string_view bytes) {
  ListedTensors tensors;
  for (const auto& named : parse_file(bytes).entries) {
    tensors[named.first] = [entry = named.second] { return decode(entry); };
  }
  return tensors;
}

void encode_safetensors(const NamedTensors& tensors, std::string_view old, const Sink& sink) {
  Contents contents = old.empty() ? Contents() : parse_file(old);
  for (const auto& [name, tensor] : tensors) {
    if (name == kMetadata) fail("a .safetensors file cannot hold a tensor named {}", name);
    const auto* type = std::ranges::find(kSpellings, tensor.dtype, &Spelling::dtype);
    contents.entries[name] = {std::string(type->code), tensor.sizes, bytes_of(tensor)};
  }

  Json header = Json::object();
  if (!contents.metadata.is_null()) header[kMetadata] = contents.metadata;
  std::vector<std::string_view> pieces;
  size_t end = 0;
  // In the order of what divides their lengths, tensors of any dtype are aligned without gaps.
  for (const int zero_bits : {3, 2, 1, 0}) {
    for (const auto& [name, entry] : contents.entries) {
      if (std::min(std::countr_zero(entry.data.size()), 3) != zero_bits) continue;
      header[name] = {{"dtype", entry.dtype},
                      {"shape", entry.sizes},
                      {"data_offsets", {end, end + entry.data.size()}}};
      end += pieces.emplace_back(entry.data).size();
    }
  }
  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.append(-text.size() % 8, ' ');
  sink(encode_little_endian(text.size(), kLengthBytes) + text);
  for (const std::string_view piece : pieces) sink(piece);
}

std::map<std::string, std::string> decode_shard_index(std::string_view text) {
  const Json index = parse_object(text, "the index");
  if (!index.contains("weight_map") || !index["weight_map"].is_object()) {
    fail("this JSON has no object weight_map, so it is not the index of a checkpoint");
  }
  std::map<std::string, std::string> shards;
  for (const auto& item : index["weight_map"].items()) {
    if (!item.value().is_string()) fail("weight_map names no file for '{}'", item.key());
    shards[item.key()] = item.value().get<std::string>();
  }
  return shards;
}

}  // namespace polywell::formats
