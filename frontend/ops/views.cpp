// Views that read each element from one place in one tensor.

#include <algorithm>

#include "frontend/along.h"
#include "frontend/gradient/gradient.h"
#include "frontend/limits.h"
#include "frontend/op_table.h"
#include "frontend/positions.h"
#include "frontend/reshape.h"
#include "frontend/windows.h"
#include "support/error.h"

namespace polywell::frontend {
namespace {

using ir::Expr;

/// Replaces the axes from `first` to `last` by others.
Val regroup(Val x, int first, int last, const ir::Shape& extents) {
  ir::Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + last + 1), extents.begin(),
               extents.end());
  return reshape_to(x, shape);
}

Outcome define_flatten(const Arguments& a) {
  const Val x = a["input"].tensor();
  const int first = a["start_dim"].axis(x.rank()), last = a["end_dim"].axis(x.rank());
  if (first > last) fail("start_dim {} comes after end_dim {}", first, last);
  if (x.rank() == 0) return insert_axes(x, {0});
  return regroup(x, first, last, {count_over(x, axis_range(first, last + 1))});
}

Outcome define_unflatten(const Arguments& a) {
  const Along along(a);
  // Reshaping the axis alone settles a -1 even where another axis is empty.
  const Val alone = reshape_to(constant(boolean, 0, {along.extent}), a["sizes"].extents());
  if (alone.rank() == 0) a["sizes"].refuse("at least one size");
  return regroup(along.x, along.axis, along.axis, alone.shape());
}

Outcome define_squeeze(const Arguments& a) {
  const Val x = a["input"].tensor();
  const ir::Shape shape = x.shape();
  AxisList axes = a["dim"].is_given() ? a["dim"].axes(x.rank()) : axis_range(0, x.rank());
  std::erase_if(axes, [&](int axis) { return !equal(shape[axis], 1, "squeeze drops sizes of 1"); });
  std::ranges::sort(axes);
  return drop_axes(x, axes);
}

Outcome define_unsqueeze(const Arguments& a) {
  const Val x = a["input"].tensor();
  return insert_axes(x, {a["dim"].axis(x.rank() + 1)});
}

Outcome define_permute(const Arguments& a) {
  const Val x = a["input"].tensor();
  if (std::ssize(a["dims"].items()) != x.rank()) a["dims"].refuse(fmt::format("{} axes", x.rank()));
  return permute_axes(x, a["dims"].axes(x.rank()));
}

Outcome define_transpose(const Arguments& a) {
  const Val x = a["input"].tensor();
  return swap_axes(x, a["dim0"].axis(x.rank()), a["dim1"].axis(x.rank()));
}

Outcome define_expand(const Arguments& a) {
  const Val x = a["input"].tensor();
  const ir::Shape from = x.shape();
  ir::Shape shape = a["size"].extents();
  for (auto [old, now] = std::pair(from.rbegin(), shape.rbegin());
       old != from.rend() && now != shape.rend(); ++old, ++now) {
    if (*now == -1) *now = *old;
  }
  return broadcast(x, settle(shape));
}

Outcome define_repeat(const Arguments& a) {
  Val x = a["input"].tensor();
  const ir::Shape repeats = settle(a["repeats"].extents());
  const int rank = static_cast<int>(repeats.size());
  if (rank < x.rank()) a["repeats"].refuse(fmt::format("at least {} counts", x.rank()));
  x = insert_axes(x, axis_range(0, rank - x.rank()));
  const ir::Shape from = x.shape();
  ir::Shape shape;
  for (int axis = 0; axis < rank; ++axis) {
    shape.push_back(Trace::expr_of(Trace::size_of(from[axis]) * Trace::size_of(repeats[axis])));
  }
  shape = settle(shape);
  if (is_empty(shape)) return constant(x.dtype(), 0, shape);
  ir::Index index = ir::identity_index(shape);
  for (int axis = 0; axis < rank; ++axis) index[axis] = index[axis] % from[axis];
  return reindex(x, shape, index);
}

Outcome define_slice(const Arguments& a) {
  const Along along(a);
  return narrow(along, slice_range(along, a));
}

Outcome define_narrow(const Arguments& a) {
  const Along along(a);
  const Expr length = a["length"].extent();
  const Val start = run_time_position(a["start"]);
  if (!start) return narrow(along, checked_range(along, a["start"].extent(), length));

  // It picks one of all windows, so that loads along the axis stay vectors. A negative start that
  // fits no window stays as it is, for the message.
  const Val windows = unfold_axis(along.x, along.axis, length, 1);
  const Val from_end = start + iota(along.extent);
  const Val wraps = (start < 0) & (start <= iota(-length)) & (from_end >= 0);
  const Val first = choose(wraps, from_end, start);
  return differentiated_as(take(windows, along.axis, first), [=] {
    const Val checked = checked_positions(first, windows.shape()[along.axis]);
    return take(along.x, along.axis, checked + positions_along(0, {length}), ir::Bounds::Trusted);
  });
}

Outcome define_select(const Arguments& a) {
  const Along along(a);
  if (const Val position = run_time_position(a["index"])) {
    return take(along.x, along.axis, position, ir::Bounds::Wrapping);
  }
  return drop_axes(narrow(along, checked_range(along, a["index"].extent(), 1)), {along.axis});
}

