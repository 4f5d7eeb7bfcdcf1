#include "tests/lowering/check_nest.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "support/error.h"
#include "support/overloaded.h"
#include "tests/lowering/dice.h"

namespace polywell::test {
namespace {

using namespace ir;

/// Evaluates a sketch on integers, one value at a time, at every point where it may differ.
class PlainLoops {
 public:
  PlainLoops(const NestSketch& sketch, const Contents& before)
      : nest_(sketch.nest),
        before_(before),
        varying_(varying_axes(nest_)),
        point_(nest_.extents.size()) {}

  Contents run() {
    for (int id = 0; id < std::ssize(nest_.values); ++id) {
      results_.emplace_back();
      for_each_point(varying_[id], [&] { results_[id].push_back(compute(nest_[id])); });
    }
    Contents after = before_;
    for (const LoopNest::Store& store : nest_.stores) {
      for_each_point(store.axes, [&] {
        after[static_cast<int>(store.buffer)][at(store.offset)] = result_of(store.value).value;
      });
    }
    return after;
  }

 private:
  struct Result {
    int64_t value;
    int64_t position = 0;  ///< For ArgMax.
  };

  /// In row-major order.
  void for_each_point(AxisSet axes, const std::function<void()>& visit) {
    if (axes == 0) return visit();
    const int axis = std::countr_zero(axes);
    for (point_[axis] = 0; point_[axis] < nest_.extents[axis].offset(); ++point_[axis]) {
      for_each_point(axes & ~only(axis), visit);
    }
  }

  int64_t at(const Expr& expr) const {
    return evaluate(expr, [&](const Atom& axis) { return point_[axis.number]; });
  }

  Result result_of(int id) const {
    int64_t offset = 0;
    for (const int axis : members_of(varying_[id])) {
      offset = offset * nest_.extents[axis].offset() + point_[axis];
    }
    return results_[id][offset];
  }

  int64_t apply(ScalarOp op, const LoopNest::Value& value) const {
    const int64_t a = result_of(value.operands.front()).value;
    const int64_t b = result_of(value.operands.back()).value;
    switch (op) {
      case ScalarOp::Cast: return static_cast<int64_t>(Number::of_integer(value.dtype, a).value());
      case ScalarOp::Add: return a + b;
      case ScalarOp::And: return a & b;
      default: internal_error("plain loops lack this op");
    }
  }

  Result reduce(const Reduction& reduction, const std::vector<int>& operands) {
    const bool adds = reduction.monoid == &monoid_of(Combiner::Sum);
    std::optional<Result> total;
    for_each_point(reduction.over, [&] {
      const Result next{result_of(operands.front()).value, result_of(operands.back()).value};
      if (total && adds) {
        total->value += next.value;
      } else if (!total || next.value > total->value) {
        total = next;
      }
    });
    return *total;
  }

  Result compute(const LoopNest::Value& value) {
    return match(
        value.operation,
        [&](const Literal& literal) { return Result{int64_t(literal.number.value())}; },
        [&](const IndexValue& index) { return Result{at(index.index)}; },
        [&](const Load& load) {
          return Result{int64_t(before_[static_cast<int>(load.buffer)][at(load.offset)])};
        },
        [&](const Map& map) { return Result{apply(map.op, value)}; },
        [&](const Reduction& reduction) { return reduce(reduction, value.operands); },
        [&](const StatePart&) { return Result{result_of(value.operands[0]).position}; },
        [](const auto&) -> Result { internal_error("plain loops lack this operation"); });
  }

  const LoopNest& nest_;
  const Contents& before_;
  std::vector<AxisSet> varying_;
  std::vector<int64_t> point_;
  std::vector<std::vector<Result>> results_;
};

/// All that it takes to write the case down again.
std::string describe(const NestSketch& sketch, const Schedule& schedule, Device device) {
  const LoopNest& nest = sketch.nest;
  const std::vector<AxisSet> varying = varying_axes(nest);
  const auto axes = [](AxisSet set) {
    return fmt::format("{{{}}}", fmt::join(members_of(set), " "));
  };
  std::string text = fmt::format("{} on {}\n", to_string(nest.extents), device.target().name());
  for (int id = 0; id < std::ssize(nest.values); ++id) {
    const Reduction* reduction = nest[id].as<Reduction>();
    text += fmt::format("%{}: {}{} of ({})", id, name_of(nest[id].dtype), axes(varying[id]),
                        fmt::join(nest[id].operands, ", "));
    if (reduction != nullptr) {
      text += fmt::format(", {} over {}", reduction->monoid->name, axes(reduction->over));
    }
    if (const Stage* stage = schedule.stage_of(id)) {
      text += fmt::format(", in layout {}, home {}, depth {}", stage->layout + 1, int(stage->home),
                          stage->depth);
    }
    text += "\n";
  }
  for (int id = 0; id < std::ssize(nest.stores); ++id) {
    const LoopNest::Store& store = nest.stores[id];
    text += fmt::format("tensor {}{} = %{}, in layout {}\n", int(store.buffer), axes(store.axes),
                        store.value, schedule.layout_of_store(id) + 1);
  }
  return text + to_string(schedule, nest, Sizes());
}

}  // namespace

Contents draw_contents(const NestSketch& sketch, int bits) {
  Dice dice(bits);
  Contents contents;
  for (const auto& [dtype, axes] : sketch.tensors) {
    // A float's significand has at least half of its bits.
    const int own = size_of(dtype) * (is_floating(dtype) ? 4 : 8) - 1;
    const int64_t limit = int64_t{1} << std::min(bits, own);
    std::ranges::generate(contents.emplace_back(sketch.elements(axes)), [&, dtype = dtype] {
      if (dtype == boolean) return double(dice.below(2));
      return Number::of_integer(dtype, int64_t(dice.bits() % (2 * limit)) - limit).value();
    });
  }
  return contents;
}

NestOutcome check_nest(const NestSketch& sketch, const Schedule& schedule, Device device,
                       int bits) {
  SCOPED_TRACE(describe(sketch, schedule, device));
  const Contents before = draw_contents(sketch, bits);
  const Contents expected = PlainLoops(sketch, before).run();
  NestOutcome outcome;
  try {
    outcome = run_nest(sketch, schedule, device, before);
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
    return outcome;
  }
  for (size_t k = 0; k < expected.size(); ++k) {
    const auto [want, got] = std::ranges::mismatch(expected[k], outcome.contents[k]);
    EXPECT_TRUE(want == expected[k].end())
        << "element " << want - expected[k].begin() << " of tensor " << k << " is " << *got
        << ", not " << *want;
  }
  return outcome;
}

}  // namespace polywell::test
