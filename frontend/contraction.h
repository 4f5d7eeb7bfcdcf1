#pragma once

// Sums of products, whose axes are matched by labels as in einsum. Each becomes one Dot of views:
//
//     [b, h, m, k] and [h, k, n] to [b, h, m, n]
//
// has the batch h, the rows b and m, the columns n and the depth k. An axis of size 1 that
// broadcasts counts as absent, so one weight for a whole batch makes one tall product.

#include <vector>

#include "frontend/arguments.h"

namespace polywell::frontend {

using Labels = std::vector<int>;

Labels joined(std::initializer_list<Labels> parts);

/// With a distinct label for each axis.
struct Labelled {
  bool has(int label) const;
  int axis_of(int label) const;
  /// With its axes in this order, which names them all.
  Val arranged(const Labels& order) const;

  Val value;
  Labels labels;
};

/// The labels -count to -1, for axes that broadcast and so are matched from the last, then `rest`.
Labels batch_labels(int count, const Labels& rest = {});

/// Drops from each the axes that broadcast against the other's.
void drop_broadcast_axes(Labelled& a, Labelled& b);

/// Sums, in `dtype`, over the labels that `result` lacks. Both operands must have those.
Val contract(Labelled a, Labelled b, const Labels& result, DType dtype);

/// The dtype in which products of this one are summed.
constexpr DType sum_dtype(DType dtype) {
  if (is_floating(dtype)) return compute_dtype(dtype);
  return dtype == i64 ? i64 : i32;
}

struct ProductDTypes {
  /// Of operands that have no `out_dtype`. Both fail for those that cannot be multiplied.
  ProductDTypes(DType a, DType b);
  ProductDTypes(DType a, DType b, const Argument& out_dtype);

  DType sum;
  DType result;
};

}  // namespace polywell::frontend
