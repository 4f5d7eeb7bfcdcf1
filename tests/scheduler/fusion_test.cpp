#include <fmt/core.h>
#include <gmock/gmock.h>

#include <set>

#include <algorithm>
#include "tests/harness/harness.h"

namespace polywell::test {
namespace {

using testing::HasSubstr;

const Trial kH100{.arch = "sm_90"};

struct FusionCase {
  std::string name;
  std::string text;
  size_t launches = 1;
  std::string reason;  ///< Part of the first cut's.
};

void PrintTo(const FusionCase& wanted, std::ostream* out) { *out << wanted.text; }

const FusionCase kFusionCases[] = {
    {"SelfTranspose", "input x: f32[96, 96]\nt = exp(x)\ny = t + transpose(t, 0, 1)\noutput y"},
    {"ChainOfViews", R"(input x: bf16[6, 8, 40]
t = flip(slice(reshape(permute(x, [1, 0, 2]), [48, 40]), 1, 8, 40), [0])
y = roll(pad(cat([t, t * 2], dim=1), [8, 0]), 3, 0)
output y)"},
    {"SlicesOfACostlyValue", R"(input x: f32[33, 128]
t = sin(cos(tan(erf(lgamma(x * x + 1)))))
a, b = chunk(t, 2, dim=1)
y = a * b
output y)"},
    {"SliceOfANormalizedRow",
     "input x: f32[9, 300]\ny = slice(softmax(x, dim=1), 1, 7, 207)\noutput y"},
    {"NormOfGatheredRows", R"(input t: f32[10, 96]
input i: i64[7]
y = layer_norm(index_select(t, 0, i), [96])
output y)"},
    {"GatherAtAnArgmax", R"(input x: f32[9, 300]
input v: f32[9, 300]
y = x * gather(v, 1, argmax(x, dim=1, keepdim=true))
output y)"},
    {"ReductionsInARow",
     "input x: f32[9, 700]\ny = softmax(rms_norm(layer_norm(x, [700]), [700]), dim=1)\noutput y"},
    {"NormThenRotation", R"(input q: bf16[5, 4, 64]
input c: f32[5, 1, 64]
n = cast(rms_norm(q, [64]), f32)
a, b = chunk(n, 2, dim=2)
y = cast(n * c + cat([-b, a], dim=2), bf16)
output y)"},
    {"GradientBehindAReshapeWithAnOddWidth", R"(input dy: f32[3, 37 * 301]
input x: f32[111, 301]
input w: f32[301]
g = reshape(dy, [111, 301])
gw = g * w
dx = reshape(gw - x * mean(gw * x, dim=1, keepdim=true), [3, 37, 301])
dw = sum(g * x, dim=0)
output dx, dw)"},
    {"EpilogueOfAGridReduction",
     "input x: f32[400000]\ny = sqrt(mean(x * x)) / amax(abs(x))\noutput y"},
    {"NormalizedByEverything", "input x: f32[700, 3001]\ny = (x - mean(x)) / std(x)\noutput y"},
    {"RunningStatistics", R"(input x: f32[4000, 24]
input running: f32[24]
mu = mean(x, dim=0)
y = x - mu
update running = 0.9 * running + 0.1 * mu
output y)"},
    {"UpdateOfANormalizedRow", "input x: f32[3, 70000]\nupdate x = softmax(x, dim=1)"},
    {"UpdateOfOneElement",
     "input n: i32[]\ninput x: bf16[8, 2]\ny = x * 2\nupdate n = n + 1\noutput y"},
    {"IndependentSmallWork",
     "input a: f32[100]\ninput b: i32[7, 9]\np = a * a\nq = b + 1\noutput p, q"},
    {"ReductionOfReductions", "input x: f32[50, 70]\ny = amax(sum(x, dim=1))\noutput y"},
    {"TotalOfManyShortRows", "input x: f32[90000, 24]\ny = sum(logsumexp(x, dim=1))\noutput y"},
    {"TotalOfFewLongRows", "input x: f32[3, 300000]\ny = amax(sum(x * x, dim=1))\noutput y"},
    {"TotalBesideFewLongRows",
     "input x: f32[3, 300000]\ny = amax(x, dim=1)\nz = sum(x * x)\noutput y, z"},
    {"TotalOfRowsInClusters", "input x: f32[70, 40000]\ny = sum(softmax(x, dim=1) * x)\noutput y"},
    {"LargestColumnSum", "input x: f32[3000, 520]\ny = argmax(sum(x, dim=0))\noutput y"},
    {"PositionsDownColumns",
     "input x: f32[900, 64]\ny = softmax(x, dim=1)\nz = argmax(x, dim=0)\noutput y, z"},
    {"ColumnSumsForEachOfFewSamples", R"(input x: f32[3, 700, 96]
y = softmax(x, dim=2)
z = sum(y * x, dim=1)
output y, z)"},
    {"ColumnSumsForEachOfManySamples", R"(input x: f32[300, 9, 96]
y = softmax(x, dim=2)
z = sum(y * x, dim=1)
output y, z)"},
    {"ChannelsThenGroups", R"(input x: f32[6, 32, 50]
y = amax(reshape(sum(x, dim=2), [6, 8, 4]), dim=2)
output y)"},
    {"SoftmaxOfSums", R"(input q: f32[200, 1, 32]
input k: f32[200, 40, 32]
y = softmax(sum(q * k, dim=2), dim=1)
output y)"},
    {"ShortSumInsideALongOne", R"(input p: f32[300, 3]
d = unsqueeze(p, 0) - unsqueeze(p, 1)
y = sum(d * rsqrt(sum(d * d, dim=2, keepdim=true) + 1), dim=1)
output y)"},
    {"NormThenTranspose",
     "input x: bf16[1000, 384]\ny = transpose(layer_norm(x, [384]), 0, 1)\noutput y"},
    {"TransposeBesideColumnSums",
     "input x: f32[700, 600]\ny = transpose(x * 2, 0, 1)\nz = sum(x, dim=0)\noutput y, z"},
    {"TotalNeededInEveryRow", R"(input x: f32[300, 200]
y = softmax(x, dim=1) / sum(amax(x, dim=1))
output y)",
     2, "every row"},
    {"RowResultReadDownColumns", R"(input x: f32[64, 64]
y = x - mean(x, dim=1, keepdim=true) - mean(x, dim=1)
output y)",
     2, "outside the row"},
    {"TransposeOfAllOverItsMaximum",
     "input x: f32[1200, 1024]\ny = transpose(x / amax(x), 0, 1)\noutput y", 2, "transposed"},
    {"UpdateThatWouldRace", "input x: f32[5000]\nupdate x = flip(x, [0])", 2, "still needed"},
    {"Swap", "input a: f32[300]\ninput b: f32[300]\nupdate a = b\nupdate b = a", 3, "still needed"},
};

