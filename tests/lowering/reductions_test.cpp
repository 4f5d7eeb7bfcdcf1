#include <gmock/gmock.h>

#include <algorithm>

#include "ir/nest/phases.h"
#include "tests/lowering/check_nest.h"
#include "tests/lowering/random_layouts.h"

namespace polywell::test {
namespace {

using namespace ir;

/// Few distinct values, so that an argmax meets ties.
constexpr int kInputBits = 5;

/// Up to three reductions. Each takes the input (side by side), the result before it (nested), or
/// both (chained).
NestSketch draw_nest(Dice& dice, const Space& space) {
  NestSketch sketch(space.extents);
  const AxisSet all = space.all_axes();
  const DType dtype = dice.pick({i32, f32, f64});
  const int input = sketch.load(dtype, all);
  const auto with_input = [&](int value) {
    return sketch.map(ScalarOp::Add, input, sketch.low_bits(value, dtype));
  };
  int result = input;
  AxisSet kept = all;
  for (int count = 1 + dice.below(3); count > 0; --count) {
    const bool is_nested = kept != 0 && dice.one_in(2);
    const bool is_chained = !is_nested && result != input && dice.one_in(2);
    if (result != input && (!(is_nested || is_chained) || dice.one_in(2)))
      sketch.store(result, kept);
    const int operand = is_nested ? result : is_chained ? with_input(result) : input;
    const AxisSet axes = is_nested ? kept : all;
    const AxisSet over = draw_axes(dice, space, axes);
    const Combiner combiner = dice.pick({Combiner::Sum, Combiner::Max, Combiner::ArgMax});
    kept = axes & ~over;
    result = sketch.reduce(combiner, operand, kept, over);
    if (finds_position(combiner)) result = sketch.cast(sketch.position_found_by(result), dtype);
  }
  sketch.store(result, kept);
  if (dice.one_in(4)) sketch.store(with_input(result), all);
  if (dice.one_in(4))
    sketch.overwrite(input, dice.one_in(2) ? with_input(result) : with_input(input));
  return sketch;
}

/// Lists in a second layout the stores that need a staged value.
void store_in_second_layout(Schedule& schedule, const LoopNest& nest) {
  Stage stage{.layout = 1};
  for (int store = 0; store < std::ssize(nest.stores); ++store) {
    const auto is_staged = [&](int value) { return schedule.stage_of(value) != nullptr; };
    if (std::ranges::any_of(needed_by(nest, {nest.stores[store].value}), is_staged)) {
      stage.stores.push_back(store);
    }
  }
  schedule.stages.push_back(stage);
}

/// The results stay in the one layout, or go to another by way of a home.
Schedule draw_schedule(Dice& dice, const Space& space, const LoopNest& nest, Device device) {
  Schedule schedule{.layouts = {draw_layout(dice, space, device)}};
  if (space.groups.size() > 1 && dice.one_in(8)) shift_rows(schedule.layouts[0], nest);
  if (dice.one_in(2)) return schedule;
  Stage stage{.home = dice.pick({Home::Registers, Home::Shared, Home::Workspace, Home::Workspace})};
  for (int value = 0; value < std::ssize(nest.values); ++value) {
    if (nest[value].is<Reduction>() && !dice.one_in(3)) stage.values.push_back(value);
  }
  schedule.stages.push_back(stage);
  if (stage.home != Home::Workspace) {
    schedule.layouts[0] = without_gaps(schedule.layouts[0]);
    schedule.layouts.push_back(draw_other_layout(dice, schedule.layouts[0]));
  } else if (dice.one_in(4)) {
    return schedule;
  } else {
    schedule.layouts.push_back(draw_layout(dice, space, device));
  }
  store_in_second_layout(schedule, nest);
  return schedule;
}

/// Any value in any home, and any store in any of three layouts of one tile.
Schedule draw_scattered_schedule(Dice& dice, const Space& space, const LoopNest& nest,
                                 Device device) {
  const Layout first = without_gaps(draw_layout(dice, space, device));
  Schedule schedule{
      .layouts = {first, draw_other_layout(dice, first), draw_other_layout(dice, first)}};
  for (int value = 0; value < std::ssize(nest.values); ++value) {
    if (!dice.one_in(3)) continue;
    const bool leaves_shares = nest[value].is<Reduction>() && dice.one_in(4);
    schedule.stages.push_back(
        {.layout = dice.below(3),
         .values = {value},
         .home = leaves_shares ? Home::Workspace : dice.pick({Home::Registers, Home::Shared}),
         .depth = dice.pick({1, 1, 2, 4, 5})});
  }
  for (int store = 0; store < std::ssize(nest.stores); ++store) {
    schedule.stages.push_back({.layout = dice.below(3), .stores = {store}});
  }
  return schedule;
}

bool has_job(const Schedule& schedule, const LoopNest& nest,
             const std::function<bool(const Job&)>& test) {
  return std::ranges::any_of(phases_of(nest, schedule), [&](const Phase& phase) {
    return std::ranges::any_of(phase.jobs, test);
  });
}

/// A CPU's tasks cannot wait for each other.
bool can_run(const Schedule& schedule, const LoopNest& nest, Device device) {
  const auto has_blocks_meet = [&](const Job& job) {
    return !job.leaves_shares &&
           digits_in(schedule.layouts[job.layout].block_digits(), job.over) != 0;
  };
  return is_legal(schedule, nest) &&
         (device != Device::cpu() || !has_job(schedule, nest, has_blocks_meet));
}

NestOutcome check_reductions(int seed, decltype(draw_schedule)& draw) {
  SCOPED_TRACE(testing::Message() << "seed " << seed);
  Dice dice(seed);
  const Device device = draw_device(dice);
  const Space space = draw_space(dice);
  const NestSketch sketch = draw_nest(dice, space);
  Schedule schedule;
  do {
    schedule = draw(dice, space, sketch.nest, device);
  } while (!can_run(schedule, sketch.nest, device));
  return check_nest(sketch, schedule, device, kInputBits);
}

/// Too few layouts have such a state for the other draws to meet one.
void check_state_that_outgrows_registers(int seed) {
  SCOPED_TRACE(testing::Message() << "seed " << seed);
  Dice dice(seed);
  const Device device = draw_device(dice);
  while (true) {
    const Space space = draw_space(dice);
    const NestSketch sketch = draw_nest(dice, space);
    const Schedule schedule = draw_schedule(dice, space, sketch.nest, device);
    if (can_run(schedule, sketch.nest, device) &&
        has_job(schedule, sketch.nest, &Job::outgrows_registers)) {
      check_nest(sketch, schedule, device, kInputBits);
      return;
    }
  }
}

TEST(Reductions, AreExactUnderAnyLayout) {
  std::set<Opcode> opcodes;
  int most_launches = 0;
  for (int seed = 0; seed < 60; ++seed) {
    NestOutcome outcome = check_reductions(seed, draw_schedule);
    opcodes.merge(outcome.opcodes);
    most_launches = std::max(most_launches, outcome.launches);
  }
  using enum Opcode;
  EXPECT_THAT(opcodes, testing::IsSupersetOf(
                           {Fold, Loop, Shuffle, BlockBarrier, LoadPeer, GridArrive, GridBarrier}));
  EXPECT_GT(most_launches, 1);
}

TEST(Reductions, AreExactWhereverValuesAreStaged) {
  for (int seed = 0; seed < 40; ++seed) check_reductions(seed, draw_scattered_schedule);
}

TEST(Reductions, AreExactWhereTheirStatesRunInTheWorkspace) {
  for (int seed = 0; seed < 10; ++seed) check_state_that_outgrows_registers(seed);
}

TEST(Reductions, LeaveSharesFromWhicheverBlockArrivesLast) {
  NestSketch sketch({2, 96});
  const int sum =
      sketch.reduce(Combiner::Sum, sketch.load(i32, only(0) | only(1)), only(0), only(1));
  const int largest = sketch.reduce(Combiner::Max, sum, 0, only(0));
  const Layout layout = {{Dimension{{1}}.then(Level::Thread, 32).then(Level::Grid, 3),
                          Dimension{{0}}.then(Level::Grid, 2)}};
  const Layout one_thread;
  const Schedule schedule{.layouts = {layout, one_thread},
                          .stages = {{.values = {largest}, .home = Home::Workspace},
                                     {.layout = 1, .stores = {sketch.store(largest, 0)}}}};
  EXPECT_TRUE(
      check_nest(sketch, schedule, Device::simulator(), kInputBits).uses(Opcode::GridArrive));
}

using LongReductions = testing::TestWithParam<int>;
TEST_P(LongReductions, AreExactUnderAnyLayout) { check_reductions(GetParam(), draw_schedule); }
TEST_P(LongReductions, AreExactWhereverValuesAreStaged) {
  check_reductions(GetParam(), draw_scattered_schedule);
}
TEST_P(LongReductions, AreExactWhereTheirStatesRunInTheWorkspace) {
  check_state_that_outgrows_registers(GetParam());
}
INSTANTIATE_TEST_SUITE_P(Seeds, LongReductions, testing::Range(100, 1100));

}  // namespace
}  // namespace polywell::test
