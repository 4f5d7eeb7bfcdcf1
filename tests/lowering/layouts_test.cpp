#include <gtest/gtest.h>

#include "tests/lowering/check_nest.h"
#include "tests/lowering/random_layouts.h"

namespace polywell::test {
namespace {

using namespace ir;

/// An update in place shows a second visit: as a race, or as a sum that is too large.
void check_visits(int seed) {
  SCOPED_TRACE(testing::Message() << "seed " << seed);
  Dice dice(seed);
  const Device device = draw_device(dice);
  const Space space = draw_space(dice);
  NestSketch sketch(space.extents);
  Layout layout = draw_layout(dice, space, device);
  const bool is_shifted = space.groups.size() > 1 && dice.one_in(6);
  if (is_shifted) shift_rows(layout, sketch.nest);

  const AxisSet all = space.all_axes();
  for (const AxisSet axes : {all, is_shifted ? all : draw_axes(dice, space, all)}) {
    const DType dtype = dice.pick({i16, i32, f32, i64});
    const int count = sketch.load(dtype, axes);
    sketch.overwrite(count, sketch.map(ScalarOp::Add, count, sketch.literal(dtype, 1)));
  }
  sketch.store(sketch.position(all), all);
  check_nest(sketch, {.layouts = {layout}}, device, 10);
}

TEST(Layouts, VisitEachPointOnce) {
  for (int seed = 0; seed < 60; ++seed) check_visits(seed);
}

using LongLayouts = testing::TestWithParam<int>;
TEST_P(LongLayouts, VisitEachPointOnce) { check_visits(GetParam()); }
INSTANTIATE_TEST_SUITE_P(Seeds, LongLayouts, testing::Range(100, 1100));

}  // namespace
}  // namespace polywell::test
