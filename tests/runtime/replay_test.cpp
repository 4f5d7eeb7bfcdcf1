#include "tests/runtime/arrays.h"

namespace polywell::test {
namespace {

TEST(Replay, RunsOnWhatTheMemoryThenHolds) {
  const Fusion step = Fusion::parse(
      "input x: f32[64, 300]\ninput row: i64[]\ny = sum(x, 0)[:4] + x[row, :4]\n"
      "update row = row + 1\noutput y");
  for (const Device device : {test_device(), Device::cpu()}) {
    const Array x = ramp({64, 300}, 0, device), y(f32, {4}, device);
    const Array row = upload<int64_t>({5}, i64, {}, device), twin(row, device);
    const Replay replay(step.plan({x, row}), {x, row}, {y.view()});
    EXPECT_EQ(row.to_vector<int64_t>()[0], 5);
    for (int run = 0; run < 3; ++run) {
      replay();
      EXPECT_EQ(floats(y), floats(step({x, twin})[0]));
    }
    EXPECT_EQ(row.to_vector<int64_t>()[0], 8);
  }
}

TEST(Replay, DrawsAnewAndAlikeOnEveryDevice) {
  const Fusion noise = Fusion::parse("y = rand([8])\noutput y");
  std::vector<Floats> draws;
  for (const Device device : {test_device(), Device::cpu()}) {
    RunOptions options(Stream::create(device));
    options.random = RandomKey{7, 3};
    const Array y(f32, {8}, device);
    const Replay replay(noise.plan({}, device), {}, {y.view()}, options);
    for (int run = 0; run < 2; ++run) {
      replay();
      draws.push_back(floats(y));
    }
  }
  EXPECT_NE(draws[0], draws[1]);
  EXPECT_EQ(draws[0], draws[2]);
  EXPECT_EQ(draws[1], draws[3]);
}

TEST(Replay, RefusesACallThatThePlanWould) {
  for (const Device device : {test_device(), Device::cpu()}) {
    const Array x = ramp({8}, 0, device), y(f32, {9}, device);
    const Plan plan = doubler().plan({x});
    EXPECT_THAT(refusal([&] { Replay(plan, {x}, {y.view()}); }), HasSubstr("output 0 (y)"));
    EXPECT_THAT(refusal([&] { Replay(plan, {x}, {x.view()}); }), HasSubstr("overlaps"));
    EXPECT_EQ(floats(plan({x})[0]), doubled(x));
  }
}

}  // namespace
}  // namespace polywell::test
