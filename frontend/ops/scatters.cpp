// Writes to a part of a tensor. Each gives a Scatter on its input with nothing around it, since
// only that can update an argument in place.

#include <algorithm>

#include "frontend/along.h"
#include "frontend/gradient/gradient.h"
#include "frontend/positions.h"
#include "frontend/promotion.h"
#include "support/error.h"

namespace polywell::frontend {
namespace {

using ir::Bounds;
using ir::Combiner;

/// A tensor of the input's dtype.
Val source_for(Val x, const Argument& argument) {
  const Val source = argument.tensor();
  if (source.dtype() != x.dtype()) {
    argument.refuse(fmt::format("a tensor of {}, as the input is", name_of(x.dtype())));
  }
  return source;
}

/// A number or a 0-dim tensor, in the input's dtype.
Val fill_for(Val x, const Argument& argument) {
  const Val fill = argument.operand();
  if (fill.rank() > 0) argument.refuse("a number or a 0-dim tensor");
  argument.require_within(x.dtype());
  return convert(fill, x.dtype());
}

Val source_or_fill_for(Val x, const Argument& argument) {
  return argument.operand().is_scalar ? fill_for(x, argument) : source_for(x, argument);
}

void require_shape(const Argument& argument, Val source, const ir::Shape& shape) {
  if (!same_shape(source.shape(), shape)) {
    argument.refuse(fmt::format("the shape {}", describe(shape)));
  }
}

// Writes by a list of indices.

/// The axis of the one index, if that is a mask.
std::optional<int> axis_of_lone_mask(const std::vector<Argument>& indices) {
  if (std::ranges::count_if(indices, &Argument::is_given) != 1) return std::nullopt;
  const auto mask = std::ranges::find_if(indices, &Argument::is_given);
  if (mask->tensor().dtype() != boolean) return std::nullopt;
  return static_cast<int>(mask - indices.begin());
}

Val put_where(Val x, Val mask, int axis, Val values, bool accumulates) {
  const ir::Shape shape = x.shape();
  const int end = axis + mask.rank();
  if (end > x.rank() || !same_shape(mask.shape(), {shape.begin() + axis, shape.begin() + end})) {
    fail("the mask {} does not match the input {} from axis {}", describe(mask.shape()),
         describe(shape), axis);
  }
  const AxisList leading = axis_range(0, values.rank() - (x.rank() - end));
  if (!equal(count_over(values, leading), 1, "a mask's places all take the same values")) {
    fail("the values {} differ between the places of a mask, whose number depends on data",
         describe(values.shape()));
  }
  values = broadcast(drop_axes(values, leading), shape);
  if (accumulates) {
    const Promoted terms(Rule::Any, {x, values});
    values = terms.finish(terms[0] + terms[1]);
  }
  return choose(broadcast_from(mask, axis, shape), values, x);
}

Outcome define_index_put(const Arguments& a) {
  const Val x = a["input"].tensor(), values = source_or_fill_for(x, a["values"]);
  const bool accumulates = a["accumulate"].flag();
  const std::vector<Argument> indices = a["indices"].items();
  if (const auto axis = axis_of_lone_mask(indices)) {
    return put_where(x, indices[*axis].tensor(), *axis, values, accumulates);
  }
  auto [axes, positions, first, shape] = Selection(x, a["indices"]);
  ir::Index index = ir::identity_index(shape);
  index.erase(index.begin() + first, index.begin() + first + positions[0].rank());
  for (const int axis : axes) index.insert(index.begin() + axis, 0);
  for (Val& each : positions) each = broadcast_from(each, first, shape);
  const auto combiner = accumulates ? std::optional(Combiner::Sum) : std::nullopt;
  return scatter(x, broadcast(values, shape), {index, axes, combiner, Bounds::Wrapping}, positions);
}

// Writes along one axis.

/// The places of "input" that "index" names along "dim". A 0-dim input counts as one element.
struct Places {
  explicit Places(const Arguments& a)
      : input(a["input"].tensor()),
        x(with_an_axis(input)),
        axis(a["dim"].axis(x.rank())),
        positions(with_an_axis(positions_of(a["index"]))) {}

