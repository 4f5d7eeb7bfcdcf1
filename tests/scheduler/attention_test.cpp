#include <gmock/gmock.h>

#include "polywell/settings.h"
#include "tests/harness/harness.h"

namespace polywell::test {
namespace {

struct Attention : testing::Test {
  void SetUp() override { clear_cache(); }
};

std::string heads_of(const std::string& dtype, const std::string& formula) {
  return "# slack: 0.05\nsize T = 70\nsize D = 64\ninput q: " + dtype +
         "[2, T, D]\ninput k: " + dtype + "[2, T, D]\ninput v: " + dtype + R"([2, T, D]
age = arange(T)[:, None] - arange(T)
scores = q @ transpose(k, 1, 2) / 8
output y
)" + formula;
}

const char* const kSpellings[] = {
    "y = scaled_dot_product_attention(q, k, v)",
    "y = softmax(scores - abs(age) / 4, 2, dtype=f32) @ cast(v, f32)",
    "y = einsum('bst,btd->bsd', softmax(masked_fill(scores, age < 0, -inf), 2), v)",
    ("e = exp(cast(scores, f32) - amax(scores, 2, keepdim=true))\n"
     "y = cast(e, bf16) @ v / sum(e, 2, keepdim=true)"),
    "y = dropout(softmax(scores, 2), 0.5) @ v",
    "y = scaled_dot_product_attention(q[:, :1], k, v)",
    "y = scaled_dot_product_attention(q[None], k[None, :1], v[None, :1], enable_gqa=true)",
};

TEST_F(Attention, IsOneKernelHoweverItIsWritten) {
  for (const char* formula : kSpellings) {
    for (const char* arch : {"sm_80", "cpu"}) {
      const Outcome outcome = check_text(heads_of("bf16", formula), {.arch = arch});
      ASSERT_EQ(outcome.launches.size(), 1) << formula << " on " << arch;
      EXPECT_EQ(outcome.launches[0].scheduler, "attention") << formula;
    }
  }
}

TEST_F(Attention, TakesHeadsOfAnySizeUpTo256) {
  for (const auto& [dtype, size, arch] :
       {std::tuple("f16", 80, "sm_75"), {"bf16", 256, "sm_89"}, {"f32", 37, "sm_90"}}) {
    const std::string text =
        heads_of(dtype, "y = scaled_dot_product_attention(q, k, v, is_causal=true)");
    const Outcome outcome = check_text(text, {{{"D", size}}, arch});
    ASSERT_EQ(outcome.launches.size(), 1) << size;
    EXPECT_EQ(outcome.launches[0].spill_bytes, 0) << size;
  }
}

TEST_F(Attention, SkipsTheTilesThatAMaskRulesOut) {
  const auto multiply_adds = [](const std::string& mask) {
    const std::string text =
        heads_of("bf16", "y = softmax(where(" + mask + ", scores, -inf), 2) @ v");
    return static_cast<double>(
        check_text(text, {{{"T", 512}}, "sm_90"}).counters.launches.at(0).mma_multiply_adds);
  };
  const double all = 2 * 512 * 512 * 64 * 2;
  EXPECT_LE(multiply_adds("age >= 0"), 0.7 * all);
  EXPECT_LE(multiply_adds("(age >= 0) & (age < 64)"), 0.5 * all);
}

TEST_F(Attention, NeverReadsACacheBeyondItsLength) {
  const std::string text = R"(input q: bf16[3, 4, 64]
input length: i64[3, 1, 1] = reshape(tensor([1, 100, 333]), [3, 1, 1])
input k: bf16[3, 2048, 64] = where(arange(2048)[:, None] < reshape(tensor([1, 100, 333]), [3, 1, 1]), 1.0, nan)
input v: bf16[3, 2048, 64] = where(arange(2048)[:, None] < reshape(tensor([1, 100, 333]), [3, 1, 1]), 2.0, nan)
y = scaled_dot_product_attention(q, k, v, arange(2048) < length)
output y)";
  for (const char* arch : {"sm_90", "sm_75", "cpu"}) {
    const Outcome outcome = run_text(text, {.arch = arch});
    EXPECT_THAT(outcome.results.at("y").values(), testing::Each(2.0)) << arch;
    for (const auto& launch : outcome.counters.launches) {
      EXPECT_LT(launch.read.sectors_distinct * 32, 0.4 * outcome.floor_bytes) << arch;
    }
  }
}

TEST_F(Attention, IsPredictedWhereSomeWarpsHaveNoRow) {
  const std::string text =
      heads_of("f32", "y = scaled_dot_product_attention(q, k, v, is_causal=true)");
  const Explanation plan = explain_text(text, {{{"T", 64}, {"D", 32}}, "sm_90"});
  EXPECT_LT(plan.launches.at(0).prediction.value_or(Prediction{.microseconds = 1e9}).microseconds,
            100);
}

TEST_F(Attention, EndsEachTasksStretchOfAMaskedRow) {
  check_text(heads_of("f32", "y = logsumexp(where(age >= 0, scores, -inf), 2)"),
             {{{"T", 200}}, "cpu"});
}

TEST_F(Attention, SplitsTheKeysOfOneQueryAmongBlocks) {
  const Outcome outcome =
      check_text(heads_of("bf16", "y = scaled_dot_product_attention(q[:, :1], k, v)"),
                 {{{"T", 4096}}, "sm_90"});
  ASSERT_EQ(outcome.launches.size(), 1);
  EXPECT_GE(outcome.launches[0].blocks, 64);
}

TEST_F(Attention, GathersKeysFromPages) {
  const Outcome outcome = check_text(R"(input q: bf16[1, 8, 64]
input keys: bf16[400, 16, 64]
input values: bf16[400, 16, 64]
input pages: i64[20] = randint(0, 400, [20])
y = scaled_dot_product_attention(q, reshape(keys[pages], [1, 320, 64]), reshape(values[pages], [1, 320, 64]))
output y)",
                                     {.arch = "sm_90"});
  EXPECT_EQ(outcome.launches.size(), 1);
  EXPECT_LT(outcome.counters.footprint_bytes, 1.2 * outcome.floor_bytes);
}

}  // namespace
}  // namespace polywell::test
