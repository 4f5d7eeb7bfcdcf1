#pragma once

#include <span>
#include <vector>

#include "passes/lower/accumulator.h"
#include "passes/lower/coordinates.h"

namespace polywell::passes {

/// Merges states among threads: within a warp by shuffles, between warps through shared memory, and
/// within a cluster through its peers' shared memory. The order is fixed, and since monoids commute
/// every thread ends up with the same bits.
class Exchange {
 public:
  /// Among the threads whose numbers differ only in `bits`. Within a loop, `parity` alternates
  /// between two sets of shared slots, so that one barrier is enough.
  Exchange(KernelContext& context, const Coordinates& at, int bits, ir::Expr parity);

  void across_threads(std::span<Partial> partials);
  /// After `across_threads`.
  void across_cluster(std::span<Partial> partials);

 private:
  /// For each partial, a shared array for each part.
  using Arrays = std::vector<std::vector<ir::ValueId>>;
  /// Gives the part of a state that lies at one of several entries.
  using Reader = std::function<ir::ValueId(size_t partial, size_t part, const ir::Expr& entry)>;

  void shuffle(std::span<Partial> partials, int bits);
  void across_warps(std::span<Partial> partials);
  void merge_warps_by_lane(std::span<Partial> partials);
  void merge_lane(const Partial& partial, const ir::Expr& number,
                  const std::vector<ir::ValueId>& of_warps, const std::vector<ir::ValueId>& merged);
  Arrays post(std::span<const Partial> partials, const ir::Expr& slot, int slots,
              const ir::Mask& mask, const std::string& name);
  void collect(std::span<Partial> partials, int entries, const Reader& read);
  int lanes_of(const Partial& partial, size_t part) const;
  int sets() const { return parity_.constant() ? 1 : 2; }

  KernelContext& context_;
  KernelBuilder& b_;
  const Coordinates& at_;
  int bits_;
  int in_warp_;  ///< Those of the bits that tell a warp's threads apart.
  int warps_;    ///< How many take part.
  int teams_;    ///< How many sets of threads exchange side by side.
  ir::Expr parity_;
};

}  // namespace polywell::passes
