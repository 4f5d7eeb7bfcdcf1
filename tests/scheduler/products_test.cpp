#include <fmt/core.h>
#include <gmock/gmock.h>

#include "polywell/settings.h"
#include "tests/harness/harness.h"

namespace polywell::test {
namespace {

using testing::Contains;
using testing::Field;
using testing::HasSubstr;

/// A plan that an earlier test made for other sizes might serve, with another schedule.
struct MatrixProducts : testing::Test {
  void SetUp() override { clear_cache(); }
};

/// Whole numbers, so that sums are exact in any order.
const std::string kOperands = R"(size M = 4
input x: bf16[M, 256] = randint(-2, 3, [M, 256])
input w: bf16[256, 256] = randint(-2, 3, [256, 256])
input u: bf16[256, 256] = randint(-2, 3, [256, 256])
input b: bf16[256] = randint(1, 4, [256])
input r: bf16[M, 256] = randint(-2, 3, [M, 256])
input bytes: u8[256, 128] = randint(0, 256, [256, 128])
output y
)";

Trial with_rows(int64_t rows, const std::string& arch = "sm_90") { return {{{"M", rows}}, arch}; }

uint64_t instructions_on_cores(const Outcome& outcome) {
  uint64_t count = 0;
  for (const auto& launch : outcome.counters.launches) count += launch.mma_instructions;
  return count;
}

struct FusedCase {
  std::string name;
  std::string text;
};

void PrintTo(const FusedCase& each, std::ostream* out) { *out << each.name; }

const FusedCase kFusedCases[] = {
    {"Residual", "y = relu(linear(x, w, b)) + r"},
    {"SumOfBroadcasts", "y = sum(cast(x[:, None], f32) * w, 2)"},
    {"FourBitWeights",
     "y = linear(x, cast(flatten(stack([bytes & 15, bytes >> 4], 2), 1), bf16) - 8)"},
    {"Norm", "y = linear(x / amax(abs(x), 1, keepdim=true) * b, w)"},
    {"Gate", "y = relu(linear(x, w)) * linear(x, u)"},
    {"GateOfHalves", "g, h = chunk(linear(x, w, b), 2, 1)\ny = relu(g) * h"},
    {"RotationOfHalves", R"(q = reshape(linear(x, w), [M, 4, 64])
y = q * 2 + cat([-q[:, :, 32:], q[:, :, :32]], 2))"},
    {"RotationOfNeighbours",
     "q = linear(x, w)\ny = stack([q[:, ::2] - q[:, 1::2], q[:, 1::2] + q[:, ::2]], 2)"},
    {"ArgMax", "y = argmax(linear(x, w), 1)"},
    {"LogSumExp", "y = logsumexp(linear(x, w, out_dtype=f32) / 16, 1)"},
    {"NormOfEachHead", "y = rms_norm(reshape(linear(x, w, out_dtype=f32), [M, 4, 64]), [64])"},
};

struct Fused : MatrixProducts, testing::WithParamInterface<FusedCase> {};

TEST_P(Fused, IsOneKernelOnTensorCoresForFewRowsAndForMany) {
  for (const int64_t rows : {3, 130}) {
    const Outcome outcome = check_text(kOperands + GetParam().text, with_rows(rows));
    EXPECT_EQ(outcome.launches.size(), 1) << rows;
    EXPECT_GT(instructions_on_cores(outcome), 0) << rows;
  }
  check_text(kOperands + GetParam().text, with_rows(5, "cpu"));
}

INSTANTIATE_TEST_SUITE_P(Around, Fused, testing::ValuesIn(kFusedCases),
                         testing::PrintToStringParamName());

TEST_F(MatrixProducts, OfAnyLayoutNeedNoCopyAndMeetNoBankConflicts) {
  for (const char* product :
       {"linear(x, w)", "x @ w", "transpose(x, 0, 1) @ r", "w @ transpose(x, 0, 1)"}) {
    const Outcome outcome = check_text(kOperands + "y = " + product, with_rows(192));
    ASSERT_EQ(outcome.launches.size(), 1) << product;
    EXPECT_EQ(outcome.launches[0].scheduler, "tiled_product") << product;
    EXPECT_EQ(outcome.counters.bank_conflicts, 0) << product;
    EXPECT_GT(outcome.counters.vector_byte_share, 0.99) << product;
  }
}

TEST_F(MatrixProducts, UseTensorCoresWhereTheChipHasThemForTheDtype) {
  for (const auto& [dtype, result, arch, tf32, on_cores] :
       {std::tuple("f16", "f32", "sm_75", false, true),
        {"bf16", "f32", "sm_75", false, false},
        {"f32", "f32", "sm_80", false, false},
        {"f32", "f32", "sm_80", true, true},
        {"f64", "f64", "sm_90", true, false},
        {"i8", "i32", "sm_80", false, true},
        {"f8e4m3", "f32", "sm_89", false, true}}) {
    const std::string text = fmt::format(R"(size M = 4
input x: {0}[M, 256] = randint(-2, 3, [M, 256])
input w: {0}[100, 256] = randint(-2, 3, [100, 256])
y = linear(x, w, out_dtype={1})
output y)",
                                         dtype, result);
    Trial trial = with_rows(40, arch);
    trial.options = {.products = Products::Generated, .tf32 = tf32};
    trial.tolerance = 0;
    EXPECT_EQ(instructions_on_cores(check_text(text, trial)) > 0, on_cores) << dtype << " " << arch;
  }
}

