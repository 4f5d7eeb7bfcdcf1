#pragma once

#include <span>
#include <vector>

#include "passes/lower/accumulator.h"
#include "passes/lower/coordinates.h"

namespace polywell::passes {

/// A reduction under way.
struct Partial {
  Accumulator accumulator;
  State state;
  std::string name;
};

/// Completes reductions along one dimension of a layout, digit by digit: lanes by shuffles, warps
/// through shared memory, a cluster through its peers' shared memory, the grid through a workspace.
/// All partials of one call share each barrier, and the order of merging is fixed.
class Exchange {
 public:
  Exchange(Context& context, const Coordinates& at, int dimension);

  /// Within a loop, alternates between two sets of shared slots, so that one barrier is enough.
  void alternate_by(const ir::Expr& iteration) { parity_ = iteration % 2; }

  /// Afterwards every thread along the dimension holds the results.
  void across_threads(std::span<Partial> partials);
  void across_cluster(std::span<Partial> partials);

  /// With `everyone`, blocks wait for each other and all of them finish. Otherwise the last to
  /// arrive does, and the rest of the kernel runs in that block alone.
  void across_grid(std::span<Partial> partials, bool everyone);

  /// Holds in the first thread along the dimension.
  ir::Expr is_first_thread() const { return -at_.digit(dimension_, ir::Level::Thread); }

 private:
  /// Gives the part of a state that lies at one of several entries.
  using Reader = std::function<ir::ValueId(size_t partial, size_t part, const ir::Expr& entry)>;

  void shuffle(std::span<Partial> partials, int lanes);
  void collect(std::span<Partial> partials, int entries, const Reader& read);
  void merge_warps_by_column(std::span<Partial> partials, int warps);
  ir::Expr other_threads() const;
  int lanes_of(const Partial& partial, size_t part) const;

  Context& context_;
  KernelBuilder& b_;
  const Coordinates& at_;
  int dimension_;
  Coordinates::Threads threads_;
  int lanes_in_warp_;
  int block_threads_;
  ir::Expr parity_;
};

}  // namespace polywell::passes
