#pragma once

#include <optional>
#include <vector>

#include "passes/lower/tile_view.h"

namespace polywell::passes {

/// A way from one view of a tile to another that stays within each warp's registers. Where every
/// thread has its own elements already, it is a mere renaming and emits no instruction.
class Shuffles {
 public:
  /// Nothing if an element has to change warps, or if too many registers might hold it.
  static std::optional<Shuffles> between(const TileView& from, const TileView& to);

  /// One vector for each of the views' copies.
  std::vector<ir::ValueId> apply(KernelContext& context,
                                 const std::vector<ir::ValueId>& vectors) const;

 private:
  /// How one lane of one copy is filled.
  struct Route {
    int offset;
    bool stays = true;           ///< In its thread.
    std::vector<int> registers;  ///< Those that some thread takes it from, as copy * lanes + lane.
  };

  Shuffles(TileView from, TileView to) : from_(std::move(from)), to_(std::move(to)) {}

  TileView from_;
  TileView to_;
  std::vector<Route> routes_;
};

}  // namespace polywell::passes
