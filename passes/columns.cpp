#include "passes/columns.h"

#include <algorithm>

#include "passes/sweeps.h"

namespace polywell::passes {
namespace {

using namespace ir;
using Kind = LoopNest::Value::Kind;

constexpr int kColumnDimension = 0;
constexpr int kRowDimension = 1;

}  // namespace

ColumnReductions::ColumnReductions(Lowering& lowering, const LoopNest& nest,
                                   const Schedule& schedule, Tile& tile)
    : lowering_(lowering), nest_(nest), schedule_(schedule), tile_(tile) {
  for (const int value : live_values(nest)) {
    const LoopNest::Value& reduction = nest[value];
    if (reduction.kind != Kind::Reduce || reduction.span != Span::Column) continue;
    const Accumulator accumulator(lowering.builder, nest, value);
    for (const Copy copy : tile.copies_of(value)) {
      running_.push_back(
          {value,
           copy,
           {accumulator, accumulator.identity(tile.coordinates().lanes(), false), "column"}});
    }
  }
}

void ColumnReductions::begin(bool in_loop) {
  if (!in_loop) return;
  for (Running& running : running_) {
    running.carried = lowering_.builder.carry(running.partial.state[0]);
    running.partial.state = {lowering_.builder.label(*running.carried, running.partial.name)};
  }
}

void ColumnReductions::end() {
  for (Running& running : running_) {
    if (!running.carried) continue;
    lowering_.builder.set_next(*running.carried, running.partial.state[0]);
    running.partial.state = {*running.carried};
  }
}

void ColumnReductions::add(const std::vector<int>& reductions) {
  const Coordinates& at = tile_.coordinates();
  const DimensionSet rows = at.dimensions_of(Span::Row);
  for (Running& running : running_) {
    if (std::ranges::count(reductions, running.reduction) == 0) continue;
    Partial& partial = running.partial;
    for (const Copy row : at.copies(rows)) {
      const ValueId value = tile_.value(nest_[running.reduction].operands[0], running.copy + row);
      State merged = {partial.accumulator.add(partial.state[0], value)};
      // Choosing afterwards lets the merge become one predicated instruction.
      if (const std::optional<ValueId> valid = tile_.test(at.bounds(rows, row))) {
        merged = {lowering_.builder.map(ScalarOp::Where, {*valid, merged[0], partial.state[0]})};
      }
      partial.state = std::move(merged);
    }
  }
}

void ColumnReductions::finish() {
  if (running_.empty()) return;
  KernelBuilder& b = lowering_.builder;
  const Coordinates& at = tile_.coordinates();
  const Expr blocks = at.layout().blocks();

  // The second nest keeps the columns, and reduces a new axis that runs over the blocks.
  LoopNest second{nest_.axes, nest_.values, {}};
  for (LoopNest::Axis& axis : second.axes) axis.reduced = !axis.reduced;
  second.axes.push_back({blocks, true});
  const int block_axis = std::ssize(second.axes) - 1;
  Expr column = 0;
  Expr columns = 1;
  for (const int axis : at.layout().dimensions[kColumnDimension].axes) {
    column = column * nest_.axes[axis].extent + nest_.variable(axis);
    columns = columns * nest_.axes[axis].extent;
  }

  b.comment("Publish this block's share of each column.");
  Exchange exchange(lowering_, at, kRowDimension);
  for (Running& running : running_) {
    LoopNest::Value& reduction = second.values[running.reduction];
    LoopNest::Value& input = second.values[reduction.operands[0]];
    if (running.copy == 0) {
      // The operand belongs to this reduction alone, so a load of the workspace can replace it.
      input = {.kind = Kind::Load,
               .dtype = reduction.dtype,
               .expr = second.variable(block_axis) * columns + column,
               .buffer = lowering_.add_workspace(reduction.dtype, blocks * columns)};
      reduction.span = Span::Row;
    }
    const int mark = b.shared_mark();
    exchange.across_threads({&running.partial, 1});
    tile_.store({.buffer = input.buffer,
                 .offset = at.block() * columns + column,
                 .mask = {exchange.is_first_thread()},
                 .span = Span::Column},
                running.copy, running.partial.state[0]);
    if (b.shared_mark() != mark) b.perform(Opcode::BlockBarrier);
    b.release_shared(mark);
  }
  lowering_.cooperative = true;
  lowering_.semaphore_slots = 1;
  b.perform(Opcode::GridBarrier,
            {lowering_.semaphores(), b.index_constant(0), lowering_.indices.lower(blocks)});

  b.comment("Finish the columns.");
  for (LoopNest::Store store : nest_.stores) {
    if (store.span != Span::Column) continue;
    store.span = Span::Row;
    second.stores.push_back(std::move(store));
  }
  Schedule schedule{.layout = *schedule_.column_finish};
  for (Dimension& dimension : schedule.layout.dimensions) {
    if (dimension.reduced) dimension.axes = {block_axis};
  }
  lower_sweeps(lowering_, second, schedule);
}

}  // namespace polywell::passes
