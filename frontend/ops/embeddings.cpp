// Rows of a table, one by one or reduced in bags.

#include "frontend/gradient/gradient.h"
#include "frontend/op_table.h"
#include "frontend/positions.h"
#include "support/error.h"

namespace polywell::frontend {
namespace {

using ir::Combiner;
using ir::Expr;

/// Which ids belong together: each row of them, or each run from one offset to the next.
class Bags {
 public:
  Bags(Val ids, const Arguments& a) {
    const Argument given = a["offsets"];
    if (ids.rank() != (given.is_given() ? 1 : 2)) {
      a["input"].refuse("one axis with 'offsets', or two without");
    }
    if (!given.is_given()) return;
    const Val offsets = convert(positions_of(given), i64);
    if (offsets.rank() != 1) given.refuse("a tensor with one axis");
    const bool has_end = a["include_last_offset"].flag();
    if (has_end && offsets.shape()[0] == 0) given.refuse("at least the last offset");
    count_ = offsets.shape()[0] - (has_end ? 1 : 0);
    bag_ = search_sorted(offsets, positions_along(0, ids.shape()), true) - 1;
    if (has_end) is_in_a_bag_ = convert(bag_, i64) < iota(count_);
  }

  /// `rows` has the axes of the ids, and one more.
  Val reduced(Combiner combiner, Val rows) const {
    if (!bag_) return drop_axes(reduce(combiner, rows, {1}), {1});
    const ir::Shape from = rows.shape(), shape = settle({count_, from[1]});
    const Val start = constant(ir::identity_of(combiner, rows.dtype()), shape);
    if (is_empty(shape)) return start;
    const Val mask = is_in_a_bag_ ? broadcast_from(is_in_a_bag_, 0, from) : Val();
    return scatter(start, rows,
                   {.index = {0, ir::identity_index(from)[1]},
                    .axes = {0},
                    .combiner = combiner,
                    .collides_in_runs = true},
                   {broadcast_from(bag_, 0, from)}, mask);
  }

 private:
  Expr count_;
  Val bag_;  ///< Of each id.
  Val is_in_a_bag_;
};

/// Whether each id counts: all but those of the padding row.
Val counted(Val ids, const Argument& padding, const Expr& rows) {
  constexpr std::string_view kReason = "the padding index lies within the table";
  if (!padding.is_given()) return constant(boolean, 1, ids.shape());
  Expr row = padding.extent();
  if (!at_most(0, row, kReason)) row = row + rows;
  if (!at_most(0, row, kReason) || !at_most(row + 1, rows, kReason)) {
    padding.refuse(fmt::format("one of {} rows", example(rows)));
  }
  return convert(ids, i64) != iota(row);
}

Outcome define_embedding(const Arguments& a) {
  const Val ids = positions_of(a["input"]), table = a["weight"].tensor();
  if (table.rank() != 2) a["weight"].refuse("a tensor with two axes");
  const Val rows = take(table, 0, ids);
  if (!a["padding_idx"].is_given()) return rows;
  return differentiated_as(rows, [=, padding = a["padding_idx"].extent()] {
    const Val counts = counted(ids, {"padding_idx", Trace::size_of(padding)}, table.shape()[0]);
    return choose(insert_axes(counts, {ids.rank()}), rows, 0);
  });
}

/// The table, with the gradient of each row divided by how often it is looked up.
Val scaled_by_frequency(Val table, Val ids) {
  return with_gradient(table, table, [=](Val gradient, Val) {
    const Val none = constant(i32, 0, {table.shape()[0], 1});
    const Val counts =
        scatter(none, constant(i32, 1, ids.shape()), {{0, 0}, {0}, Combiner::Sum}, {ids});
    return widen(gradient) / convert(max(counts, 1), compute_dtype(table.dtype()));
  });
}

Outcome define_embedding_bag(const Arguments& a) {
  const Val ids = positions_of(a["input"]), table = a["weight"].float_tensor();
  if (table.rank() != 2) a["weight"].refuse("a tensor with two axes");
  if (a["max_norm"].is_given()) fail("'max_norm', which rewrites the table, is not supported");
  const std::string_view mode = a["mode"].choice({"sum", "mean", "max"});
  const Combiner combiner = mode == "max" ? Combiner::Max : Combiner::Sum;
  const Bags bags(ids, a);

  Val rows =
      widen(take(a["scale_grad_by_freq"].flag() ? scaled_by_frequency(table, ids) : table, 0, ids));
  if (const Argument given = a["per_sample_weights"]; given.is_given()) {
    if (mode != "sum") fail("'per_sample_weights' needs the mode 'sum', not '{}'", mode);
    const Val weights = given.tensor();
    if (weights.dtype() != table.dtype() || !same_shape(weights.shape(), ids.shape())) {
      given.refuse("the table's dtype and the input's shape");
    }
    rows = rows * insert_axes(widen(weights), {ids.rank()});
  }
  const Val counts = insert_axes(counted(ids, a["padding_idx"], table.shape()[0]), {ids.rank()});
  if (a["padding_idx"].is_given()) {
    rows = choose(counts, rows, constant(ir::identity_of(combiner, rows.dtype())));
  }

  Val result = bags.reduced(combiner, rows);
  if (mode != "sum") {
    const Val size = convert(bags.reduced(Combiner::Sum, convert(counts, i32)), rows.dtype());
    result = mode == "mean" ? result / max(size, 1) : choose(size > 0, result, 0);
  }
  return convert(result, table.dtype());
}

}  // namespace

OpRows embedding_ops() {
  return {
      // The padding index matters only to the gradient.
      {"embedding(input, weight, padding_idx=None)", define_embedding},
      // A gradient is always dense, whatever `sparse` says.
      {"embedding_bag(input, weight, offsets=None, max_norm=None, norm_type=2, "
       "scale_grad_by_freq=false, mode='mean', sparse=false, per_sample_weights=None, "
       "include_last_offset=false, padding_idx=None)",
       define_embedding_bag},
  };
}

}  // namespace polywell::frontend
