#include "passes/lower/peaks.h"

#include <algorithm>
#include <bit>

#include "passes/lower/accumulator.h"

namespace polywell::passes {

using namespace ir;
using enum ScalarOp;

Peaks::Peaks(KernelContext& context, const LoopNest& nest, const Schedule& schedule,
             const Phase& phase, Block& block)
    : b_(context.builder), nest_(nest), block_(block) {
  for (const Job& job : phase.jobs) {
    if (job.kind != Job::Kind::Reduce || !nest[job.id].as<Reduction>()->is_weighted()) continue;
    const int x = nest[job.id].operands[1];
    const int weight = *std::ranges::find_if(
        job.values, [&](int id) { return nest[id].is<Weight>() && nest[id].operands[0] == x; });
    const Stage* stage = schedule.stage_of(weight);
    const Weighing weighing{
        job.id, weight, stage != nullptr ? stage->layout : std::countr_zero(phase.used_in[weight]),
        varying_axes(nest)[x] & nest[job.id].as<Reduction>()->axes};
    by_x_.try_emplace(x, weighing).first->second.is_on_cores |=
        schedule.on_cores(job.id) != nullptr;
  }
}

Peaks::Row& Peaks::row_of(const Job& job, Copy copy) {
  Weighing& weighing = weighing_of(job);
  const Coordinates& at = block_.tile(job.layout).coordinates();
  const DimensionSet dimensions = at.dimensions_of(weighing.kept);
  const std::vector<Copy> copies = at.copies(dimensions);
  weighing.rows.resize(copies.size());
  return weighing.rows[std::ranges::find(copies, at.restrict(copy, dimensions)) - copies.begin()];
}

ValueId Peaks::carry(const Job& job, Copy copy) {
  Row& row = row_of(job, copy);
  if (row.before < 0) {
    const Coordinates& at = block_.tile(job.layout).coordinates();
    const int lanes = at.lanes_along(at.dimensions_of(weighing_of(job).kept));
    const Number lowest = identity_of(Combiner::Max, nest_[job.id].dtype);
    row.before = b_.label(b_.carry(b_.constant(lowest, lanes)), "peak");
  }
  return row.before;
}

void Peaks::advance(int x) {
  Weighing& weighing = by_x_.at(x);
  Tile& tile = block_.tile(weighing.layout);
  if (tile.has(weighing.weight)) return;
  b_.comment("Weigh each element against its row's maximum so far.");
  const Coordinates& at = tile.coordinates();
  const DimensionSet over =
      at.dimensions_of(nest_[weighing.sum].as<Reduction>()->over) & tile.dimensions_of(x);
  const Accumulator sums(b_, nest_, weighing.sum);
  const ValueId lowest = b_.constant(identity_of(Combiner::Max, nest_[x].dtype));
  const int partners =
      weighing.is_on_cores ? at.layout().bits_of(Level::Thread, over) & kWarpBits : 0;

  const std::vector<Copy> rows = at.copies(at.dimensions_of(weighing.kept));
  weighing.rows.resize(rows.size());
  for (size_t r = 0; r < rows.size(); ++r) {
    std::map<Copy, ValueId> elements;
    std::optional<ValueId> top;
    for (const Copy column : at.copies(over)) {
      ValueId& element = elements[rows[r] + column] = tile.value(x, rows[r] + column);
      if (const auto valid = tile.test(at.bounds(over, rows[r] + column))) {
        element = b_.map(Where, {*valid, element, lowest});
      }
      top = top ? b_.map(Max, {*top, element}) : element;
    }
    Row& row = weighing.rows[r];
    row.now = at.lanes_along(over) > 1 ? b_.fold(Max, *top) : *top;
    for (const int bit : members_of(partners)) {
      row.now =
          b_.map(Max, {row.now, b_.emit(Opcode::Shuffle, b_.type(row.now), {row.now}, 1 << bit)});
    }
    if (row.before >= 0) {
      row.now = b_.map(Max, {row.before, row.now});
      row.decay = b_.label(sums.weight(sums.finite(row.before), row.now), "decay");
    }
    for (const auto& [copy, element] : elements) {
      tile.define(weighing.weight, copy, b_.label(sums.weight(element, row.now), "weight"));
    }
  }
}

ValueId Peaks::rescaled(const Job& job, Copy copy, ValueId sum) {
  const Row& row = row_of(job, copy);
  return row.before < 0 ? sum : b_.map(Mul, {sum, row.decay});
}

}  // namespace polywell::passes