  /// Where the index lists whole slices.
  static Places of_slices(const Arguments& a) {
    Places places(a);
    if (places.positions.rank() != 1) a["index"].refuse("a tensor with one axis");
    ir::Shape shape = places.x.shape();
    shape[places.axis] = places.positions.shape()[0];
    places.positions = broadcast_from(places.positions, places.axis, settle(shape));
    return places;
  }

  /// Where it has a position for each element.
  static Places of_elements(const Arguments& a) {
    const Places places(a);
    if (!places.are_none()) covered_by(places.positions, places.x, "input", places.axis);
    return places;
  }

  bool are_none() const { return is_empty(positions.shape()); }

  /// `base` has the shape of x, and the source broadcasts to that of the positions.
  Val write(Val base, Val source, std::optional<Combiner> combiner = {},
            Bounds bounds = Bounds::Checked) const {
    if (are_none()) return base;
    ir::Index index = ir::identity_index(positions.shape());
    index[axis] = 0;
    return scatter(base, broadcast(source, positions.shape()), {index, {axis}, combiner, bounds},
                   {positions});
  }

  Val finish(Val result) const { return input.rank() == 0 ? drop_axes(result, {0}) : result; }

  Val input;
  Val x;
  int axis;
  Val positions;
};

Val slices_for(const Places& places, const Argument& argument) {
  const Val source = with_an_axis(source_for(places.x, argument));
  require_shape(argument, source, places.positions.shape());
  return source;
}

Val elements_for(const Places& places, const Argument& argument) {
  const Val source = with_an_axis(source_for(places.x, argument));
  return places.are_none() ? source : covered_by(places.positions, source, "source");
}

Outcome define_index_copy(const Arguments& a) {
  const Places places = Places::of_slices(a);
  return places.finish(places.write(places.x, slices_for(places, a["source"])));
}

Outcome define_index_add(const Arguments& a) {
  const Places places = Places::of_slices(a);
  Val source = slices_for(places, a["source"]);
  if (a["alpha"].literal() != 1) {
    if (a["alpha"].operand().rank() > 0) a["alpha"].refuse("a number");
    const Promoted scaled(Rule::Any, {source});
    source = scaled[0] * scaled.coefficient(a["alpha"]);
  }
  return places.finish(places.write(places.x, source, Combiner::Sum));
}

/// Of a list of positions below `extent`, it holds for just one of those that name the same place.
Val is_chosen_among_equals(Val positions, const ir::Expr& extent) {
  const Val ranks = positions_along(0, positions.shape());
  const Val chosen =
      scatter(constant(i64, 0, {extent}), ranks, {{0}, {0}, {}, Bounds::Wrapping}, {positions});
  return gather_along(chosen, 0, positions, Bounds::Wrapping) == ranks;
}

Outcome define_index_fill(const Arguments& a) {
  const Places places = Places::of_slices(a);
  Val fill = fill_for(places.x, a["value"]);
  if (!a["value"].operand().is_scalar && !places.are_none()) {
    // A slice that is named twice counts once in the value's gradient.
    const Val index = with_an_axis(positions_of(a["index"]));
    fill = broadcast(fill, places.positions.shape());
    fill = with_gradient(fill, fill, [=](Val gradient, Val) {
      const Val counts = is_chosen_among_equals(index, places.x.shape()[places.axis]);
      return choose(broadcast_from(counts, places.axis, gradient.shape()), gradient, 0);
    });
  }
  return places.finish(places.write(places.x, fill, {}, Bounds::Wrapping));
}

Outcome define_scatter(const Arguments& a) {
  if (a["src"].is_given() == a["value"].is_given()) fail("expected either 'src' or 'value'");
  const Places places = Places::of_elements(a);
  const Argument given = a[a["src"].is_given() ? "src" : "value"];
  const bool is_fill = a["value"].is_given() || given.operand().is_scalar;
  std::optional<Combiner> combiner;
  if (a["reduce"].is_given()) {
    combiner = a["reduce"].choice({"add", "multiply"}) == "add" ? Combiner::Sum : Combiner::Product;
  }
  const Val source = is_fill ? fill_for(places.x, given) : elements_for(places, given);
  return places.finish(places.write(places.x, source, combiner));
}

Outcome define_scatter_add(const Arguments& a) {
  const Places places = Places::of_elements(a);
  return places.finish(places.write(places.x, elements_for(places, a["src"]), Combiner::Sum));
}

Val scatter_mean(const Places& places, Val base, Val source, bool counts_base) {
  if (base.dtype() == boolean) fail("a mean is not defined for the dtype bool");
  const Val total = places.write(widen(base), source, Combiner::Sum);
  const Val counts =
      places.write(constant(i64, counts_base, base.shape()), constant(i64, 1), Combiner::Sum);
  const Val count = max(counts, 1);
  return convert(is_floating(base.dtype())
                     ? total / convert(count, total.dtype())
                     : map(ir::ScalarOp::FloorDiv, convert(total, i64), count),
                 base.dtype());
}

Outcome define_scatter_reduce(const Arguments& a) {
  const Places places = Places::of_elements(a);
  const Val source = elements_for(places, a["src"]);
  const std::string_view name = a["reduce"].choice({"sum", "prod", "mean", "amax", "amin"});
  const Combiner combiner = name == "prod"   ? Combiner::Product
                            : name == "amax" ? Combiner::Max
                            : name == "amin" ? Combiner::Min
                                             : Combiner::Sum;
  const bool includes_self = a["include_self"].flag();
  Val base = places.x;
  if (!includes_self) base = places.write(base, constant(ir::identity_of(combiner, base.dtype())));
  return places.finish(name == "mean" ? scatter_mean(places, base, source, includes_self)
                                      : places.write(base, source, combiner));
}

// Writes to what a view shows.

Outcome define_slice_scatter(const Arguments& a) {
  const Along along(a);
  const Range range = slice_range(along, a);
  const Val source = a["src"].tensor();
  ir::Shape shape = along.x.shape();
  shape[along.axis] = range.length;
  require_shape(a["src"], source, shape);
  ir::Index index = ir::identity_index(source.shape());
  index[along.axis] = range.start + range.step * index[along.axis];
  return scatter(along.x, source, {index});
}

Outcome define_select_scatter(const Arguments& a) {
  const Along along(a);
  const Val source = a["src"].tensor(), position = run_time_position(a["index"]);
  ir::Shape shape = along.x.shape();
  shape.erase(shape.begin() + along.axis);
  require_shape(a["src"], source, shape);
  ir::Index index = ir::identity_index(source.shape());
  index.insert(index.begin() + along.axis,
               position ? 0 : checked_range(along, a["index"].extent(), 1).start);
  if (!position) return scatter(along.x, source, {index});
  return scatter(along.x, source,
                 {.index = index, .axes = {along.axis}, .bounds = Bounds::Wrapping},
                 {broadcast(position, source.shape())});
}

}  // namespace

OpRows scatter_ops() {
  return {
      {"index_put(input, indices, values, accumulate=false)", define_index_put},
      {"index_copy(input, dim, index, source)", define_index_copy},
      {"index_add(input, dim, index, source, alpha=1)", define_index_add},
      {"index_fill(input, dim, index, value)", define_index_fill},
      {"scatter(input, dim, index, src=None, value=None, reduce=None)", define_scatter},
      {"scatter_add(input, dim, index, src)", define_scatter_add},
      {"scatter_reduce(input, dim, index, src, reduce, include_self=true)", define_scatter_reduce},
      {"slice_scatter(input, src, dim=0, start=None, end=None, step=1)", define_slice_scatter},
      {"select_scatter(input, src, dim, index)", define_select_scatter},
  };
}

}  // namespace polywell::frontend
