#include "formats/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "support/error.h"

namespace polywell::formats {
namespace {

constexpr Spelling kSpellings[] = {{"b1", boolean},   {"u1", u8},        {"i1", i8},
                                   {"i2", i16},       {"i4", i32},       {"i8", i64},
                                   {"f2", f16},       {"f4", f32},       {"f8", f64},
                                   {"u2", i16, true}, {"u4", i32, true}, {"u8", i64, true}};

struct NpyHeader {
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<std::vector<int64_t>> shape;
};

/// Reads a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }.
class NpyHeaderParser {
 public:
  explicit NpyHeaderParser(std::string_view text) : rest_(text) {}

  NpyHeader parse() {
    NpyHeader header;
    expect("{");
    list_until("}", [&] {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        if (take("[")) fail("structured arrays are not supported");
        header.descr = quoted();
      } else if (key == "fortran_order") {
        header.fortran_order = take("True");
        if (!*header.fortran_order) expect("False");
      } else if (key == "shape") {
        header.shape.emplace();
        expect("(");
        list_until(")", [&] { header.shape->push_back(integer()); });
      } else {
        malformed("descr, fortran_order or shape");
      }
    });
    if (!header.descr || !header.fortran_order || !header.shape) {
      malformed("all of descr, fortran_order and shape");
    }
    return header;
  }

 private:
  [[noreturn]] static void malformed(std::string_view expected) {
    fail("the header is malformed: expected {}", expected);
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool take(std::string_view word) {
    skip_space();
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  void expect(std::string_view word) {
    if (!take(word)) malformed(word);
  }

  void list_until(std::string_view closer, const auto& item) {
    while (!take(closer)) {
      item();
      if (!take(",")) return expect(closer);
    }
  }

  std::string_view quoted() {
    const size_t end = take("'")    ? rest_.find('\'')
                       : take("\"") ? rest_.find('"')
                                    : std::string_view::npos;
    if (end == std::string_view::npos) malformed("a string");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  int64_t integer() {
    skip_space();
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) malformed("a size");
    rest_.remove_prefix(end - rest_.data());
    take("L");  // Python 2 wrote its long integers so.
    return value;
  }

  std::string_view rest_;
};

const Spelling& spelling_of(std::string_view descr) {
  if (descr.find_first_of("<>|=") == 0) descr.remove_prefix(1);
  if (descr.starts_with('O')) fail("object arrays hold pickled code, and are refused");
  const auto* known = std::ranges::find(kSpellings, descr, &Spelling::code);
  if (known == std::end(kSpellings)) {
    fail("the dtype '{:.16}' is not supported; use bool, an integer, or float16 to float64", descr);
  }
  return *known;
}

void swap_byte_order(HostTensor& tensor) {
  const int width = size_of(tensor.dtype);
  for (auto element = tensor.bytes.begin(); element != tensor.bytes.end(); element += width) {
    std::reverse(element, element + width);
  }
}

HostTensor from_fortran_order(const HostTensor& tensor) {
  reference::HostView view = tensor.view();
  int64_t stride = 1;
  for (const int64_t size : tensor.sizes) {
    view.strides.push_back(stride);
    stride *= size;
  }
  return HostTensor::copy_of(view, tensor.dtype);
}

}  // namespace

HostTensor decode_npy(std::string_view bytes) {
  const auto take = [&](uint64_t count) {
    if (bytes.size() < count) fail("truncated within the header");
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  };
  if (!bytes.starts_with(kNpyMagic)) fail("this is not a .npy file");
  take(kNpyMagic.size());
  const int version = static_cast<uint8_t>(take(2)[0]);
  if (version < 1 || version > 3) fail("version {} of the .npy format is unknown", version);
  const uint64_t header_bytes = decode_little_endian(take(version == 1 ? 2 : 4));
  const NpyHeader header = NpyHeaderParser(take(header_bytes)).parse();

  const Spelling& type = spelling_of(*header.descr);
  HostTensor tensor = tensor_from_bytes(type.dtype, *header.shape, bytes);
  if (header.descr->starts_with('>')) swap_byte_order(tensor);
  if (type.is_unsigned) tensor = from_unsigned(tensor);
  if (*header.fortran_order) return from_fortran_order(tensor);
  return tensor;
}

std::string encode_npy(const HostTensor& tensor) {
  const auto* type = std::ranges::find(kSpellings, tensor.dtype, &Spelling::dtype);
  if (type == std::end(kSpellings)) return encode_npy(HostTensor::copy_of(tensor.view(), f32));

  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  size_of(tensor.dtype) == 1 ? '|' : '<', type->code, fmt::join(tensor.sizes, ", "),
                  tensor.sizes.size() == 1 ? "," : "");
  // The elements start at a multiple of 64 bytes.
  const size_t before_header = kNpyMagic.size() + 4;
  header.append(63 - (before_header + header.size()) % 64, ' ').push_back('\n');
  std::string bytes = std::string(kNpyMagic) + encode_little_endian(1, 2) +
                      encode_little_endian(header.size(), 2) + header;
  bytes += bytes_of(tensor);
  return bytes;
}

}  // namespace polywell::formats
