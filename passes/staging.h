#pragma once

// Two ways for a load to happen ahead of its use.

#include <vector>

#include "passes/tile.h"

namespace polywell::passes {

/// Loads that wait in shared memory between sweeps. Each thread has slots of its own, so no barrier
/// is needed.
class HeldLoads {
 public:
  HeldLoads(Lowering& lowering, const ir::LoopNest& nest, const ir::Schedule& schedule, Tile& tile);

  void fill(const ir::Expr& iteration);
  void wait();

  /// Hands the tile those of `loads` that are held.
  void read(const std::vector<int>& loads, const ir::Expr& iteration);

 private:
  ir::Expr slot(const ir::Expr& iteration, Copy copy) const;

  Lowering& lowering_;
  const std::vector<int>& loads_;
  Tile& tile_;
  int slots_;
  std::vector<ir::ValueId> arrays_;
};

/// Loads that are issued one iteration of the row loop early, and carried in registers.
class Prefetch {
 public:
  /// Issues the loads of the first iteration. Construct it just before the loop.
  Prefetch(Lowering& lowering, const ir::LoopNest& nest, Tile& tile, const std::vector<int>& loads);

  /// At the top of the loop: hands the tile this iteration's values, and issues the next one's.
  void advance(int dimension, int digit, const ir::Expr& iteration);

 private:
  struct Pending {
    int load;
    Copy copy;
    ir::ValueId first;
  };

  KernelBuilder& b_;
  Tile& tile_;
  std::vector<Pending> pending_;
};

}  // namespace polywell::passes