TEST_F(MatrixProducts, WithFewRowsReadTheirWeightsOnceOnEverySm) {
  const Outcome outcome = check_file("benchmarks/products/decode_linear.pw",
                                     {{{"M", 5}, {"N", 512}, {"K", 8192}}, "sm_90"});
  ASSERT_EQ(outcome.launches.size(), 1);
  EXPECT_EQ(outcome.launches[0].scheduler, "streamed_product");
  EXPECT_GE(outcome.launches[0].blocks, 106);
  EXPECT_NEAR(outcome.counters.largest_input_reads, 1, 0.001);
  EXPECT_GT(outcome.counters.vector_byte_share, 0.98);
}

TEST_F(MatrixProducts, StayWithTheLibraryWhereLargeAndPlain) {
  const std::string large =
      "input x: bf16[8192, 4096]\ninput w: bf16[8192, 4096]\ny = linear(x, w)\noutput y";
  for (const char* arch : {"sm_80", "sm_90", "cpu"}) {
    const Explanation plain = explain_text(large, {.arch = arch});
    ASSERT_EQ(plain.products.size(), 1);
    EXPECT_FALSE(plain.products[0].is_generated) << arch;
    EXPECT_TRUE(plain.launches.empty()) << arch;
  }
  const Explanation forced =
      explain_text(large, {.arch = "sm_90", .options = {.products = Products::Generated}});
  EXPECT_EQ(forced.launches.size(), 1);
  EXPECT_THAT(forced.products.at(0).reason, HasSubstr("option"));
}

const std::string kSmallWeights = R"(size M = 4
input x: f32[M, 70] = randint(-2, 3, [M, 70])
input t: f32[70, M] = randint(-2, 3, [70, M])
input w: f32[70, 80] = randint(-2, 3, [70, 80])
input u: f32[80, 70] = randint(-2, 3, [80, 70])
input r: f32[M, 80] = randint(-2, 3, [M, 80])
output y
)";

TEST_F(MatrixProducts, WithSmallWeightsAreGeneratedOnACpuAndReadMatrices) {
  for (const auto& [text, launches] : {std::pair("relu(x @ w + r[0]) + r", 1),
                                       {"transpose(x @ w, 0, 1) + 1", 1},
                                       {"linear(x, u) + r", 2},
                                       {"transpose(t, 0, 1) @ w", 2},
                                       {"abs(x) @ w", 2},
                                       {"amax(x @ w, 1)", 2}}) {
    // Neither count fills its last tile.
    for (const int64_t rows : {61, 1003}) {
      Trial trial = with_rows(rows, "cpu");
      trial.tolerance = 0;
      const Outcome outcome = check_text(kSmallWeights + "y = " + text, trial);
      EXPECT_EQ(outcome.launches.size(), launches) << text;
      EXPECT_THAT(outcome.launches,
                  Contains(Field(&LaunchInfo::scheduler, "streamed_product")).Times(1))
          << text;
    }
  }
}

TEST_F(MatrixProducts, RoundOnceWithABiasWhoeverComputesThem) {
  for (const Products way : {Products::Generated, Products::Library}) {
    // Sums beyond 256 have more bits than bf16 keeps.
    Trial trial = with_rows(9);
    trial.options.products = way;
    trial.tolerance = 0;
    check_text(kOperands + "y = linear(abs(x) + 1, abs(w), b)", trial);
  }
}

}  // namespace
}  // namespace polywell::test
