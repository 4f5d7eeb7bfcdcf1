#include "passes/lower/staging.h"

#include <algorithm>

namespace polywell::passes {

using namespace ir;

HeldValues::HeldValues(Context& context, const LoopNest& nest, const Schedule& schedule, Tile& tile)
    : context_(context),
      tile_(tile),
      slots_(schedule.held_iterations * schedule.layout.count(Level::Unroll) *
             schedule.layout.count(Level::Thread)) {
  const std::vector<int> ready = sweeps_before(nest);
  for (const int id : schedule.held) {
    const bool is_load = nest[id].kind == LoopNest::Value::Kind::Load;
    const ValueId array = context.builder.shared_array(
        nest[id].dtype, int64_t{slots_} * tile.coordinates().lanes(),
        is_load ? context.program[nest[id].buffer].name + "_held" : "held");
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
  if (context_.target.has_async_copy()) context_.builder.perform(Opcode::WaitCopies);
}

void HeldValues::exchange(const std::vector<int>& values, const Expr& iteration) {
  const int lanes = tile_.coordinates().lanes();
  for (Held& held : held_) {
    if (!std::ranges::binary_search(values, held.value)) continue;
    for (const Copy copy : tile_.copies_of(held.value)) {
      const Expr place = slot(iteration, copy);
      if (held.is_filled) {
        tile_.define(held.value, copy, context_.load_slot(held.array, place, slots_, lanes));
      } else {
        context_.store_slot(held.array, place, slots_,
                            context_.builder.broadcast(tile_.value(held.value, copy), lanes));
      }
    }
    held.is_filled = true;
  }
}

Prefetch::Prefetch(Context& context, const LoopNest& nest, Tile& tile,
                   const std::vector<int>& loads)
    : b_(context.builder), tile_(tile) {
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
