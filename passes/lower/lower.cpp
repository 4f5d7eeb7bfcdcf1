#include "passes/lower/lower.h"

#include <algorithm>
#include <limits>

#include "passes/lower/context.h"
#include "passes/lower/shared_tile.h"
#include "passes/lower/sweeps.h"

namespace polywell::passes {
namespace {

using namespace ir;

/// Runs a pointwise nest whose accesses are contiguous in two different layouts.
void lower_transposed(Context& context, const LoopNest& nest, const Schedule& schedule) {
  KernelBuilder& b = context.builder;
  const Transposition& transposition = *schedule.transposition;
  Tile main(context, nest, schedule.layout);
  Tile other(context, nest, transposition.layout);
  const auto all_copies = [](Tile& tile) {
    return tile.coordinates().copies(tile.coordinates().dimensions_of(Span::Full));
  };
  const auto vectors_of = [&](Tile& tile, int value) {
    std::vector<ValueId> vectors;
    for (const Copy copy : all_copies(tile)) vectors.push_back(tile.value(value, copy));
    return vectors;
  };
  const auto synchronize = [&] {
    if (schedule.layout.count(Level::Thread) > 1) b.perform(Opcode::BlockBarrier);
  };

  for (const Lookahead& ahead : schedule.lookaheads) {
    (ahead.is_transposed ? other : main).look_ahead(ahead);
  }
  b.comment("Load, each tensor along its own contiguous axis.");
  for (const int load : transposition.loads) vectors_of(other, load);
  for (const int value : live_values(nest)) {
    const bool is_direct = nest[value].kind == LoopNest::Value::Kind::Load &&
                           nest[value].operands.empty() &&
                           std::ranges::count(transposition.loads, value) == 0;
    if (is_direct) vectors_of(main, value);
  }
  std::vector<SharedTile> tiles;
  b.comment("Change the layout through shared memory.");
  for (const int load : transposition.loads) {
    tiles.emplace_back(context, nest[load].dtype, other.coordinates(), main.coordinates())
        .write(vectors_of(other, load));
  }
  if (!tiles.empty()) synchronize();
  for (size_t k = 0; k < tiles.size(); ++k) {
    const std::vector<ValueId> vectors = tiles[k].read();
    for (const Copy copy : all_copies(main)) {
      main.define(transposition.loads[k], copy, vectors[copy]);
    }
  }

  b.comment("Compute and store.");
  tiles.clear();
  for (const LoopNest::Store& store : nest.stores) vectors_of(main, store.value);
  for (int k = 0; k < std::ssize(nest.stores); ++k) {
    const LoopNest::Store& store = nest.stores[k];
    const std::vector<ValueId> vectors = vectors_of(main, store.value);
    if (std::ranges::count(transposition.stores, k) > 0) {
      tiles.emplace_back(context, nest[store.value].dtype, main.coordinates(), other.coordinates())
          .write(vectors);
    } else {
      for (const Copy copy : all_copies(main)) main.store(store, copy, vectors[copy]);
    }
  }
  if (!tiles.empty()) synchronize();
  for (size_t k = 0; k < tiles.size(); ++k) {
    const std::vector<ValueId> vectors = tiles[k].read();
    for (const Copy copy : all_copies(other)) {
      other.store(nest.stores[transposition.stores[k]], copy, vectors[copy]);
    }
  }
}

struct Attempt : Lowered {
  std::vector<Expr> magnitudes;
};

Attempt lower_with(DType index_type, Program& program, const LoopNest& nest,
                   const Schedule& schedule, const Target& target) {
  Context context(program, target, index_type);
  for (const LoopNest::Store& store : nest.stores) context.written.push_back(store.buffer);
  context.uncached = schedule.uncached;
  if (schedule.transposition) {
    lower_transposed(context, nest, schedule);
  } else {
    lower_sweeps(context, nest, schedule);
  }

  Attempt attempt{{std::move(context.builder).finish(), std::move(context.sequel)},
                  context.indices.magnitudes()};
  Kernel& kernel = attempt.bound.kernel;
  kernel.scheduler = schedule.strategy;
  kernel.threads = schedule.layout.count(Level::Thread);
  if (target.kind == Target::Kind::Cuda) kernel.cluster = schedule.layout.count(Level::Cluster);
  kernel.cooperative = context.cooperative;

  Launch& launch = attempt.bound.launch;
  launch.blocks = schedule.layout.blocks();
  launch.semaphore_slots = context.semaphore_slots.constant().value_or(kMaxSemaphoreSlots);
  launch.work = 1;
  for (const LoopNest::Axis& axis : nest.axes) launch.work = launch.work * axis.extent;
  return attempt;
}

}  // namespace

Lowered lower(Program& program, const LoopNest& nest, const Schedule& schedule,
              const Target& target) {
  // The margin keeps the largest i32 free, as the position of no element.
  constexpr int64_t kLimit = std::numeric_limits<int32_t>::max() - 1;
  constexpr std::string_view kReason = "every offset fits in 32 bits";
  Sizes& sizes = program.graph.sizes;
  const size_t buffers = program.buffers.size();

  Attempt narrow = lower_with(i32, program, nest, schedule, target);
  Expr largest = 0;
  for (const Expr& magnitude : narrow.magnitudes) largest = max(largest, magnitude);
  if (!largest.constant()) largest = sizes.opaque("largest_offset", largest);
  if (sizes.example(largest) <= kLimit) {
    sizes.at_most(largest, kLimit, kReason);
    return narrow;
  }
  sizes.prefer_at_most(largest, kLimit, kReason);
  program.buffers.resize(buffers);
  return lower_with(i64, program, nest, schedule, target);
}

}  // namespace polywell::passes
