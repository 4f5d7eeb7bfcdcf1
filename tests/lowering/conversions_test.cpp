#include <gmock/gmock.h>

#include "ir/nest/phases.h"
#include "tests/lowering/check_nest.h"
#include "tests/lowering/random_layouts.h"

namespace polywell::test {
namespace {

using namespace ir;

struct Case {
  NestSketch sketch;
  Schedule schedule;
};

/// Flattens the first dimension into the second, if a tile has all of it and no more.
Layout with_whole_rows_joined(Layout layout, const Shape& extents) {
  std::vector<Dimension>& dimensions = layout.dimensions;
  const Dimension row = dimensions[0];
  if (dimensions.size() == 1 || dimensions[1].axes.empty() || extent_of(extents, row) != row.tile())
    return layout;
  dimensions.erase(dimensions.begin());
  dimensions[0].axes.insert(dimensions[0].axes.end(), row.axes.begin(), row.axes.end());
  dimensions[0].digits.insert(dimensions[0].digits.begin(), row.digits.begin(), row.digits.end());
  return layout;
}

/// One or two values, made in the first layout and stored in the second. A sum of a value that is
/// then added to it calls for a second sweep.
Case draw_case(Dice& dice, Device device) {
  const Space space = draw_space(dice);
  const AxisSet all = space.all_axes();
  const Layout first = without_gaps(draw_layout(dice, space, device));
  NestSketch sketch(space.extents);
  Schedule schedule{.layouts = {first, draw_other_layout(dice, first)}};
  if (dice.one_in(2)) {
    Layout& either = schedule.layouts[dice.below(2)];
    either = draw_other_layout(dice, with_whole_rows_joined(either, space.extents));
  }
  Stage results{.layout = 1};
  for (int count = dice.pick({1, 1, 2}); count > 0; --count) {
    const AxisSet axes = dice.one_in(2) ? all : draw_axes(dice, space, all);
    const DType dtype = dice.pick({boolean, u8, f16, i16, f32, i32, f64, i64});
    int value = sketch.load(dtype, axes);
    if (dice.one_in(5)) sketch.overwrite(value, sketch.literal(dtype, 1));
    if (dice.one_in(5)) value = sketch.low_bits(value, dtype);
    schedule.stages.push_back({.values = {value},
                               .home = dice.pick({Home::Registers, Home::Shared}),
                               .depth = 1 + dice.below(4)});
    results.stores.push_back(sketch.store(value, dice.one_in(2) ? all : axes));
    if (dice.one_in(5)) sketch.store(value, axes);

    const AxisSet over = draw_axes(dice, space, axes);
    if (dice.one_in(2) && digits_in(first.block_digits(), first.dimensions_of(over)) == 0) {
      const int term = sketch.low_bits(value, i32);
      const int sum = sketch.reduce(Combiner::Sum, term, axes & ~over, over);
      results.stores.push_back(sketch.store(sketch.map(ScalarOp::Add, term, sum), axes));
    }
  }
  schedule.stages.push_back(results);
  return {sketch, schedule};
}

/// Gives the ways by which the values went.
std::set<std::string> check_conversions(int seed) {
  SCOPED_TRACE(testing::Message() << "seed " << seed);
  Dice dice(seed);
  const Device device = draw_device(dice);
  Case drawn = draw_case(dice, device);
  while (!is_legal(drawn.schedule, drawn.sketch.nest)) drawn = draw_case(dice, device);
  const NestOutcome outcome = check_nest(drawn.sketch, drawn.schedule, device);

  if (drawn.schedule.layouts[0].count(Level::Thread) == 1) return {};
  std::set<std::string> ways;
  if (outcome.uses(Opcode::ShuffleFrom)) ways.insert("shuffles");
  // A sum between warps has shared memory of its own.
  if (outcome.shared_bytes > 0 && std::ranges::max(reductions_before(drawn.sketch.nest)) == 0) {
    ways.insert("shared memory");
  }
  if (outcome.shared_bytes == 0 && ways.empty()) ways.insert("renaming");
  if (outcome.uses(Opcode::CopyAsync)) ways.insert("asynchronous copies");
  return ways;
}

TEST(Conversions, MoveEachElementToItsPlace) {
  std::set<std::string> ways;
  for (int seed = 0; seed < 80; ++seed) ways.merge(check_conversions(seed));
  EXPECT_THAT(ways, testing::UnorderedElementsAre("renaming", "shuffles", "shared memory",
                                                  "asynchronous copies"));
}

TEST(Conversions, RenameALoadThatRunsAheadAnewInEachSweep) {
  NestSketch sketch({16});
  const int x = sketch.load(i32, only(0));
  const int sum = sketch.reduce(Combiner::Sum, x, 0, only(0));
  const int store = sketch.store(sketch.map(ScalarOp::Add, x, sum), only(0));
  const Layout layout = {{Dimension{{0}}.then(Level::Thread, 2).then(Level::Serial, 8)}};
  check_nest(sketch,
             {.layouts = {layout, layout},
              .stages = {{.values = {x}, .depth = 2}, {.layout = 1, .stores = {store}}}},
             Device::simulator(), 10);
}

using LongConversions = testing::TestWithParam<int>;
TEST_P(LongConversions, MoveEachElementToItsPlace) { check_conversions(GetParam()); }
INSTANTIATE_TEST_SUITE_P(Seeds, LongConversions, testing::Range(100, 1100));

}  // namespace
}  // namespace polywell::test
