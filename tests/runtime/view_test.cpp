#include <random>
#include <set>

#include "polywell/dlpack.h"
#include "runtime/plan/host_program.h"
#include "runtime/plan/view_bytes.h"
#include "tests/runtime/arrays.h"

namespace polywell::test {
namespace {

/// Every byte of every element, repeats included.
std::multiset<intptr_t> bytes_covered(const View& view) {
  std::multiset<intptr_t> bytes;
  for (int64_t element = 0; element < view.elements(); ++element) {
    auto address = reinterpret_cast<intptr_t>(view.data);
    int64_t rest = element;
    for (int axis = 0; axis < view.rank(); rest /= view.sizes[axis++]) {
      address += rest % view.sizes[axis] * view.strides[axis] * size_of(view.dtype);
    }
    for (int byte = 0; byte < size_of(view.dtype); ++byte) bytes.insert(address + byte);
  }
  return bytes;
}

TEST(Overlap, AgreesWithListingEveryByte) {
  std::mt19937 random(1);
  const auto between = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  const auto draw = [&] {
    View view(reinterpret_cast<void*>(intptr_t{8192} + between(0, 60)),
              std::array{u8, f16, f32}[between(0, 2)], {});
    for (int rank = between(0, 3); rank > 0; --rank) {
      view.sizes.push_back(between(0, 4));
      view.strides.push_back(between(-12, 12));
    }
    return view;
  };
  int overlapping = 0;
  for (int trial = 0; trial < 4000; ++trial) {
    const View a = draw();
    const View b = draw();
    const auto first = bytes_covered(a);
    const bool meet =
        std::ranges::any_of(bytes_covered(b), [&](intptr_t byte) { return first.contains(byte); });
    overlapping += meet ? 1 : 0;
    ASSERT_EQ(runtime::may_overlap(a, b), meet) << to_string(a) << " and " << to_string(b);
    const bool repeats = std::ranges::adjacent_find(first) != first.end();
    ASSERT_TRUE(!repeats || runtime::may_overlap_itself(a)) << to_string(a);
  }
  EXPECT_GT(overlapping, 400);
}

TEST(Overlap, TellsLargeInterleavedViewsApart) {
  const auto columns_from = [](intptr_t first) {
    return View(reinterpret_cast<void*>(8192 + 4 * first), f32, {1 << 20, 512}, {1536, 1});
  };
  EXPECT_FALSE(runtime::may_overlap(columns_from(0), columns_from(512)));
  EXPECT_TRUE(runtime::may_overlap(columns_from(0), columns_from(511)));
  EXPECT_FALSE(runtime::may_overlap_itself(columns_from(0)));
}

TEST(HostProgram, MagicNumbersDivide) {
  using runtime::HostOp;
  const runtime::HostInstruction code[] = {{HostOp::IntArgument},
                                           {HostOp::MagicShift},
                                           {HostOp::MagicMultiplier32},
                                           {HostOp::MagicMultiplier64}};
  for (const int64_t divisor :
       {1L, 2L, 3L, 7L, 768L, 1001L, (1L << 31) - 1, (1L << 40) + 1, INT64_MAX}) {
    const Argument argument = divisor;
    int64_t registers[4];
    ASSERT_TRUE(runtime::evaluate(code, {&argument, 1}, registers));
    for (const uint64_t n : {0L, 1L, divisor - 1, divisor, 123456789L, (1L << 31) - 1, INT64_MAX}) {
      const auto high =
          static_cast<uint64_t>(__uint128_t{n} * static_cast<uint64_t>(registers[3]) >> 64);
      EXPECT_EQ((high + n) >> registers[1], n / divisor);
      if (n > INT32_MAX || divisor > INT32_MAX) continue;
      EXPECT_EQ(((n * static_cast<uint32_t>(registers[2]) >> 32) + n) >> registers[1], n / divisor);
    }
  }
}

TEST(Copy, FollowsStridesAndLeavesGapsAlone) {
  const Array source = ramp({6});
  const Array target = ramp({8}, 100);
  copy(window(source, 5, {2, 2}, {-1, -3}), window(target, 1, {2, 2}, {4, 2}));
  EXPECT_EQ(floats(target), (Floats{100, 5, 102, 2, 104, 4, 106, 1}));
}

TEST(Views, BadOnesAreRefused) {
  const std::pair<std::function<void()>, const char*> cases[] = {
      {[] { Dims(std::vector<int64_t>(17, 1)); }, "rank may be at most 16"},
      {[] { Array(f32, {-1}); }, "negative size"},
      {[] { Array(f32, {1L << 40, 1L << 40}); }, "more than 2^56"},
      {[] { Array(f32, {2}).to_vector<double>(); }, "has 4 bytes, not 8"},
      {[] { copy(Array(f32, {2}), Array(f32, {3})); }, "f32[2], but the destination is f32[3]"},
      {[] { copy(spec(f32, {2}), Array(f32, {2})); }, "no memory"},
      {[] { doubler()({spec(f32, {2, 2}, {1})}); }, "argument 0 has not one stride for each size"},
      {[] { doubler()({spec(f32, {2}, {INT64_MIN})}); }, "argument 0 spans more than 2^56"},
      {[] { spec(f32, {2}, {}, 3); }, "power of two"},
      {[] { Target("sm90"); }, "unknown architecture 'sm90'"},
      {[] { Device::named("gpu"); }, "expected auto, cuda"},
      {[] { Device::named("cuda:999"); }, Device::cuda_count() > 0 ? "no device" : "NVIDIA driver"},
      {[] { Device::named("sim:999"); }, "there is no device sim:999"},
      {[] { Device::named("cpu", "sm_90"); }, "cpu cannot run code for sm_90"}};
  for (const auto& [action, words] : cases) EXPECT_THAT(refusal(action), HasSubstr(words));
}

TEST(DLPack, RoundTripsEveryDTypeAndKeepsTheMemoryAlive) {
  for (const DType dtype : kAllDTypes) EXPECT_EQ(from_dlpack(to_dlpack(dtype)), dtype);
  DLManagedTensor* managed = to_managed_dlpack(ramp({2, 3}, 0, Device::cpu()));
  DLTensor tensor = managed->dl_tensor;
  EXPECT_EQ(floats(from_dlpack(tensor)), (Floats{0, 1, 2, 3, 4, 5}));
  tensor.ndim = 1;
  tensor.strides = nullptr;
  tensor.byte_offset = 8;
  EXPECT_EQ(floats(from_dlpack(tensor)), (Floats{2, 3}));
  tensor.device = {kDLCUDA, 3};
  EXPECT_EQ(from_dlpack(tensor).device, Device::cuda(3));
  tensor.dtype = {kDLComplex, 64, 1};
  EXPECT_THAT(refusal([&] { from_dlpack(tensor); }), HasSubstr("type code 5 with 64 bits"));
  managed->deleter(managed);
}

TEST(View, SlicesAndSelectsWithoutCopying) {
  const Array x = ramp({3, 4});
  EXPECT_EQ(floats(x.slice(1, 1, 4, 2)), (Floats{1, 3, 5, 7, 9, 11}));
  EXPECT_EQ(floats(x.view().slice(-2, -2, -1)), (Floats{4, 5, 6, 7}));
  EXPECT_EQ(floats(x.select(1, -1)), (Floats{3, 7, 11}));
  EXPECT_EQ(to_string(x.slice(0, 3, 3)), "f32[0, 4]");
  EXPECT_EQ(x.select(0, 0).select(0, 0).owner(), x.owner());
  EXPECT_THAT(refusal([&] { x.slice(0, 1, 4); }), HasSubstr("[1, 4) is no range of axis 0"));
  EXPECT_THAT(refusal([&] { x.slice(2, 0, 1); }), HasSubstr("has no axis 2"));
  EXPECT_THAT(refusal([&] { x.slice(0, 0, 1, 0); }), HasSubstr("must be positive"));
  EXPECT_THAT(refusal([&] { x.select(1, -5); }), HasSubstr("has no position -5"));
}

}  // namespace
}  // namespace polywell::test
