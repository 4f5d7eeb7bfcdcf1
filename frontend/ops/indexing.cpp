// Reads at positions that are data.

#include "frontend/op_table.h"
#include "support/error.h"

namespace polywell::frontend {
namespace {

Val positions_of(const Argument& argument) {
  const Val index = argument.tensor();
  if (index.dtype() != i32 && index.dtype() != i64) argument.refuse("a tensor of i64 or i32");
  return index;
}

Val with_an_axis(Val x) { return x.rank() == 0 ? insert_axes(x, {0}) : x; }

Outcome define_index_select(const Arguments& a) {
  const Val input = a["input"].tensor(), x = with_an_axis(input);
  const Val index = with_an_axis(positions_of(a["index"]));
  if (index.rank() != 1) a["index"].refuse("a tensor with one axis");
  const int axis = a["dim"].axis(x.rank());
  ir::Shape shape = x.shape();
  shape[axis] = index.shape()[0];
  shape = settle(shape);
  const Val result =
      gather_along(x, axis, reindex(index, shape, {ir::identity_index(shape)[axis]}));
  if (input.rank() > 0) return result;
  if (!equal(shape[0], 1, "a 0-dim tensor takes one index")) a["index"].refuse("one index");
  return drop_axes(result, {0});
}

Outcome define_gather(const Arguments& a) {
  const Val given = positions_of(a["index"]), index = with_an_axis(given);
  Val x = with_an_axis(a["input"].tensor());
  const int axis = a["dim"].axis(x.rank());
  const ir::Shape from = x.shape(), shape = index.shape();
  if (is_empty(shape)) return constant(x.dtype(), 0, shape);
  if (from.size() != shape.size()) {
    fail("the index {} and the input {} differ in rank", describe(given.shape()), describe(from));
  }
  for (int other = 0; other < x.rank(); ++other) {
    // Equal sizes are the usual case, and knowing so lets the two share their loops.
    constexpr std::string_view kReason = "a gather's index covers its input";
    if (other == axis) continue;
    if (example(shape[other]) == example(from[other])) {
      equal(shape[other], from[other], kReason);
    } else if (at_most(shape[other], from[other], kReason)) {
      x = narrow(x, other, 0, shape[other]);
    } else {
      fail("the index {} is larger than the input {} along axis {}", describe(shape),
           describe(from), other);
    }
  }
  const Val result = gather_along(x, axis, index);
  return given.rank() == 0 ? drop_axes(result, {0}) : result;
}

Outcome define_embedding(const Arguments& a) {
  const Val given = positions_of(a["input"]), ids = with_an_axis(given);
  const Val table = a["weight"].tensor();
  if (table.rank() != 2) a["weight"].refuse("a tensor with two axes");
  ir::Shape shape = ids.shape();
  shape.push_back(table.shape()[1]);
  shape = settle(shape);

  // The table's rows take the place of the ids' last axis, and it repeats along the others.
  const int axis = ids.rank() - 1;
  ir::Shape spread = shape;
  spread[axis] = table.shape()[0];
  const Val rows =
      gather_along(broadcast(table, spread), axis, broadcast(insert_axes(ids, {axis + 1}), shape));
  return given.rank() == 0 ? drop_axes(rows, {0}) : rows;
}

}  // namespace

OpRows indexing_ops() {
  return {
      {"index_select(input, dim, index)", define_index_select},
      {"gather(input, dim, index)", define_gather},
      // The padding index matters only to the gradient.
      {"embedding(input, weight, padding_idx=None)", define_embedding},
  };
}

}  // namespace polywell::frontend