class Fuses : public testing::TestWithParam<FusionCase> {};

TEST_P(Fuses, IntoTheExpectedLaunches) {
  const Outcome outcome = check_text(GetParam().text, kH100);
  EXPECT_EQ(outcome.launches.size(), GetParam().launches);
  ASSERT_EQ(outcome.cuts.empty(), GetParam().reason.empty());
  if (!outcome.cuts.empty()) {
    EXPECT_THAT(outcome.cuts[0].reason, HasSubstr(GetParam().reason));
  }
}

TEST_P(Fuses, OnTheTestDevice) { check_text(GetParam().text); }

INSTANTIATE_TEST_SUITE_P(Graphs, Fuses, testing::ValuesIn(kFusionCases),
                         [](const auto& param) { return param.param.name; });

TEST(Fusion, CutsAtTheNarrowValue) {
  const Outcome outcome = check_text(R"(input x: f32[64, 64]
h = cast(sin(cos(tan(erf(lgamma(x * x + 1))))), bf16)
wide = cast(h, f32)
y = wide - mean(wide, dim=0) - mean(wide, dim=1, keepdim=true)
output y)",
                                     kH100);
  EXPECT_THAT(outcome.cuts,
              testing::Contains(testing::Field(&Explanation::Cut::value, HasSubstr("h: bf16"))));
}

