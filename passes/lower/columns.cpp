#include "passes/lower/columns.h"

#include <algorithm>

#include "passes/lower/sweeps.h"

namespace polywell::passes {
namespace {

using namespace ir;
using Kind = LoopNest::Value::Kind;

constexpr int kColumnDimension = 0;
constexpr int kRowDimension = 1;

}  // namespace

ColumnReductions::ColumnReductions(Context& context, const LoopNest& nest, const Schedule& schedule,
                                   Tile& tile)
    : context_(context),
      b_(context.builder),
      nest_(nest),
      schedule_(schedule),
      tile_(tile),
      at_(tile.coordinates()) {
  for (const int value : live_values(nest)) {
    if (nest[value].kind != Kind::Reduce || nest[value].span != Span::Column) continue;
    if (running_.empty()) {
      const Dimension& columns = schedule.layout.dimensions[kColumnDimension];
      for (const int axis : columns.axes) {
        column_ = column_ * nest.axes[axis].extent + nest.variable(axis);
      }
      // Shares that are updated in place are padded to whole tiles, and need no mask.
      share_stride_ = schedule.column_finish ? extent_of(nest, columns)
                                             : columns.extent(Level::Serial) * columns.tile();
    }
    const Accumulator accumulator(b_, nest, value);
    const BufferId shares =
        context.add_workspace(nest[value].dtype, schedule.layout.blocks() * share_stride_);
    for (const Copy copy : tile.copies_of(value)) {
      running_.push_back(
          {value, shares, copy, {accumulator, accumulator.identity(at_.lanes(), false), "column"}});
    }
  }
}

void ColumnReductions::begin(const Expr& iteration) {
  iteration_ = iteration;
  if (iteration == 0 || !schedule_.column_finish) return;
  for (Running& running : running_) {
    running.carried = b_.carry(running.partial.state[0]);
    running.partial.state = {b_.label(*running.carried, running.partial.name)};
  }
}

void ColumnReductions::end() {
  for (Running& running : running_) {
    if (!running.carried) continue;
    b_.set_next(*running.carried, running.partial.state[0]);
    running.partial.state = {*running.carried};
  }
}

ValueId ColumnReductions::add_rows(const Running& running, ValueId total) {
  const DimensionSet rows = at_.dimensions_of(Span::Row);
  for (const Copy row : at_.copies(rows)) {
    const ValueId value = tile_.value(nest_[running.reduction].operands[0], running.copy + row);
    const ValueId merged = running.partial.accumulator.add(total, value);
    // Choosing afterwards lets the merge become one predicated instruction.
    const std::optional<ValueId> valid = tile_.test(at_.bounds(rows, row));
    total = valid ? b_.map(ScalarOp::Where, {*valid, merged, total}) : merged;
  }
  return total;
}

void ColumnReductions::add(const std::vector<int>& reductions) {
  for (Running& running : running_) {
    if (std::ranges::count(reductions, running.reduction) == 0) continue;
    ValueId& total = running.partial.state[0];
    if (schedule_.column_finish) {
      total = add_rows(running, total);
      continue;
    }
    const ValueId shares = context_.pointer(running.shares);
    const ValueId offset = context_.indices.lower(
        at_.block() * share_stride_ + at_lane(at_.position(kColumnDimension, running.copy), 0));
    const ValueId has_begun = context_.indices.test({iteration_ - 1});
    const ValueId so_far = b_.emit(Opcode::Load, b_.type(total), {shares, offset});
    b_.perform(
        Opcode::Store,
        {shares, offset, add_rows(running, b_.map(ScalarOp::Where, {has_begun, so_far, total}))});
  }
}

void ColumnReductions::publish() {
  b_.comment("Publish this block's share of each column.");
  Exchange exchange(context_, at_, kRowDimension);
  for (Running& running : running_) {
    const int mark = b_.shared_mark();
    exchange.across_threads({&running.partial, 1});
    tile_.store({.buffer = running.shares,
                 .offset = at_.block() * share_stride_ + column_,
                 .mask = {exchange.is_first_thread()},
                 .span = Span::Column},
                running.copy, running.partial.state[0]);
    if (b_.shared_mark() != mark) b_.perform(Opcode::BlockBarrier);
    b_.release_shared(mark);
  }
}

/// Keeps the columns, and reduces a last axis that runs over the blocks.
LoopNest ColumnReductions::second_nest() const {
  LoopNest second{nest_.axes, nest_.values, {}};
  for (LoopNest::Axis& axis : second.axes) axis = {axis.reduced ? axis.extent : 1, !axis.reduced};
  second.axes.push_back({at_.layout().blocks(), true});
  for (const Running& running : running_) {
    LoopNest::Value& reduction = second.values[running.reduction];
    reduction.span = Span::Row;
    // The operand belongs to this reduction alone, so a load of the shares can replace it.
    second.values[reduction.operands[0]] = {
        .kind = Kind::Load,
        .dtype = reduction.dtype,
        .expr = second.variable(std::ssize(nest_.axes)) * share_stride_ + column_,
        .buffer = running.shares};
  }
  for (LoopNest::Store store : nest_.stores) {
    if (store.span != Span::Column) continue;
    store.span = Span::Row;
    second.stores.push_back(std::move(store));
  }
  return second;
}

void ColumnReductions::finish() {
  if (running_.empty()) return;
  if (!schedule_.column_finish) {
    context_.sequel = second_nest();
    return;
  }
  publish();
  context_.cooperative = true;
  context_.semaphore_slots = 1;
  b_.perform(Opcode::GridBarrier, {context_.semaphores(), b_.index_constant(0),
                                   context_.indices.lower(at_.layout().blocks())});

  b_.comment("Finish the columns.");
  Schedule schedule{.layout = *schedule_.column_finish};
  for (Dimension& dimension : schedule.layout.dimensions) {
    if (dimension.reduced) dimension.axes = {static_cast<int>(nest_.axes.size())};
  }
  lower_sweeps(context_, second_nest(), schedule);
}

}  // namespace polywell::passes
