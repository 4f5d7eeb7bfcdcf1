#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "formats/npy.h"
#include "formats/safetensors.h"
#include "polywell/error.h"
#include "support/files.h"
#include "tools/npz.h"

namespace polywell::tools {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::string npy_file(const std::string& header, const std::string& data, char version = 1) {
  return "\x93NUMPY"s + version + '\0' + encode_little_endian(header.size(), version == 1 ? 2 : 4) +
         header + data;
}

std::string npy_header(const std::string& descr, const std::string& shape,
                       const std::string& fortran_order = "False") {
  return "{'descr': " + descr + ", 'fortran_order': " + fortran_order + ", 'shape': " + shape +
         ", }\n";
}

std::string safetensors_file(const std::string& header, const std::string& data = "") {
  return encode_little_endian(header.size(), 8) + header + data;
}

std::string entry(const std::string& dtype, const std::string& shape, const std::string& offsets) {
  return R"({"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
}

NamedTensors decode_all(const ListedTensors& listed) {
  NamedTensors tensors;
  for (const auto& [name, decode] : listed) tensors[name] = decode();
  return tensors;
}

NamedTensors decode_safetensors(std::string_view bytes) {
  return decode_all(list_safetensors(bytes));
}

std::string safetensors_of(const NamedTensors& tensors, std::string_view old = {}) {
  std::string bytes;
  encode_safetensors(tensors, old, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

HostTensor sample(DType dtype) {
  return HostTensor::of(dtype, {2, 2}, std::vector{0., 1., 2., 6.});
}

TEST(Npy, ReadsEveryVersion) {
  for (const char version : {1, 2, 3}) {
    const HostTensor tensor =
        decode_npy(npy_file(npy_header("'<i2'", "(2,)"), "\1\0\0\1"s, version));
    EXPECT_EQ(tensor.dtype, i16);
    EXPECT_THAT(tensor.values(), ElementsAre(1, 256));
  }
}

TEST(Npy, ReadsBigEndianFortranOrder) {
  const HostTensor tensor =
      decode_npy(npy_file(npy_header("'>i2'", "(2, 3)", "True"), "\0\1\0\4\0\2\0\5\0\3\0\6"s));
  EXPECT_THAT(tensor.sizes, ElementsAre(2, 3));
  EXPECT_THAT(tensor.values(), ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST(Npy, ReadsHeadersOfOtherWriters) {
  const std::string header = R"({"shape":(2L,),"fortran_order":False,"descr":"b1"})";
  EXPECT_EQ(bytes_of(decode_npy(npy_file(header, "\0\7"s))), "\0\1"s);
}

TEST(Npy, ReadsScalarsAndEmptyArrays) {
  EXPECT_THAT(decode_npy(npy_file(npy_header("'|u1'", "()"), "\5")).values(), ElementsAre(5));
  EXPECT_THAT(decode_npy(npy_file(npy_header("'>f4'", "(3, 0)", "True"), "")).sizes,
              ElementsAre(3, 0));
}

TEST(Npy, WritesWhatNumPyWrites) {
  std::string header = "{'descr': '<i2', 'fortran_order': False, 'shape': (1,), }";
  header.resize(117, ' ');
  EXPECT_EQ(encode_npy(HostTensor::of(i16, {1}, std::vector{258.0})),
            npy_file(header + "\n", "\2\1"));
}

TEST(Npy, KeepsValuesAndWidensTheFloatsThatNumPyLacks) {
  for (const DType dtype : kAllDTypes) {
    const HostTensor read = decode_npy(encode_npy(sample(dtype)));
    EXPECT_EQ(read.dtype, is_narrow_float(dtype) && dtype != f16 ? f32 : dtype);
    EXPECT_EQ(read.values(), sample(dtype).values());
  }
}

TEST(Npy, RefusesWithTheCause) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "not a .npy file"},
      {npy_file(npy_header("'<f4'", "()"), "abcd", 4), "version 4"},
      {npy_file(npy_header("'|O'", "(1,)"), "12345678"), "object arrays"},
      {npy_file(npy_header("[('a', '<f4')]", "(1,)"), "1234"), "structured"},
      {npy_file(npy_header("'<c8'", "(1,)"), "12345678"), "'c8' is not supported"},
      {npy_file(npy_header("'<f4'", "(2,)"), "1234567"), "truncated"},
      {npy_file(npy_header("'<f4'", "(1,)"), "12345"), "takes 4 bytes, but 5"},
      {npy_file(npy_header("'<f4'", "(1000000000000,)"), ""), "truncated"},
      {npy_file(npy_header("'<f4'", "(-1,)"), ""), "impossible shape"},
      {npy_file(npy_header("'<f4'", "(0, 4294967296, 4294967296)"), ""), "impossible shape"},
      {npy_file(npy_header("'<f4'", "(99999999999999999999,)"), ""), "expected a size"},
      {npy_file(npy_header("'|u1'", "(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)"), "1"), "17 axes"},
      {npy_file("{'descr': '<f4'}", ""), "malformed"},
      {npy_file("{'descr", ""), "malformed"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { decode_npy(each.first); }, ThrowsMessage<Error>(HasSubstr(each.second)));
  }
}

TEST(Safetensors, ReadsTensorsAndSkipsMetadata) {
  const NamedTensors tensors = decode_safetensors(
      safetensors_file(R"({"__metadata__":{"format":"pt"},"a":)" + entry("BF16", "[2]", "[1,5]") +
                           R"(,"b":)" + entry("U8", "[]", "[0,1]") + "}",
                       "\7\x80\x3f\0\xc0"s));
  ASSERT_EQ(tensors.size(), 2);
  EXPECT_THAT(tensors.at("a").values(), ElementsAre(1, -2));
  EXPECT_THAT(tensors.at("b").values(), ElementsAre(7));
}

TEST(Safetensors, KeepsEveryDTypeAndName) {
  NamedTensors tensors;
  for (const DType dtype : kAllDTypes)
    tensors["\"\\" + std::string(name_of(dtype))] = sample(dtype);
  const NamedTensors read = decode_safetensors(safetensors_of(tensors));
  for (const auto& [name, tensor] : tensors) {
    EXPECT_EQ(read.at(name).dtype, tensor.dtype);
    EXPECT_EQ(read.at(name).sizes, tensor.sizes);
    EXPECT_EQ(bytes_of(read.at(name)), bytes_of(tensor));
  }
}

TEST(Safetensors, RefusesWithTheCause) {
  const auto one = [](const std::string& value) {
    return safetensors_file(R"({"t":)" + value + "}", "1234");
  };
  const std::string whole = entry("F32", "[]", "[0,4]");
  const std::pair<std::string, const char*> cases[] = {
      {"plain text, as it happens", "not a .safetensors file"},
      {safetensors_file("{"), "not a JSON object"},
      {safetensors_file(std::string(100000, '[')), "nested too deeply"},
      {one("3"), "tensor 't': there is no dtype"},
      {one(entry("C64", "[]", "[0,4]")), "'C64' is not supported"},
      {one(entry("F32", "[-1]", "[0,4]")), "shape is not a list"},
      {one(entry("F32", "[1.5]", "[0,4]")), "shape is not a list"},
      {one(entry("F32", "[2]", "[0,4]")), "takes 8 bytes"},
      {one(entry("F32", "[]", "[4,0]")), "not a start and an end"},
      {one(entry("F32", "[]", "[4,8]")), "truncated"},
      {one(whole + R"(,"u":)" + whole), "overlaps"},
      {one(whole + R"(,"t":)" + whole), "the key 't' twice"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { decode_safetensors(each.first); },
                ThrowsMessage<Error>(HasSubstr(each.second)));
  }
}

TEST(Safetensors, RewritingKeepsWhatItCannotDecodeAndAlignsAll) {
  const std::string old = read_file("tests/tools/files/mixed.safetensors");
  const std::string bytes = safetensors_of({{"x", sample(u8)}, {"y", sample(f16)}}, old);
  const auto header_of = [](const std::string& file) {
    return nlohmann::json::parse(file.substr(8, decode_little_endian(file.substr(0, 8))));
  };
  const auto start_of = [&](const std::string& file, const std::string& name) {
    return 8 + decode_little_endian(file.substr(0, 8)) +
           header_of(file)[name]["data_offsets"][0].get<size_t>();
  };
  EXPECT_EQ(header_of(bytes)["__metadata__"], header_of(old)["__metadata__"]);
  for (const auto& [name, width, length] :
       {std::tuple("spectrum", 8, 8), {"scales", 1, 3}, {"huge", 8, 8}, {"u16", 2, 4}}) {
    EXPECT_EQ(header_of(bytes)[name]["dtype"], header_of(old)[name]["dtype"]);
    EXPECT_EQ(header_of(bytes)[name]["shape"], header_of(old)[name]["shape"]);
    EXPECT_EQ(bytes.substr(start_of(bytes, name), length), old.substr(start_of(old, name), length));
    EXPECT_EQ(start_of(bytes, name) % width, 0) << name;
  }
  EXPECT_EQ(list_safetensors(bytes).at("x")().dtype, u8);
}

TEST(ShardIndex, RefusesWithTheCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"{\n  'weight_map': {}}", "line 2"},
      {R"({"architectures": []})", "not the index of a checkpoint"},
      {R"({"weight_map": {"a": null}})", "no file for 'a'"},
      {R"({"weight_map": {"a": "one", "a": "two"}})", "the key 'a' twice"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { decode_shard_index(each.first); },
                ThrowsMessage<Error>(HasSubstr(each.second)));
  }
}

