#pragma once

// Two ways for a value to be ready ahead of its use.

#include <vector>

#include "passes/lower/tile.h"

namespace polywell::passes {

/// Values that wait in shared memory between sweeps. Each thread has slots of its own, so no
/// barrier is needed.
class HeldValues {
 public:
  HeldValues(Context& context, const ir::LoopNest& nest, const ir::Schedule& schedule, Tile& tile);

  /// Loads are all copied before the first sweep.
  bool has_loads() const;
  void copy_loads(const ir::Expr& iteration);
  void wait_for_loads();

  /// Hands the tile those of a sweep's values that are held, and keeps those that it computes
  /// first.
  void exchange(const std::vector<int>& values, const ir::Expr& iteration);

 private:
  struct Held {
    int value;
    ir::ValueId array;
    bool is_filled;
  };

  ir::Expr slot(const ir::Expr& iteration, Copy copy) const;

  Context& context_;
  Tile& tile_;
  int slots_;
  std::vector<Held> held_;
};

/// Loads that are issued one iteration of the row loop early, and carried in registers.
class Prefetch {
 public:
  /// Issues the loads of the first iteration. Construct it just before the loop.
  Prefetch(Context& context, const ir::LoopNest& nest, Tile& tile, const std::vector<int>& loads);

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
