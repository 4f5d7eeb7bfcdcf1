#include "runtime/plan/executable.h"
#include "tests/runtime/arrays.h"

namespace polywell::test {
namespace {

constexpr char kRowSums[] = "size N = 6\ninput x: f32[N, 8]\ny = sum(x, 1)\noutput y";

Plan row_sums(int64_t rows, const char* target) {
  return Fusion::parse(kRowSums).compile({spec(f32, {rows, 8})}, Target(target));
}

const Bundle& saved_bundle() {
  static const Bundle bundle = [] {
    const std::string path = scratch_folder() + "/sums.plan";
    Bundle({row_sums(1, "sm_80"), row_sums(6, "sm_80"), row_sums(6, "sm_90")}).save(path);
    return Bundle::load(path);
  }();
  return bundle;
}

Floats sums_of_ramp(int rows) {
  Floats sums(rows);
  for (int row = 0; row < rows; ++row) sums[row] = static_cast<float>(64 * row + 28);
  return sums;
}

TEST(Bundle, PicksTheNewestArchitectureThatTakesTheShape) {
  const std::tuple<const char*, int, int> cases[] = {{"sm_80", 1, 80}, {"sm_86", 5, 80},
                                                     {"sm_89", 5, 80}, {"sm_90", 5, 90},
                                                     {"sm_90", 1, 80}, {"sm_120", 5, 90}};
  for (const auto& [chip, rows, compiled_for] : cases) {
    const Array x = ramp({rows, 8}, 0, Device::simulator(chip));
    EXPECT_EQ(saved_bundle().plan({x}).target().sm, compiled_for) << chip << " " << rows;
    EXPECT_EQ(floats(saved_bundle()({x})[0]), sums_of_ramp(rows)) << chip << " " << rows;
  }
}

TEST(Bundle, SaysWhetherAndWhyNot) {
  const Bundle& bundle = saved_bundle();
  const Device hopper = Device::simulator("sm_90");
  EXPECT_TRUE(bundle.accepts({spec(f32, {99, 8})}, hopper));
  EXPECT_FALSE(bundle.accepts({spec(f32, {99, 8})}));
  EXPECT_FALSE(bundle.accepts({spec(f16, {99, 8})}, hopper));
  EXPECT_THAT(refusal([&] { bundle.plan({spec(f16, {6, 8})}, hopper); }),
              AllOf(HasSubstr("for sm_90: argument 0 (x) has dtype f16"), HasSubstr("for sm_80")));
  EXPECT_THAT(refusal([&] { bundle.plan_for({spec(f32, {6, 8})}, Target("sm_75")); }),
              HasSubstr("plans for sm_90, sm_80, of which none runs on sm_75"));
}

TEST(Bundle, HoldsPlansOfOneInterface) {
  const Plan other = doubler().compile({spec(f32, {4})}, Target("sm_90"));
  const Plan renamed =
      Fusion::parse("input v: f32[4]\ny = -v\noutput y").compile({spec(f32, {4})}, Target("sm_90"));
  EXPECT_THAT(refusal([&] { Bundle({other, renamed}); }), HasSubstr("same inputs and outputs"));
  EXPECT_THAT(refusal([] { Bundle(std::vector<Plan>()); }), HasSubstr("at least one plan"));
}

TEST(Bundle, OpensAPlansFileButIsNoPlan) {
  const std::string path = scratch_folder() + "/one.plan";
  row_sums(6, "sm_90").save(path);
  EXPECT_EQ(Bundle::load(path).plans().size(), 1);
  saved_bundle().save(path);
  EXPECT_THAT(refusal([&] { Plan::load(path); }), HasSubstr("a bundle of 3 plans"));
}

TEST(Bundle, SeedsAFusionOfTheSameProgram) {
  const Fusion fusion = Fusion::parse(std::string("# Another comment.\n") + kRowSums);
  fusion.seed(saved_bundle());
  for (const int rows : {1, 4, 20}) {
    EXPECT_EQ(floats(fusion({ramp({rows, 8}, 0, Device::simulator())})[0]), sums_of_ramp(rows));
  }
  EXPECT_EQ(fusion.compilations(), 0);
  EXPECT_EQ(floats(fusion({ramp({2, 8}, 0, Device::simulator("sm_75"))})[0]), sums_of_ramp(2));
  EXPECT_EQ(fusion.compilations(), 1);

  const Fusion changed = Fusion::parse("size N = 6\ninput x: f32[N, 8]\ny = amax(x, 1)\noutput y");
  EXPECT_THAT(refusal([&] { changed.seed(saved_bundle()); }), HasSubstr("another program"));
}

TEST(Bundle, SeedsATracedFunction) {
  const Device device = Device::simulator();
  const Fusion fusion = doubler();
  fusion.seed(Bundle({doubler().compile({spec(f32, {8})}, device.target())}));
  const Array x = ramp({16}, 0, device);
  EXPECT_EQ(floats(fusion({x})[0]), doubled(x));
  EXPECT_EQ(fusion.compilations(), 0);
}

TEST(Plan, SaysWhetherItAcceptsACall) {
  const Plan plan = row_sums(6, "sm_90");
  EXPECT_TRUE(plan.accepts({spec(f32, {70, 8})}));
  EXPECT_THAT(plan.objection({spec(f32, {1, 8})}), HasSubstr("must be at least 2"));
  EXPECT_FALSE(plan.accepts({spec(f32, {70, 8})}, Device::simulator("sm_80")));
  EXPECT_FALSE(plan.accepts({ramp({6, 8}, 0, Device::cpu())}));
}

TEST(Plan, ThatNeedsMuchSharedMemoryStillRunsOnASmallerChip) {
  const Fusion gate([](const Tensor& x, const Tensor& a, const Tensor& b) {
    const Tensor narrow = cast(x, bf16);
    return cast(linear(narrow, a) * linear(narrow, b), f32);
  });
  const View weights = spec(bf16, {1536, 576});
  const std::vector<Argument> specs = {spec(f32, {1, 576}), weights, weights};
  const Plan plan = gate.compile(specs, Target("sm_80"));
  ASSERT_GT(plan.launches(specs).at(0).shared_bytes, runtime::kPortableSharedBytes);
  const Device small = Device::simulator("sm_86");
  constexpr uint16_t kOne = 0x3f80;
  const Array w =
      upload(std::vector<uint16_t>(weights.elements(), kOne), bf16, weights.sizes, small);
  const Array x = upload(Floats(576, 1), f32, {1, 576}, small);
  EXPECT_THAT(floats(plan({x, w, w})[0]), testing::Each(576 * 576));
}

}  // namespace
}  // namespace polywell::test