TEST(Fusion, ANormAndItsTransposeMoveWholeSectors) {
  const Outcome outcome = check_text(
      "input x: bf16[1024, 384]\ny = transpose(layer_norm(x, [384]), 0, 1)\noutput y", kH100);
  const PolywellSimLaunchCounters& launch = outcome.counters.launches.at(0);
  EXPECT_EQ((launch.read.sectors_requested + launch.written.sectors_requested) * 32,
            outcome.floor_bytes);
}

TEST(Fusion, MixedReductionsTouchLittleMoreThanTheFloor) {
  const std::pair<std::string, std::map<std::string, int64_t>> graphs[] = {
      {"mean_row_entropy", {{"N", 80}}},
      {"fp8_cast_transpose_amax", {{"N", 256}}},
      {"adaln_backward", {{"H", 128}}},
      {"nearest_centroid", {{"N", 20000}}}};
  for (const auto& [name, sizes] : graphs) {
    const Outcome outcome = check_file("benchmarks/everyday/" + name + ".pw", {sizes, "sm_90"});
    EXPECT_EQ(outcome.launches.size(), 1) << name;
    EXPECT_LE(outcome.counters.footprint_bytes, 1.1 * outcome.floor_bytes) << name;
  }
}

TEST(Fusion, ACountOfTokensDoesNotPartALossFromItsGradient) {
  const Outcome outcome = check_file("benchmarks/everyday/cross_entropy_fwd_bwd.pw",
                                     {{{"N", 80}, {"V", 4001}}, "sm_90"});
  EXPECT_EQ(outcome.launches.size(), 2);
  EXPECT_LE(outcome.counters.footprint_bytes, 1.01 * outcome.floor_bytes);
}

TEST(Fusion, ViewsKeepTheirVectors) {
  const Outcome outcome = check_text(R"(input a: bf16[64, 3, 64]
input b: bf16[64, 256]
y = cat([slice(reshape(a, [64, 192]), 1, 32, 160), b], dim=1)
output y)",
                                     kH100);
  EXPECT_EQ(outcome.counters.vector_byte_share, 1);
}

TEST(Fusion, InterleavedElementsKeepTheirVectors) {
  const Outcome outcome = check_text(R"(input q: bf16[32, 8, 128]
input c: f32[32, 1, 64]
a, b = [cast(q[..., 0::2], f32), cast(q[..., 1::2], f32)]
y = cast(flatten(stack([a * c - b, a + b * c], -1), -2), bf16)
output y)",
                                     kH100);
  EXPECT_EQ(outcome.counters.vector_byte_share, 1);
  EXPECT_EQ(outcome.counters.largest_input_reads, 1);
}

TEST(Fusion, PackingQuantizedElementsReadsThemOnce) {
  for (const std::string_view packed :
       {"q[..., 0::2] | (q[..., 1::2] << 4)", "q[..., :32] | (q[..., 32:] << 4)",
        "flatten(q, 1)[:, 0::2] | (flatten(q, 1)[:, 1::2] << 4)"}) {
    const std::string text = fmt::format(R"(input w: f16[64, 8, 64] = randint(-7, 8, [64, 8, 64])
q = cast(w - amin(w, 2, true), u8)
y = {}
output y)",
                                         packed);
    const Outcome outcome = check_text(text, kH100);
    EXPECT_EQ(outcome.launches.size(), 1) << packed;
    EXPECT_GE(outcome.counters.vector_byte_share, 0.8) << packed;
    EXPECT_EQ(outcome.counters.largest_input_reads, 1) << packed;
    check_text(text);
  }
}

TEST(Fusion, TheColumnsOfANarrowMatrixShareOneLoad) {
  const Outcome outcome = check_text(R"(input b: f32[999, 4]
area = (b[:, 2] - b[:, 0]) * (b[:, 3] - b[:, 1])
output area)",
                                     kH100);
  EXPECT_EQ(outcome.counters.largest_input_reads, 1);
}

