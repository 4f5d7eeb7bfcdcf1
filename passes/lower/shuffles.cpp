#include "passes/lower/shuffles.h"

#include <algorithm>

namespace polywell::passes {
namespace {

using namespace ir;

/// Each register that an element might come from costs a shuffle and a select.
constexpr size_t kMostRegisters = 2;

/// The thread, copy or lane that holds an element, for a number or an Expr.
template <class Integer>
Integer holder(const TileView& view, Level level, const Integer& element) {
  Integer number = 0;
  for (const auto& [digit, weight] : view.digits()) {
    if (digit.level != level) continue;
    number = number + element / weight % int(digit.extent.offset()) * int(digit.stride.offset());
  }
  return number;
}

template <class Integer>
Integer register_of(const TileView& view, const Integer& element) {
  return holder(view, Level::Unroll, element) * view.lanes() + holder(view, Level::Vector, element);
}

/// Along these bits any thread will do, so each asks the one most like itself.
int free_bits(const TileView& view) {
  const Coordinates& at = view.coordinates();
  return view.replicas() & ~at.layout().bits_of(Level::Thread, at.without_axes());
}

}  // namespace

std::optional<Shuffles> Shuffles::between(const TileView& from, const TileView& to) {
  Shuffles shuffles(from, to);
  const int threads = from.coordinates().layout().count(Level::Thread);
  const int free = free_bits(from);
  for (const Copy copy : to.copies()) {
    for (int lane = 0; lane < to.lanes(); ++lane) {
      Route& route = shuffles.routes_.emplace_back(
          Route{to.offset(Level::Unroll, copy) + to.offset(Level::Vector, lane)});
      for (int thread = 0; thread < threads; ++thread) {
        const int element = to.offset(Level::Thread, thread) + route.offset;
        const int source = holder(from, Level::Thread, element) | (thread & free);
        const int held = register_of(from, element);
        route.stays &= source == thread;
        if (std::ranges::count(route.registers, held) == 0) route.registers.push_back(held);
        if ((source ^ thread) >= Target::kWarp || route.registers.size() > kMostRegisters ||
            (!route.stays && threads < Target::kWarp)) {
          return std::nullopt;
        }
      }
    }
  }
  return shuffles;
}

std::vector<ValueId> Shuffles::apply(KernelContext& context,
                                     const std::vector<ValueId>& vectors) const {
  KernelBuilder& b = context.builder;
  Expr own_bits = 0;
  for (const int bit : members_of(free_bits(from_) % Target::kWarp)) {
    own_bits = own_bits + from_.coordinates().thread_bits(1 << bit) * (1 << bit);
  }
  const auto fill = [&](const Route& route) {
    const Expr element = to_.base() + route.offset;
    std::optional<ValueId> chosen;
    for (const int held : route.registers) {
      const auto copy = std::ranges::find(from_.copies(), held / from_.lanes());
      ValueId value = b.extract(vectors[copy - from_.copies().begin()], held % from_.lanes(), 1);
      if (!route.stays) {
        const Expr source = (holder(from_, Level::Thread, element) + own_bits) % Target::kWarp;
        value = b.emit(Opcode::ShuffleFrom, b.type(value),
                       {value, b.cast(context.indices.lower(source), i32)});
      }
      if (chosen) {
        const Expr distance = register_of(from_, element) - held;
        value =
            b.map(ScalarOp::Where, {context.indices.test({distance, -distance}), value, *chosen});
      }
      chosen = value;
    }
    return *chosen;
  };
  std::vector<ValueId> results;
  for (size_t first = 0; first < routes_.size(); first += to_.lanes()) {
    std::vector<ValueId> lanes;
    for (const Route& route : std::span(routes_).subspan(first, to_.lanes())) {
      lanes.push_back(fill(route));
    }
    results.push_back(b.pack(std::move(lanes)));
  }
  return results;
}

}  // namespace polywell::passes
