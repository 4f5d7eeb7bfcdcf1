#include "passes/lower/exchange.h"

#include <algorithm>

namespace polywell::passes {
namespace {

using namespace ir;

constexpr int kWarp = 32;

using Arrays = std::vector<std::vector<ValueId>>;

}  // namespace

Exchange::Exchange(Context& context, const Coordinates& at, int dimension)
    : context_(context),
      b_(context.builder),
      at_(at),
      dimension_(dimension),
      threads_(at.threads_along(dimension)),
      lanes_in_warp_(std::clamp(kWarp / threads_.stride, 1, threads_.extent)),
      block_threads_(at.layout().count(Level::Thread)) {}

int Exchange::lanes_of(const Partial& partial, size_t part) const {
  return b_.type(partial.state[part]).lanes;
}

/// The thread's number among those at the same place along the dimension.
Expr Exchange::other_threads() const {
  return at_.thread() % threads_.stride +
         at_.thread() / (threads_.stride * threads_.extent) * threads_.stride;
}

void Exchange::shuffle(std::span<Partial> partials, int lanes) {
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    for (Partial& partial : partials) {
      State other;
      for (const ValueId part : partial.state) {
        other.push_back(b_.constant_value(part) ? part
                                                : b_.emit(Opcode::Shuffle, b_.type(part), {part},
                                                          distance * threads_.stride));
      }
      partial.state = partial.accumulator.merge(partial.state, other);
      for (const ValueId part : partial.state) b_.label(part, partial.name);
    }
  }
}

/// Each warp merges all entries for itself: its lanes share them out, then shuffle.
void Exchange::collect(std::span<Partial> partials, int entries, const Reader& read) {
  const int lanes = std::min(lanes_in_warp_, entries);
  const Expr lane = at_.digit(dimension_, Level::Thread) % lanes;
  for (size_t p = 0; p < partials.size(); ++p) {
    State merged;
    for (int first = 0; first < entries; first += lanes) {
      State state;
      for (size_t k = 0; k < partials[p].state.size(); ++k) {
        state.push_back(read(p, k, lane + first));
      }
      merged = first == 0 ? state : partials[p].accumulator.merge(merged, state);
    }
    partials[p].state = std::move(merged);
  }
  shuffle(partials, lanes);
}

/// For states that are vectors, which would be costly for every warp to merge. Each lane of each
/// vector is a column in shared memory, and one thread merges it for all.
void Exchange::merge_warps_by_column(std::span<Partial> partials, int warps) {
  const int vectors = block_threads_ / threads_.extent;
  const int lanes = lanes_of(partials[0], 0);
  const Expr position = at_.digit(dimension_, Level::Thread);
  Arrays of_warps;
  Arrays merged;
  for (const Partial& partial : partials) {
    of_warps.emplace_back();
    merged.emplace_back();
    for (const ValueId part : partial.state) {
      const Type type = b_.type(part);
      const int64_t row = int64_t{vectors} * type.lanes;
      const int64_t slots = row / context_.slot_piece(type.dtype, type.lanes);
      of_warps.back().push_back(b_.shared_array(type.dtype, warps * row, "of_warp"));
      merged.back().push_back(b_.shared_array(type.dtype, row, "merged"));
      context_.store_slot(of_warps.back().back(),
                          position / lanes_in_warp_ * slots + other_threads(), vectors, part,
                          {-(position % lanes_in_warp_)});
    }
  }
  b_.perform(Opcode::BlockBarrier);

  b_.begin_if(context_.indices.test({vectors * lanes - 1 - at_.thread()}));
  for (size_t p = 0; p < partials.size(); ++p) {
    const State& own = partials[p].state;
    // Threads take the columns in the order in which `store_slot` lays them out.
    const int piece = context_.slot_piece(b_.type(own[0]).dtype, lanes);
    const Expr vector = at_.thread() / piece % vectors;
    const Expr lane = at_.thread() / (piece * vectors) * piece + at_.thread() % piece;
    const auto place = [&](size_t k, int warp) {
      const Type type = b_.type(own[k]);
      const int width = context_.slot_piece(type.dtype, type.lanes);
      const Expr column =
          type.lanes == 1 ? vector : (lane / width * vectors + vector) * width + lane % width;
      return column + warp * vectors * type.lanes;
    };
    std::vector<State> states(warps);
    for (int warp = 0; warp < warps; ++warp) {
      for (size_t k = 0; k < own.size(); ++k) {
        states[warp].push_back(context_.load_slot(of_warps[p][k], place(k, warp), 1, 1));
      }
    }
    const State total = partials[p].accumulator.merge_all(states);
    for (size_t k = 0; k < own.size(); ++k) {
      context_.store_slot(merged[p][k], place(k, 0), 1, total[k],
                          lanes_of(partials[p], k) == 1 ? Mask{-lane} : Mask{});
    }
  }
  b_.end_region();
  b_.perform(Opcode::BlockBarrier);

  for (size_t p = 0; p < partials.size(); ++p) {
    for (size_t k = 0; k < partials[p].state.size(); ++k) {
      partials[p].state[k] = b_.label(
          context_.load_slot(merged[p][k], other_threads(), vectors, lanes_of(partials[p], k)),
          partials[p].name);
    }
  }
}