Outcome define_diagonal(const Arguments& a) {
  constexpr std::string_view kReason = "a diagonal meets the same edges";
  const Val x = a["input"].tensor();
  const int rows = a["dim1"].axis(x.rank()), columns = a["dim2"].axis(x.rank());
  if (rows == columns) fail("'dim1' and 'dim2' both name axis {}", rows);
  const Expr offset = a["offset"].extent();
  const Expr left = at_most(0, offset, kReason) ? offset : 0, top = left - offset;
  ir::Shape shape = x.shape();
  const Expr height = shape[rows] - top, width = shape[columns] - left;
  const Expr length = at_most(height, width, kReason) ? height : width;

  const auto [first, second] = std::minmax(rows, columns);
  shape.erase(shape.begin() + second);
  shape.erase(shape.begin() + first);
  shape.push_back(at_most(0, length, kReason) ? length : 0);
  shape = settle(shape);
  ir::Index index = ir::identity_index(shape);
  const Expr step = index.back();
  index.pop_back();
  for (const int axis : {first, second}) {
    index.insert(index.begin() + axis, step + (axis == rows ? top : left));
  }
  return reindex(x, shape, index);
}

void check_piece_count(int64_t count) {
  if (count > kMaxNodes) fail("the number of pieces passes the limit of {} values", kMaxNodes);
}

/// Pieces of `length`, and what is left.
std::vector<Val> cut_evenly(const Along& along, const Expr& length) {
  if (along.extent != 0) check_piece_count(example(along.extent) / example(length));
  std::vector<Val> pieces;
  Expr start = 0;
  while (!at_most(along.extent, start + length, "a split has so many pieces")) {
    pieces.push_back(narrow(along.x, along.axis, start, length));
    start = start + length;
  }
  pieces.push_back(narrow(along.x, along.axis, start, along.extent - start));
  return pieces;
}

Outcome define_split(const Arguments& a) {
  const Along along(a);
  const Argument lengths = a["split_size_or_sections"];
  if (!lengths.is_list()) {
    const Expr length = lengths.extent();
    if (!at_most(along.extent == 0 ? 0 : 1, length, "a piece is not empty")) {
      lengths.refuse("a positive size");
    }
    return cut_evenly(along, length);
  }
  std::vector<Val> pieces;
  Expr start = 0;
  for (const Expr& length : lengths.extents()) {
    pieces.push_back(narrow(along, checked_range(along, start, length)));
    start = start + length;
  }
  if (!equal(start, along.extent, "the pieces of a split fill the axis")) {
    fail("the sizes add up to {}, but axis {} has size {}", example(start), along.axis,
         example(along.extent));
  }
  return pieces;
}

Outcome define_chunk(const Arguments& a) {
  Along along(a);
  const int64_t chunks = a["chunks"].integer();
  if (chunks < 1) a["chunks"].refuse("a positive number");
  check_piece_count(chunks);
  if (along.extent == 0) return std::vector<Val>(chunks, along.x);
  sizes().divisible(along.extent, chunks, "chunks are of one size");
  along.extent = sizes().resolve(along.extent);
  return cut_evenly(along, ir::ceil_div(along.extent, chunks));
}

Outcome define_unbind(const Arguments& a) {
  const auto [x, axis, extent] = Along(a);
  const int64_t count = sizes().pin(extent, "unbind gives so many tensors");
  check_piece_count(count);
  std::vector<Val> pieces;
  for (int64_t k = 0; k < count; ++k) pieces.push_back(drop_axes(narrow(x, axis, k, 1), {axis}));
  return pieces;
}

Outcome define_flip(const Arguments& a) {
  const Val x = a["input"].tensor();
  return flip_axes(x, a["dims"].axes(x.rank()));
}

Outcome define_glu(const Arguments& a) {
  const auto [x, axis, extent] = Along(a);
  if (!sizes().divisible(extent, 2, "glu halves an axis")) {
    fail("axis {} has the odd size {}", axis, example(extent));
  }
  const Val wide = widen(a["input"].float_tensor());
  const Expr half = sizes().resolve(extent) / 2;
  return convert(narrow(wide, axis, 0, half) * sigmoid(narrow(wide, axis, half, half)), x.dtype());
}

}  // namespace

OpRows view_ops() {
  return {
      {"reshape|view(input, *shape)",
       [](const Arguments& a) { return reshape_to(a["input"].tensor(), a["shape"].extents()); }},
      {"flatten(input, start_dim=0, end_dim=-1)", define_flatten},
      {"unflatten(input, dim, sizes)", define_unflatten},
      {"squeeze(input, dim=None)", define_squeeze},
      {"unsqueeze(input, dim)", define_unsqueeze},
      {"permute(input, *dims)", define_permute},
      {"transpose|swapaxes(input, dim0, dim1)", define_transpose},
      {"expand|broadcast_to(input, *size)", define_expand},
      {"repeat(input, *repeats)", define_repeat},
      {"slice(input, dim=0, start=None, end=None, step=1)", define_slice},
      {"narrow(input, dim, start, length)", define_narrow},
      {"select(input, dim, index)", define_select},
      {"diagonal(input, offset=0, dim1=0, dim2=1)", define_diagonal},
      {"split|split_with_sizes(input, split_size_or_sections, dim=0)", define_split},
      {"chunk(input, chunks, dim=0)", define_chunk},
      {"unbind(input, dim=0)", define_unbind},
      {"flip(input, *dims)", define_flip},
      {"glu(input, dim=-1)", define_glu},
  };
}

}  // namespace polywell::frontend
