#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/nest/loop_nest.h"
#include "passes/kernel/builder.h"

namespace polywell::passes {

/// What a reduction has gathered so far: one value for each part that ir::Fold lists. Parts may be
/// vectors, for adjacent reductions that travel together and share one count.
using State = std::vector<ir::ValueId>;

/// The code of one kind of reduction. `merge` gives the same bits with its operands swapped, so the
/// threads of a butterfly exchange all end up with the same result.
class Accumulator {
 public:
  /// One vector of a reduction's input.
  struct Item {
    ir::ValueId value;
    std::optional<ir::ValueId> valid;
    std::optional<ir::ValueId> position;  ///< For ArgMax and ArgMin.
  };

  Accumulator(KernelBuilder& builder, const ir::LoopNest& nest, int reduction);

  /// The state of no elements. `lanes_differ` says whether lanes may see different numbers of them.
  State identity(int lanes, bool lanes_differ) const;

  /// The state of elements that are all at hand, lane by lane or with the lanes folded together.
  State gather(std::span<const Item> items, bool fold_lanes) const;

  /// Takes one more vector into the state of a fold that has a single part.
  ir::ValueId add(ir::ValueId state, ir::ValueId value) const;

  State merge(const State& a, const State& b) const;
  State merge_all(std::span<const State> states) const;
  State fold_lanes(State state) const;

  /// `state` where `valid`, else the identity.
  State keep_if(ir::ValueId valid, State state) const;

 private:
  ir::ValueId number(double value) const;
  ir::ValueId total(ir::Combiner combiner, std::span<const Item> items, bool fold_lanes,
                    const std::function<ir::ValueId(ir::ValueId)>& term) const;
  ir::ValueId finite(ir::ValueId maximum) const;
  State merge_positions(const State& a, const State& b) const;

  KernelBuilder* b_;
  ir::Fold fold_;
  DType dtype_;
  ir::Precision precision_;
  bool contracts_;  ///< Whether the terms are products that nothing else uses.
};

}  // namespace polywell::passes