void Exchange::across_threads(std::span<Partial> partials) {
  shuffle(partials, lanes_in_warp_);
  const int warps = threads_.extent / lanes_in_warp_;
  if (warps == 1) return;
  // With fewer warps, a second barrier would cost more than it saves.
  const int lanes = lanes_of(partials[0], 0);
  if (warps >= 4 && lanes > 1 && lanes <= threads_.extent) {
    return merge_warps_by_column(partials, warps);
  }

  // A slot is a thread's number without the digits that the shuffles have settled.
  const int one_set = block_threads_ / lanes_in_warp_;
  const int slots = parity_.constant() ? one_set : 2 * one_set;
  const auto slot_of = [&](const Expr& warp) {
    const Expr outer = at_.thread() / (threads_.stride * threads_.extent);
    return at_.thread() % threads_.stride + (outer * warps + warp) * threads_.stride +
           parity_ * one_set;
  };
  const Expr position = at_.digit(dimension_, Level::Thread);
  Arrays arrays;
  for (const Partial& partial : partials) {
    std::vector<ValueId>& own = arrays.emplace_back();
    for (const ValueId part : partial.state) {
      const Type type = b_.type(part);
      own.push_back(b_.shared_array(type.dtype, int64_t{slots} * type.lanes, "of_warp"));
      context_.store_slot(own.back(), slot_of(position / lanes_in_warp_), slots, part,
                          {-(position % lanes_in_warp_)});
    }
  }
  b_.perform(Opcode::BlockBarrier);
  collect(partials, warps, [&](size_t p, size_t k, const Expr& warp) {
    return context_.load_slot(arrays[p][k], slot_of(warp), slots, lanes_of(partials[p], k));
  });
}

void Exchange::across_cluster(std::span<Partial> partials) {
  const int slots = block_threads_ / threads_.extent;
  Arrays arrays;
  for (const Partial& partial : partials) {
    std::vector<ValueId>& own = arrays.emplace_back();
    for (const ValueId part : partial.state) {
      const Type type = b_.type(part);
      own.push_back(b_.shared_array(type.dtype, int64_t{slots} * type.lanes, "of_block"));
      context_.store_slot(own.back(), other_threads(), slots, part, {is_first_thread()});
    }
  }
  b_.perform(Opcode::ClusterArrive);
  b_.perform(Opcode::ClusterWait);
  collect(partials, at_.layout().count(Level::Cluster), [&](size_t p, size_t k, const Expr& rank) {
    return context_.load_slot(arrays[p][k], other_threads(), slots, lanes_of(partials[p], k), {},
                              rank);
  });
}

void Exchange::across_grid(std::span<Partial> partials, bool everyone) {
  const Layout& layout = at_.layout();
  const Expr blocks = layout.dimensions[dimension_].extent(Level::Grid);
  Expr tile = 0;
  Expr tiles = 1;
  for (int d = 0; d < std::ssize(layout.dimensions); ++d) {
    if (d == dimension_) continue;
    tile = tile + at_.digit(d, Level::Grid) * tiles;
    tiles = tiles * layout.dimensions[d].extent(Level::Grid);
  }
  const int per_block = block_threads_ / threads_.extent;
  const Expr slots = tiles * blocks * per_block;
  const auto slot_of = [&](const Expr& block) {
    return (tile * blocks + block) * per_block + other_threads();
  };

  Arrays arrays;
  for (const Partial& partial : partials) {
    std::vector<ValueId>& own = arrays.emplace_back();
    for (const ValueId part : partial.state) {
      const Type type = b_.type(part);
      own.push_back(context_.pointer(context_.add_workspace(type.dtype, slots * type.lanes)));
      context_.store_slot(own.back(), slot_of(at_.digit(dimension_, Level::Grid)), slots, part,
                          {is_first_thread()});
    }
  }
  context_.semaphore_slots = tiles;
  context_.cooperative = everyone;
  const std::vector<ValueId> meeting = {context_.semaphores(), context_.indices.lower(tile),
                                        context_.indices.lower(blocks)};
  if (everyone) {
    b_.perform(Opcode::GridBarrier, meeting);
  } else {
    b_.begin_if(b_.label(b_.emit(Opcode::GridArrive, {boolean}, meeting), "is_last"));
  }

  b_.comment("Merge the results of all blocks.");
  const Expr rounds = ceil_div(blocks, threads_.extent);
  const ValueId round = b_.begin_loop(context_.indices.lower(rounds), true, "round");
  const Expr block = context_.indices.variable(round, rounds) * threads_.extent +
                     at_.digit(dimension_, Level::Thread);
  const Mask exists = {blocks - 1 - block};
  for (size_t p = 0; p < partials.size(); ++p) {
    Partial& partial = partials[p];
    State carried = partial.accumulator.identity(lanes_of(partial, 0), false);
    State loaded;
    for (size_t k = 0; k < carried.size(); ++k) {
      carried[k] = b_.label(b_.carry(carried[k]), partial.name);
      loaded.push_back(
          context_.load_slot(arrays[p][k], slot_of(block), slots, lanes_of(partial, k), exists));
    }
    const State next = partial.accumulator.merge(
        carried, partial.accumulator.keep_if(context_.indices.test(exists), loaded));
    for (size_t k = 0; k < carried.size(); ++k) b_.set_next(carried[k], next[k]);
    partial.state = std::move(carried);
  }
  b_.end_region();
  across_threads(partials);
}

}  // namespace polywell::passes