// The simulator would fault on the element after the last.
TEST(Fusion, ASteppedSliceReadsNothingOutsideItsTensor) {
  for (const int width : {63, 64}) {
    const Outcome outcome =
        check_text(fmt::format("input x: f32[{}]\ny = x[::2] * 2\noutput y", width), kH100);
    EXPECT_EQ(outcome.counters.launches[0].read.vector_bytes > 0, width == 64);
  }
}

std::string adamw_over(int tensors) {
  std::string text = "input lr: float = 0.01\n";
  for (int k = 0; k < tensors; ++k) {
    const std::string shape =
        k % 7 == 0 ? fmt::format("{}, 24", k + 1) : std::to_string(1 + k * k * 37 % 3001);
    text += fmt::format(R"(input p{0}: f32[{1}]
input g{0}: f32[{1}]
input m{0}: f32[{1}]
input v{0}: f32[{1}] = rand([{1}])
a{0} = 0.9 * m{0} + 0.1 * g{0}
b{0} = 0.999 * v{0} + 0.001 * g{0} * g{0}
update p{0} = p{0} * (1 - lr * 0.01) - lr * a{0} / (sqrt(b{0}) + 1e-8)
update m{0} = a{0}
update v{0} = b{0}
)",
                        k, shape);
  }
  return text;
}

TEST(HorizontalFusion, AnOptimizerStepSharesLaunchesAndCode) {
  const Outcome outcome = check_text(adamw_over(200), kH100);
  EXPECT_LE(outcome.launches.size(), 3);
  // One line of the summary for each copy of the code.
  for (const LaunchInfo& launch : outcome.launches) {
    EXPECT_EQ(launch.summary.find(" from "), launch.summary.rfind(" from "));
  }
}

TEST(Fusion, IdenticalGroupsShareOneKernel) {
  const Explanation plan =
      explain_text(R"(input x: f32[64, 64]
a = transpose(softmax(x, dim=1), 0, 1)
b = transpose(softmax(matmul(a, x), dim=1), 0, 1)
c = transpose(softmax(matmul(b, x), dim=1), 0, 1)
y = matmul(c, x)
output y)",
                   {.arch = "sm_90", .options = {.products = Products::Library}});
  ASSERT_EQ(plan.launches.size(), 3);
  EXPECT_EQ(plan.launches[1].name, plan.launches[2].name);
}

/// `step` rewrites {0} as {1}.
std::string repeated(const std::string& step, int times) {
  std::string text = "input t0: f32[12, 12]\n";
  for (int k = 0; k < times; ++k) {
    text +=
        fmt::format(fmt::runtime(step), fmt::format("t{}", k), fmt::format("t{}", k + 1)) + "\n";
  }
  return text + fmt::format("output t{}", times);
}

// With code that doubled at each step, none of these would finish.
TEST(Fusion, ChainsAndDiamondsStaySmall) {
  EXPECT_EQ(
      check_text(repeated("{1} = ({0} + transpose({0}, 0, 1)) * 0.5", 60), kH100).launches.size(),
      1);
  EXPECT_EQ(
      check_text(repeated("{1} = reshape(transpose(reshape({0}, [9, 16]), 0, 1), [12, 12])", 60),
                 kH100)
          .launches.size(),
      1);
  // Each step of a stencil needs more indices than the last, so it is cut into equal pieces.
  const std::string stencil = "{1} = (roll({0}, 1, 0) + roll({0}, 5, 1)) * 0.5";
  const std::vector<LaunchInfo> launches = check_text(repeated(stencil, 120), kH100).launches;
  std::set<std::string> kernels;
  for (const LaunchInfo& launch : launches) kernels.insert(launch.name);
  EXPECT_LE(launches.size(), 120 / 2);
  EXPECT_LE(kernels.size(), 3);
}

