#include <gmock/gmock.h>

#include "tests/harness/harness.h"

namespace polywell::test {
namespace {

std::string attention(const std::string& dtype, const std::string& formula) {
  const std::string heads = dtype + "[2, T, 32]\n";
  return "# slack: 0.1\nsize T = 70\ninput q: " + heads + "input k: " + heads +
         "input v: " + heads + "input dy: " + heads + "scores = q @ transpose(k, 1, 2) / 8\n" +
         formula + R"(
dq, dk, dv = grad(y, [q, k, v], dy[..., :size(y, -1)])
output y, dq, dk, dv)";
}

const char* const kSpellings[] = {
    "y = scaled_dot_product_attention(q, k, v, is_causal=true)",
    "y = scaled_dot_product_attention(q, k, v[..., :16], dropout_p=0.25)",
    "y = scaled_dot_product_attention(q, k[:1], v[:1], arange(T) % 3 > 0, enable_gqa=true)",
    "y = softmax(where(arange(T)[:, None] >= arange(T), tanh(scores), -inf), 2) @ v",
    "e = exp(scores - amax(scores, 2, true))\ny = e @ v / sum(e, 2, true)",
};

TEST(Scores, OfAttentionsGradientStayOnChip) {
  for (const char* formula : kSpellings) {
    for (const auto& [dtype, arch] : {std::pair("bf16", "sm_80"), {"f32", "cpu"}}) {
      const Outcome outcome = check_text(attention(dtype, formula), {.arch = arch});
      for (const Explanation::Cut& cut : outcome.cuts) {
        EXPECT_THAT(cut.value, testing::Not(testing::HasSubstr("T, T]")))
            << formula << " on " << arch;
      }
    }
  }
}

TEST(Scores, StayOnChipWithinALargerModel) {
  const Explanation plan = explain_text(R"(size T = 2048
input x: bf16[T, 64]
input w: bf16[192, 64]
h = transpose(unflatten(linear(x, w), 1, [3, 2, 32]), 0, 2)
y = x + flatten(transpose(scaled_dot_product_attention(h[:, 0], h[:, 1], h[:, 2]), 0, 1), 1)
dx, dw = grad(sum(square(y)), [x, w])
output dx, dw)",
                                        {.arch = "sm_90"});
  EXPECT_LT(plan.workspace_bytes, 2048 * 2048);
}

TEST(Scores, ThatAMaskRulesOutAreSkippedInEachRound) {
  const Outcome outcome = run_text(attention("bf16", kSpellings[0]), {{{"T", 512}}, "sm_90"});
  int64_t multiply_adds = 0;
  for (const auto& launch : outcome.counters.launches) multiply_adds += launch.mma_multiply_adds;
  // Two products forward, three for dq, and four for dk and dv.
  EXPECT_LE(multiply_adds, 0.7 * 9 * 2 * 512 * 512 * 32);
}

TEST(Scores, AreStoredWhereTheirExactBitsMatter) {
  const std::string text = attention("f32", "y = softmax(scores, 2) @ v * amax(scores, 2, true)");
  check_text(text, {.arch = "cpu"});
  EXPECT_GE(explain_text(text, {.arch = "cpu"}).workspace_bytes, 2 * 70 * 70 * 4);
}

std::string classifier(const std::string& loss, const std::string& outputs) {
  return R"(size B = 2
size T = 300
size V = 2001
size D = 16
input x: f32[B, T, D]
input w: f32[V, D] = randn([V, D]) / 8
input b: f32[V]
input t: i64[B * T] = randint(0, V, [B * T])
logits = flatten(linear(x, w, b), 0, 1)
loss = )" +
         loss + "\ndx, dw, db = grad(loss, [x, w, b])\noutput " + outputs;
}

TEST(Scores, OfAClassifierAreNeverAllHeld) {
  for (const char* loss :
       {"cross_entropy(logits, t, label_smoothing=0.1)", "nll_loss(log_softmax(logits, 1), t)"}) {
    for (const char* outputs : {"loss", "loss, dx, dw, db"}) {
      for (const char* arch : {"sm_90", "cpu"}) {
        const Outcome outcome = check_text(classifier(loss, outputs), {.arch = arch});
        EXPECT_LT(outcome.workspace_bytes, 0.7 * 600 * 2001 * 4) << loss << " on " << arch;
      }
    }
  }
}

TEST(Scores, OfADeepClassifierGoInStrips) {
  for (const int64_t batch : {1, 2}) {
    const Explanation plan =
        explain_text(classifier("cross_entropy(logits, t)", "loss, dx, dw, db"),
                     {{{"B", batch}, {"T", 8192}, {"V", 32000}, {"D", 512}}, "cpu"});
    EXPECT_LT(plan.workspace_bytes, 0.25 * 4 * batch * 8192 * 32000);
    EXPECT_EQ(plan.products.size(), 4 * 16);
  }
}

}  // namespace
}  // namespace polywell::test
