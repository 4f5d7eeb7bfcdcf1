#include "passes/staging.h"

#include <algorithm>

namespace polywell::passes {

using namespace ir;

HeldLoads::HeldLoads(Lowering& lowering, const LoopNest& nest, const Schedule& schedule, Tile& tile)
    : lowering_(lowering),
      loads_(schedule.held),
      tile_(tile),
      slots_(schedule.held_iterations * schedule.layout.count(Level::Unroll) *
             schedule.layout.count(Level::Thread)) {
  for (const int load : loads_) {
    arrays_.push_back(lowering.builder.shared_array(
        nest[load].dtype, int64_t{slots_} * tile.coordinates().lanes(),
        lowering.program[nest[load].buffer].name + "_held"));
  }
}

Expr HeldLoads::slot(const Expr& iteration, Copy copy) const {
  const Coordinates& at = tile_.coordinates();
  return (iteration * at.layout().count(Level::Unroll) + copy) * at.layout().count(Level::Thread) +
         at.thread();
}

void HeldLoads::fill(const Expr& iteration) {
  for (size_t k = 0; k < loads_.size(); ++k) {
    for (const Copy copy : tile_.copies_of(loads_[k])) {
      tile_.load_into(loads_[k], copy, arrays_[k], slot(iteration, copy), slots_);
    }
  }
}

void HeldLoads::wait() {
  if (lowering_.target.has_async_copy()) lowering_.builder.perform(Opcode::WaitCopies);
}

void HeldLoads::read(const std::vector<int>& loads, const Expr& iteration) {
  for (size_t k = 0; k < loads_.size(); ++k) {
    if (std::ranges::count(loads, loads_[k]) == 0) continue;
    for (const Copy copy : tile_.copies_of(loads_[k])) {
      tile_.define(loads_[k], copy,
                   lowering_.load_slot(arrays_[k], slot(iteration, copy), slots_,
                                       tile_.coordinates().lanes()));
    }
  }
}

Prefetch::Prefetch(Lowering& lowering, const LoopNest& nest, Tile& tile,
                   const std::vector<int>& loads)
    : b_(lowering.builder), tile_(tile) {
  for (const int load : loads) {
    // A gathered address would have to be fetched earlier still.
    if (!nest[load].operands.empty()) continue;
    for (const Copy copy : tile.copies_of(load))
      pending_.push_back({load, copy, tile.load(load, copy)});
  }
}

void Prefetch::advance(int dimension, int digit, const Expr& iteration) {
  if (pending_.empty()) return;
  b_.comment("Start loading the next rows.");
  tile_.coordinates().set_iteration(dimension, digit, iteration + 1);
  for (const Pending& pending : pending_) {
    const ValueId current = b_.carry(pending.first);
    b_.set_next(current, b_.label(tile_.load(pending.load, pending.copy), "next"));
    tile_.define(pending.load, pending.copy, current);
  }
  tile_.coordinates().set_iteration(dimension, digit, iteration);
}

}  // namespace polywell::passes