/// Clips the gradients of a transformer's tensors by their joint norm, and takes a step of AdamW.
std::string clipped_step(int tensors, bool stacks) {
  const std::string shapes[] = {"[H, H]", "[K, H]", "[K, H]", "[H]", "[3 * H, H]", "[H, 3 * H]"};
  std::string text = "size H = 576\nsize K = 192\n";
  std::string squares;
  std::string steps;
  for (int k = 0; k < tensors; ++k) {
    text += fmt::format(
        "input p{0}: f32{1}\ninput g{0}: f32{1}\ninput m{0}: f32{1}\n"
        "input v{0}: f32{1} = rand({1})\n",
        k, shapes[k % std::size(shapes)]);
    squares += fmt::format("{1}sum(g{0} * g{0})", k, k == 0 ? "" : stacks ? ", " : " + ");
    steps += fmt::format(
        "mean{0} = lerp(m{0}, g{0} * scale, 0.1)\n"
        "power{0} = lerp(v{0}, (g{0} * scale) ** 2, 0.001)\n"
        "update m{0} = mean{0}\nupdate v{0} = power{0}\n"
        "update p{0} = p{0} * 0.999 - 0.01 * mean{0} / (sqrt(power{0}) + 1e-8)\n",
        k);
  }
  text += "norm = sqrt(" + (stacks ? "sum(stack([" + squares + "]))" : squares) + ")\n";
  return text + "scale = clamp(1 / (norm + 1e-6), max=1.0)\n" + steps + "output norm";
}

TEST(JointNorm, TakesFewLaunchesForManyTensors) {
  for (const bool stacks : {false, true}) {
    EXPECT_LE(explain_text(clipped_step(272, stacks), {.arch = "sm_90"}).launches.size(), 6);
    const Outcome small = check_text(clipped_step(12, stacks), {{{"H", 100}, {"K", 37}}, "sm_90"});
    EXPECT_LE(small.launches.size(), 3);
  }
}

/// How many of a plan's kernels compute the op.
int64_t kernels_with(const std::string& op, const Explanation& plan) {
  return std::ranges::count_if(plan.groups, [&](const Explanation::Group& group) {
    return std::ranges::count(group.ops, op) > 0;
  });
}

TEST(Fusion, ACpuComputesACostlyValueOnceForAShortRow) {
  const Outcome outcome =
      check_text("input x: f32[512, 1]\ninput w: f32[512, 16]\ny = softplus(x) * w\noutput y",
                 {.arch = "cpu"});
  ASSERT_EQ(outcome.groups.size(), 2);
  EXPECT_THAT(outcome.groups[1].ops, testing::ElementsAre("mul"));
}

TEST(Fusion, HalvesOfAProductsBroadcastDoNotRepeatTheWorkBeforeIt) {
  const Outcome outcome = check_text(R"(input x: f32[64, 8]
input w: f32[8, 32]
input a: f32[16]
steps = unsqueeze(softplus(x @ w), 2) * a
y = steps[0::2] * steps[1::2] + steps[0::2]
output y)",
                                     {.arch = "cpu"});
  for (const Explanation::Group& group : outcome.groups) EXPECT_EQ(group.writes.size(), 1);
  EXPECT_EQ(kernels_with("softplus", outcome), 1);
  EXPECT_THAT(outcome.groups.back().ops, testing::Not(testing::Contains("softplus")));
}

TEST(Fusion, AProductStoresTheResidualSumAndNotItsOwnResult) {
  std::string text = "input x0: bf16[1, 256]\ninput w: bf16[256, 256]\noutput x8\n";
  for (int k = 0; k < 8; ++k) {
    text += fmt::format("x{} = x{} + linear(rms_norm(x{}, [256]), w)\n", k + 1, k, k);
  }
  const Explanation plan = explain_text(text, kH100);
  EXPECT_EQ(plan.launches.size(), 8);
  // The weights, the sum so far, and its norm.
  for (const Explanation::Group& group : plan.groups) EXPECT_LE(group.reads.size(), 3);
}

}  // namespace
}  // namespace polywell::test
