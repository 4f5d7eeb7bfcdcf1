#include "passes/staging.h"

#include <algorithm>

namespace polywell::passes {

using namespace ir;

HeldValues::HeldValues(Lowering& lowering, const LoopNest& nest, const Schedule& schedule,
                       Tile& tile)
    : lowering_(lowering),
      tile_(tile),
      slots_(schedule.held_iterations * schedule.layout.count(Level::Unroll) *
             schedule.layout.count(Level::Thread)) {
  const std::vector<int> ready = sweeps_before(nest);
  for (const int id : schedule.held) {
    const bool is_load = nest[id].kind == LoopNest::Value::Kind::Load;
    const ValueId array = lowering.builder.shared_array(
        nest[id].dtype, int64_t{slots_} * tile.coordinates().lanes(),
        is_load ? lowering.program[nest[id].buffer].name + "_held" : "held");
    // A gather whose positions wait for a reduction is kept like a computed value.
    held_.push_back({id, array, is_load && ready[id] == 0});
  }
}

Expr HeldValues::slot(const Expr& iteration, Copy copy) const {
  const Coordinates& at = tile_.coordinates();
  return (iteration * at.layout().count(Level::Unroll) + copy) * at.layout().count(Level::Thread) +
         at.thread();
}

bool HeldValues::has_loads() const { return std::ranges::any_of(held_, &Held::is_filled); }

void HeldValues::copy_loads(const Expr& iteration) {
  for (const Held& held : held_) {
    if (!held.is_filled) continue;
    for (const Copy copy : tile_.copies_of(held.value)) {
      tile_.load_into(held.value, copy, held.array, slot(iteration, copy), slots_);
    }
  }
}

void HeldValues::wait_for_loads() {
  if (lowering_.target.has_async_copy()) lowering_.builder.perform(Opcode::WaitCopies);
}

void HeldValues::exchange(const std::vector<int>& values, const Expr& iteration) {
  const int lanes = tile_.coordinates().lanes();
  for (Held& held : held_) {
    if (!std::ranges::binary_search(values, held.value)) continue;
    for (const Copy copy : tile_.copies_of(held.value)) {
      const Expr place = slot(iteration, copy);
      if (held.is_filled) {
        tile_.define(held.value, copy, lowering_.load_slot(held.array, place, slots_, lanes));
      } else {
        lowering_.store_slot(held.array, place, slots_,
                             lowering_.builder.broadcast(tile_.value(held.value, copy), lanes));
      }
    }
    held.is_filled = true;
  }
}

Prefetch::Prefetch(Lowering& lowering, const LoopNest& nest, Tile& tile,
                   const std::vector<int>& loads)
    : b_(lowering.builder), tile_(tile) {
  for (const int load : loads) {
    // A gathered address would have to be fetched earlier still.
    if (!nest[load].operands.empty()) continue;
    for (const Copy copy : tile.copies_of(load)) {
      pending_.push_back({load, copy, tile.load(load, copy)});
    }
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
