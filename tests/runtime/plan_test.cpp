#include <cstring>
#include <random>

#include "runtime/plan/executable.h"
#include "runtime/plan/plan_file.h"
#include "support/files.h"
#include "support/hash.h"
#include "tests/runtime/arrays.h"

namespace polywell::test {
namespace {

constexpr char kScaledRows[] = R"(
size N = 6
size H = 8
input x: f32[N, H]
input w: f32[H]
input scale: float = 2.0
y = x * w * scale
output y
)";

const Plan& scaled_rows() {
  static const Plan plan = Fusion::parse(kScaledRows, {.name = "scaled"})
                               .compile({spec(f32, {6, 8}), spec(f32, {8}), 2.0}, Target("sm_90"));
  return plan;
}

std::string plan_bytes() { return runtime::serialize(scaled_rows().executable().data()); }

TEST(Plan, RunsOtherSizesAndScalarsAfterASaveAndLoad) {
  const std::string path = scratch_folder() + "/scaled.plan";
  scaled_rows().save(path);
  EXPECT_TRUE(Plan::is_plan_file(path));
  const Plan plan = Plan::load(path);
  EXPECT_EQ(runtime::serialize(plan.executable().data()), plan_bytes());
  EXPECT_EQ(plan.provenance().source, Provenance::Source::File);
  EXPECT_EQ(to_string(plan.inputs()[0].example.view), "f32[6, 8]");

  const Device device = Device::simulator();
  Floats expected;
  for (int i = 0; i < 24; ++i) expected.push_back(static_cast<float>(i * (1 + i % 8) * 3));
  EXPECT_EQ(floats(plan({ramp({3, 8}, 0, device), ramp({8}, 1, device), 3})[0]), expected);
}

TEST(Plan, ExplainsTheSizesItIsAskedAbout) {
  const Explanation explanation = scaled_rows().explain({spec(f32, {100, 8}), spec(f32, {8}), 1.0});
  EXPECT_EQ(explanation.floor_bytes, 4 * (800 + 8 + 800));
  ASSERT_EQ(explanation.groups.size(), 1);
  EXPECT_EQ(explanation.groups[0].step, explanation.launches.at(0).name);
  EXPECT_THAT(explanation.groups[0].writes, testing::ElementsAre("y: f32[N, H]"));
  EXPECT_THAT(explanation.dot,
              AllOf(HasSubstr("digraph"), HasSubstr("mul"), HasSubstr("x: f32[N, H]")));
}

TEST(Plan, NamesTheGuardThatArgumentsBreak) {
  const View x = spec(f32, {6, 8});
  const View w = spec(f32, {8});
  const std::pair<std::vector<Argument>, const char*> cases[] = {
      {{x, w}, "scaled: it takes 3 arguments, but got 2"},
      {{x, 1, 1.0}, "argument 1 (w) is an integer, but the plan needs a tensor"},
      {{x, w, w}, "argument 2 (scale) is a tensor, but the plan needs a float"},
      {{spec(f16, {6, 8}), w, 1.0}, "argument 0 (x) has dtype f16, but the plan needs f32"},
      {{w, w, 1.0}, "argument 0 (x) has rank 1, but the plan needs 2"},
      {{x, spec(f32, {12}), 1.0}, "the size of argument 1 (w) on axis 0 is 12, but must be 8"},
      {{spec(f32, {6, 7}), spec(f32, {7}), 1.0}, "argument 0 (x) on axis 1 is 7, but must be"},
      {{spec(f32, {1, 8}), w, 1.0}, "argument 0 (x) on axis 0 is 1, but must be at least 2"},
      {{spec(f32, {6, 8}, {1, 6}), w, 1.0},
       "the stride of argument 0 (x) on axis 0 is 1, but must be 8"},
      {{x, spec(f32, {8}, {}, 4), 1.0},
       "argument 1 (w) is aligned to 4 bytes, but the plan needs 16"},
      {{spec(f32, {1L << 30, 8}), w, 1.0}, "N is the size of argument 0 (x) on axis 0"}};
  for (const auto& [arguments, words] : cases) {
    EXPECT_THAT(refusal([&, &given = arguments] { scaled_rows().launches(given); }),
                HasSubstr(words));
  }
}

TEST(Plan, RefusesTheWrongDeviceOrOutputs) {
  const Plan& plan = scaled_rows();
  const Device hopper = Device::simulator();
  const Array x = ramp({6, 8}, 0, hopper);
  const Array w = ramp({8}, 0, hopper);
  const Array room(f32, {64}, hopper);
  const Device ampere = Device::simulator("sm_80");
  const auto into = [&](const View& y) { return refusal([&] { plan.run({x, w, 1.0}, {y}); }); };

  EXPECT_THAT(refusal([&] { plan({Array(x, ampere), Array(w, ampere), 1.0}); }),
              AllOf(HasSubstr("compiled for sm_90"), HasSubstr("is sm_80")));
  EXPECT_THAT(refusal([&] { plan({x, Array(w, Device::cpu()), 1.0}); }),
              HasSubstr("argument 1 is on the device cpu, but the first tensor is on sim:0"));
  EXPECT_THAT(refusal([&] { plan({x, w, 1.0}, ampere); }), HasSubstr("but the stream is on"));
  EXPECT_THAT(refusal([&] { plan.run({x, w, 1.0}, {}); }), HasSubstr("has 1 outputs, but got 0"));
  EXPECT_THAT(into(window(room, 0, {5, 8}, {8, 1})),
              HasSubstr("output 0 (y) is f32[5, 8], but the plan writes f32[6, 8]"));
  EXPECT_THAT(into(window(room, 0, {6, 8}, {1, 6})), HasSubstr("with strides [1, 6]"));
  EXPECT_THAT(into(window(room, 1, {6, 8}, {8, 1})),
              HasSubstr("output 0 (y) is aligned to 4 bytes"));
  EXPECT_THAT(into(View(nullptr, f32, {6, 8}, hopper)), HasSubstr("output 0 (y) has no memory"));
}

TEST(PlanFile, SaysWhatIsWrongWithIt) {
  const std::string good = plan_bytes();
  const auto changed = [&](size_t at) {
    return std::string(good).replace(at, 1, 1, static_cast<char>(good[at] + 1));
  };
  const std::pair<std::string, const char*> cases[] = {
      {"", "not a Polywell plan"},
      {kScaledRows, "not a Polywell plan"},
      {good.substr(0, 10), "truncated"},
      {good.substr(0, good.size() - 1), "truncated"},
      {changed(9), "a newer format, 258"},
      {changed(good.size() / 2), "checksum"},
      {good + "x", "checksum"}};
  const std::string path = scratch_folder() + "/bad.plan";
  for (const auto& [bytes, words] : cases) {
    replace_file(path, bytes);
    EXPECT_THAT(refusal([&] { Plan::load(path); }), AllOf(HasSubstr(path), HasSubstr(words)));
  }
  EXPECT_THAT(refusal([&] { Plan::load(path + "x"); }), HasSubstr("No such file"));
  EXPECT_THAT(refusal([&] { scaled_rows().save(path + "/below"); }), HasSubstr("cannot write"));
}

TEST(PlanFile, DamageBehindAValidChecksumIsRefusedOrHarmless) {
  constexpr size_t kChecksumAt = 20;
  constexpr size_t kBodyAt = 36;
  runtime::PlanData data = scaled_rows().executable().data();
  runtime::Kernel& kernel = data.programs[0].kernels[0];
  kernel.code = kernel.ptx = "";
  kernel.listings = data.programs[0].report.listings = {};
  const std::string good = runtime::serialize(data);

  int refused = 0;
  for (size_t at = kBodyAt; at < good.size(); ++at) {
    std::string bytes = good;
    bytes[at] = static_cast<char>(bytes[at] ^ 0x41);
    const Fingerprint checksum = fingerprint(std::string_view(bytes).substr(kBodyAt));
    std::memcpy(&bytes[kChecksumAt], &checksum, sizeof checksum);
    const std::string outcome = refusal([&] {
      const Plan plan(std::make_shared<runtime::Executable>(runtime::deserialize(bytes, "damaged"),
                                                            Provenance()));
      plan.explain({spec(f32, {6, 8}), spec(f32, {8}), 1.0});
      plan.output_specs({spec(f32, {6, 8}), spec(f32, {8}), 1.0});
    });
    EXPECT_THAT(outcome, testing::Not(HasSubstr("checksum")));
    refused += outcome.starts_with("damaged: ") ? 1 : 0;
  }
  EXPECT_GT(refused, 200);
}

}  // namespace
}  // namespace polywell::test