TEST(Npz, RewritingKeepsTheOtherMembers) {
  const std::string old = read_file("tests/tools/files/compressed.npz");
  const HostTensor large = HostTensor::zeros(i16, {1'500'000});
  const std::string bytes = encode_npz({{"x", sample(i8)}, {"größe", large}}, old);
  const ListedTensors tensors = list_npz(bytes);
  EXPECT_EQ(tensors.size(), list_npz(old).size() + 1);
  EXPECT_EQ(tensors.at("x")().values(), sample(i8).values());
  EXPECT_EQ(tensors.at("größe")().sizes, large.sizes);
  EXPECT_THAT(tensors.at("u16")().values(), ElementsAre(1, 65535));
}

TEST(Npz, AChangedByteNeverChangesATensorUnseen) {
  for (const char* path : {"tests/tools/files/stored.npz", "tests/tools/files/compressed.npz"}) {
    const std::string whole = read_file(path);
    size_t refused = 0;
    for (size_t at = 0; at < whole.size(); ++at) {
      std::string bytes = whole;
      bytes[at] ^= 0x10;
      try {
        const ListedTensors tensors = list_npz(bytes);
        if (!tensors.contains("x")) continue;
        EXPECT_THAT(tensors.at("x")().values(), ElementsAre(1, 2, 3, 4, 5, 6)) << at;
      } catch (const Error&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, 24) << "x alone has that many bytes";
  }
}

TEST(Formats, AreRefusedWhereverTheyAreCutShort) {
  const std::string npy = encode_npy(sample(f32));
  for (size_t length = 0; length < npy.size(); ++length) {
    EXPECT_THROW(decode_npy(npy.substr(0, length)), Error) << length;
  }
  const std::string npz = encode_npz({{"t", sample(f32)}});
  for (size_t length = 0; length < npz.size(); ++length) {
    EXPECT_THROW(decode_all(list_npz(npz.substr(0, length))), Error) << length;
  }
  const std::string safetensors = safetensors_of({{"t", sample(f32)}});
  for (size_t length = 0; length < safetensors.size(); ++length) {
    EXPECT_THROW(decode_safetensors(safetensors.substr(0, length)), Error) << length;
  }
}

}  // namespace
}  // namespace polywell::tools
