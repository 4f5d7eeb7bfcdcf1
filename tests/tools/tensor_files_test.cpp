#include "tools/tensor_files.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "polywell/error.h"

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
      {"PK\3\4", "zip archive"},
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
  const NamedTensors read = decode_safetensors(encode_safetensors(tensors));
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
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { decode_safetensors(each.first); },
                ThrowsMessage<Error>(HasSubstr(each.second)));
  }
}

TEST(TensorFiles, AreRefusedWhereverTheyAreCutShort) {
  const std::string npy = encode_npy(sample(f32));
  for (size_t length = 0; length < npy.size(); ++length) {
    EXPECT_THROW(decode_npy(npy.substr(0, length)), Error) << length;
  }
  const std::string safetensors = encode_safetensors({{"t", sample(f32)}});
  for (size_t length = 0; length < safetensors.size(); ++length) {
    EXPECT_THROW(decode_safetensors(safetensors.substr(0, length)), Error) << length;
  }
}

}  // namespace
}  // namespace polywell::tools
