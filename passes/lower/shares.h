#pragma once

#include <vector>

#include "ir/nest/phases.h"
#include "passes/lower/accumulator.h"
#include "passes/lower/tile.h"

namespace polywell::passes {

/// The number that some of a block's digits make, and how many such numbers there are.
ir::Expr number_of(const Coordinates& at, ir::BlockDigitSet digits);
ir::Expr count_of(const ir::Layout& layout, ir::BlockDigitSet digits);

/// Workspace in which each of several blocks leaves its share of a reduction's states. They lie in
/// the order of the writer's digits, so that neighbouring threads write neighbouring memory.
class Shares {
 public:
  /// The blocks that differ in `across` have shares of the same results, and those that differ in
  /// `apart` have other results. `state` gives the types.
  Shares(KernelContext& context, const ir::Layout& writer, ir::DimensionSet kept,
         ir::BlockDigitSet across, ir::BlockDigitSet apart, const State& state);

  /// Of each result.
  const ir::Expr& count() const { return count_; }

  /// This block's share, in the writer's layout.
  void write(Tile& tile, Copy copy, const State& state, const ir::Mask& mask) const;
  State read_own(Tile& tile, Copy copy, const ir::Mask& mask) const;

  /// Any block's share, in any layout that has the same kept dimensions.
  State read(Tile& tile, Copy copy, const ir::Expr& share, ir::Mask mask) const;

 private:
  struct Address {
    ir::Expr slot;
    ir::Expr lane;
  };
  struct Part {
    ir::BufferId buffer;
    int lanes;
    int piece;  ///< Lanes that move together.
  };

  ir::Expr digit_at(const Coordinates& at, Copy copy, const ir::PlacedDigit& digit) const;
  Address address(const Coordinates& at, Copy copy, const ir::Expr& share) const;
  ir::Expr offset_of(const Part& part, const Address& address) const;
  State read_at(Tile& tile, const Address& address, const ir::Mask& mask) const;

  const ir::Layout* writer_;
  ir::DimensionSet kept_;
  ir::BlockDigitSet across_;
  std::vector<ir::PlacedDigit> within_block_;
  std::vector<ir::PlacedDigit> between_blocks_;
  ir::Expr count_;
  ir::Expr slots_;
  std::vector<Part> parts_;
};

/// Where one copy of a tile finds the shares of its results, and where it keeps their merged state.
struct Reading {
  Tile* tile;
  Copy copy;
  const Shares* shares;
  Partial* partial;
};

/// The threads that differ in `bits` each merge some of the shares, of which all readings have
/// equally many. The partials' states give the types, and are replaced.
void merge_shares(KernelContext& context, std::span<const Reading> readings, int bits);

}  // namespace polywell::passes
