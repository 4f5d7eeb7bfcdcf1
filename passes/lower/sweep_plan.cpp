#include "passes/lower/sweep_plan.h"

#include <algorithm>

namespace polywell::passes {
namespace {

using namespace ir;
using Kind = LoopNest::Value::Kind;

bool share_state(const LoopNest::Value& a, const LoopNest::Value& b) {
  return a.fold == b.fold && a.operands == b.operands;
}

}  // namespace

std::vector<Sweep> plan_sweeps(const LoopNest& nest) {
  const std::vector<int> ready = sweeps_before(nest);
  const std::vector<int> live = live_values(nest);
  std::vector<Sweep> sweeps;
  const auto sweep = [&](int number) -> Sweep& {
    if (number >= std::ssize(sweeps)) sweeps.resize(number + 1);
    return sweeps[number];
  };
  for (const int value : live) {
    if (nest[value].kind != Kind::Reduce) continue;
    Sweep& own = sweep(ready[value] - 1);
    if (nest[value].span == Span::Column) {
      own.column_reductions.push_back(value);
      continue;
    }
    const auto same = std::ranges::find_if(own.reductions, [&](const std::vector<int>& parts) {
      return share_state(nest[parts[0]], nest[value]);
    });
    (same == own.reductions.end() ? own.reductions.emplace_back() : *same).push_back(value);
  }
  for (const LoopNest::Store& store : nest.stores) {
    if (store.span == Span::Full) sweep(ready[store.value]);
  }
  for (const LoopNest::Store& store : nest.stores) {
    // An input is overwritten only after the last sweep that might read it again.
    const bool is_update = std::ranges::any_of(live, [&](int value) {
      return nest[value].kind == Kind::Load && nest[value].buffer == store.buffer;
    });
    if (store.span != Span::Full) continue;
    (is_update ? sweeps.back() : sweeps[ready[store.value]]).stores.push_back(&store);
  }

  for (Sweep& own : sweeps) {
    std::vector<int> roots;
    const auto feed = [&](int reduction) {
      std::ranges::copy(nest[reduction].operands, std::back_inserter(roots));
    };
    for (const std::vector<int>& parts : own.reductions) feed(parts[0]);
    std::ranges::for_each(own.column_reductions, feed);
    for (const LoopNest::Store* store : own.stores) roots.push_back(store->value);
    own.values =
        needed_by(nest, roots, [&](int value) { return nest[value].kind == Kind::Reduce; });
    std::ranges::copy_if(own.values, std::back_inserter(own.loads),
                         [&](int value) { return nest[value].kind == Kind::Load; });
  }
  return sweeps;
}

}  // namespace polywell::passes
