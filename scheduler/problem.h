#pragma once

#include <optional>
#include <vector>

#include "ir/nest/schedule.h"
#include "ir/target.h"
#include "scheduler/tuning.h"

namespace polywell::scheduler {

/// One load or store of a nest.
struct Transfer {
  int id;  ///< Of the value, or of the store.
  bool is_store;
  ir::BufferId buffer;
  int element_bytes;
  ir::Expr offset;
  ir::Mask mask;
  ir::AxisSet axes;           ///< Along which it varies.
  ir::AxisSet gathered_axes;  ///< Along which a gathered position in its offset does.
  int64_t bytes;              ///< For the example sizes, counting each element once.
  bool is_major = false;      ///< Large enough that the schedule has to suit it.
  int contiguous_axis = -1;
};

/// A loop nest as the schedulers see it: what moves, how much, and which way it lies.
class Problem {
 public:
  Problem(ir::Program& program, ir::LoopNest nest, const ir::Target& target, const Tuning& tuning);

  const ir::LoopNest& nest() const { return nest_; }
  const std::vector<Transfer>& transfers() const { return transfers_; }
  ir::Sizes& sizes() const { return program_.graph.sizes; }
  int64_t example(const ir::Expr& expr) const { return sizes().example(expr); }

  /// Switches to online softmax and Welford's method, for rows that are not all at hand at once.
  void use_online_forms();

  /// The largest transfer, stores first unless the nest reduces.
  const Transfer& lead() const;

  /// Outermost first, as they lie in the transfer.
  std::vector<int> order_axes(ir::AxisSet axes, const Transfer& transfer) const;
  ir::Dimension dimension(ir::Span span) const;
  ir::Expr extent(const ir::Dimension& dimension) const;
  /// With the positions that a shift adds.
  ir::Expr padded_extent(const ir::Dimension& dimension) const;

  /// What a tile should hold: the example, or the next power of two if the extent varies.
  int64_t room_for(const ir::Expr& extent) const;

  /// With a Grid digit of as many blocks as cover it.
  ir::Dimension with_grid(ir::Dimension dimension) const;

  /// The most lanes with which `transfers` can all move as whole vectors along a dimension.
  int widest_vector(const ir::Dimension& dimension, const std::vector<Transfer>& transfers) const;
  /// Lanes that fill the target's widest access for the widest of the transfers.
  int full_vector(const std::vector<Transfer>& transfers) const;
  /// Assumes of the sizes whatever divisibility the example has, up to `lanes`, that could help.
  void assume_alignment(const ir::Dimension& dimension, int lanes) const;
  /// `assume_alignment`, then `widest_vector`.
  int choose_vector(const ir::Dimension& dimension, const std::vector<Transfer>& transfers) const;

  std::vector<Transfer> major_transfers() const;

  /// Loads that vary along both rows and columns, or along all axes of a pointwise nest.
  std::vector<int> full_loads() const;
  int bytes_per_element(const std::vector<int>& loads) const;

  /// How many times each row is visited.
  int sweeps() const;
  /// The most elements that one thread should have in flight, given the size of the code.
  int element_budget(int wanted) const;

  /// A size that is computed once, on the host, and that the algebra need not look into.
  ir::Expr named(std::string name, const ir::Expr& value) const;

  const ir::Target& target;
  const Tuning& tuning;

 private:
  void analyze();
  bool writes(ir::BufferId buffer) const;

  ir::Program& program_;
  ir::LoopNest nest_;
  std::vector<Transfer> transfers_;
  int arithmetic_ = 0;  ///< Roughly the instructions for one element.
};

int64_t ceil_div(int64_t a, int64_t b);

/// The least power of two that is at least `value`, within the bounds.
int power_of_two(int64_t value, int least, int most);

}  // namespace polywell::scheduler
