// A tile's loads and stores.

#include <algorithm>

#include "passes/lower/limits.h"
#include "passes/lower/pieces.h"
#include "passes/lower/tile.h"

namespace polywell::passes {

using namespace ir;

DimensionSet Tile::clamped_dimensions(int id) const {
  // A product's loop has no time for masks on a CPU, and results beyond the end are dropped anyway.
  const Load& load = *nest_[id].as<Load>();
  if (!context_.target.is_cpu() || summed_over_.empty() || limit_ || !load.mask.empty() ||
      !nest_[id].operands.empty() || nest_.writes(load.buffer)) {
    return 0;
  }
  DimensionSet clamped = dimensions_[id];
  for (const auto& [factor, summed] : summed_over_) clamped &= ~summed;
  for (const int d : members_of(clamped)) {
    if (!at_.has_whole_vectors(d)) clamped &= ~only(d);
  }
  return clamped;
}

std::vector<Piece> Tile::pieces_of(int id, Copy copy, std::optional<int> lane) {
  const Load& load = *nest_[id].as<Load>();
  const Program& program = context_.program;
  AccessLimits limits =
      nest_.writes(load.buffer)
          ? limits_of(program, program[load.buffer], context_.target)
          : read_only_limits_of(program, context_.sizes, load.buffer, context_.target);
  limits.shared_window = shared_windows_[id];
  if (const DimensionSet clamped = clamped_dimensions(id); clamped != 0) {
    const Expr offset = substitute(load.offset, [&](const Atom& variable) -> std::optional<Expr> {
      if (!variable.is(Variable::Axis)) return std::nullopt;
      return includes(clamped, at_.dimensions_of(only(variable.number)))
                 ? at_.clamped_axis(variable.number, copy)
                 : at_.axis(variable.number, copy);
    });
    return split_access(offset, at_.bounds(dimensions_[id] & ~clamped, copy), at_.lanes(), limits);
  }
  const Expr offset = instantiate(load.offset, copy, lane);
  const Mask mask = is_loosely_masked_[id]
                        ? Mask{offset, span_of(program, context_.sizes, load.buffer) - 1 - offset}
                        : mask_of(id, copy, lane);
  return split_access(offset, mask, at_.lanes(), limits);
}

ValueId Tile::load(int id, Copy copy) {
  const Load& load = *nest_[id].as<Load>();
  const auto redirected = redirected_loads_.find({id, copy});
  bool masks_each_lane = !is_loosely_masked_[id];
  const ValueId loaded = by_lanes(nest_[id], copy, [&](std::optional<int> lane) {
    if (redirected == redirected_loads_.end()) {
      const std::vector<Piece> pieces = pieces_of(id, copy, lane);
      masks_each_lane &= std::ranges::count(pieces, 0, &Piece::window) == std::ssize(pieces);
      return load_pieces(context_, context_.pointer(load.buffer), pieces);
    }
    const auto& [array, origin] = redirected->second;
    const Expr offset = instantiate(load.offset, copy, lane) - origin;
    return load_pieces(context_, array,
                       split_access(offset, mask_of(id, copy, lane), at_.lanes(),
                                    aligned_limits(nest_[id].dtype, context_.target)));
  });
  return masks_each_lane ? loaded : zero_beyond_sums(id, copy, loaded);
}

ValueId Tile::look_up(const Value& lookup, Copy copy) {
  const std::vector<Number>& elements =
      context_.program.graph[lookup.as<Lookup>()->table].as<Constant>()->elements;
  const ValueId table = b_.table(elements);
  const AccessLimits limits = aligned_limits(lookup.dtype, context_.target);
  return by_lanes(lookup, copy, [&](std::optional<int> lane) {
    const Expr at = instantiate(lookup.as<Lookup>()->position, copy, lane);
    const Mask inside = {at, std::ssize(elements) - 1 - at};
    return load_pieces(context_, table, split_access(at, inside, at_.lanes(), limits));
  });
}

bool Tile::can_copy_async(int id, Copy copy, int width, int lanes) {
  if (!context_.target.has_async_copy() || gathers_by_lane(nest_[id], copy) ||
      (is_loosely_masked_[id] && summed_over_.contains(id)) ||
      width * size_of(nest_[id].dtype) < Target::kLeastAsyncCopyBytes) {
    return false;
  }
  const std::vector<Piece> pieces = pieces_of(id, copy, std::nullopt);
  return std::ssize(pieces) * width == lanes &&
         std::ranges::all_of(pieces, [&](const Piece& piece) {
           return piece.lanes == width && !piece.reversed && piece.window == 0;
         });
}

void Tile::copy_async(int id, Copy copy, ValueId array,
                      const std::function<ValueId(int)>& place_of_lane) {
  for (const Piece& piece : pieces_of(id, copy, std::nullopt)) {
    const ValueId place = place_of_lane(piece.first);
    copy_piece(context_, array, place, context_.pointer(nest_[id].as<Load>()->buffer), piece);
  }
}

void Tile::look_ahead(const Lookahead& ahead) {
  for (const Copy copy : at_.copies(at_.dimensions_of(axes_in(ahead.offset)))) {
    const ValueId offset = context_.indices.lower(instantiate(ahead.offset, copy, 0));
    b_.perform(Opcode::Prefetch, {context_.pointer(ahead.buffer), offset}, at_.lanes());
  }
}

void Tile::store(int id, Copy copy) {
  const LoopNest::Store& store = nest_.stores[id];
  const DimensionSet dimensions = at_.dimensions_of(store.axes);
  Mask bounds = at_.bounds(dimensions, copy);
  if (at_.lanes_along(dimensions) > 1) {
    std::ranges::copy(at_.is_first(Level::Vector, ~dimensions), std::back_inserter(bounds));
  }
  const ValueId vector = value(store.value, copy);
  const auto differs_by_lane = [&](int position) {
    return b_.type(value(position, copy)).lanes > 1;
  };
  if (store.combiner || std::ranges::any_of(store.positions(), differs_by_lane)) {
    for (int lane = 0; lane < at_.lanes_along(dimensions); ++lane)
      store_lane(id, copy, lane, bounds);
    return;
  }
  Mask mask = instantiate(store.mask, copy);
  std::ranges::copy(bounds, std::back_inserter(mask));
  const Expr offset = instantiate(store.offset, copy);
  const auto redirected = redirected_stores_.find({id, copy});
  if (redirected == redirected_stores_.end()) return write(store.buffer, offset, mask, vector);
  const auto& [array, origin] = redirected->second;
  const AccessLimits limits = aligned_limits(b_.type(array).dtype, context_.target);
  store_pieces(array, split_access(offset - origin, mask, at_.lanes(), limits), vector, false);
}

void Tile::store_lane(int id, Copy copy, int lane, const Mask& bounds) {
  const LoopNest::Store& store = nest_.stores[id];
  Mask mask = instantiate(store.mask, copy, lane);
  for (const Expr& bound : bounds) mask.push_back(in_lane(bound, lane));
  const auto redirected = redirected_stores_.find({id, copy});
  std::vector<ValueId> operands =
      context_.masked({redirected != redirected_stores_.end() ? redirected->second.array
                                                              : context_.pointer(store.buffer),
                       context_.indices.lower(instantiate(store.offset, copy, lane)),
                       b_.extract(value(store.value, copy), lane, 1)},
                      mask);
  if (store.combiner) return b_.atomic(*store.combiner, std::move(operands));
  b_.perform(Opcode::Store, std::move(operands));
}

ValueId Tile::read(BufferId buffer, const Expr& offset, const Mask& mask) {
  const AccessLimits limits = limits_of(context_.program, context_.buffer(buffer), context_.target);
  return load_pieces(context_, context_.pointer(buffer),
                     split_access(offset, mask, at_.lanes(), limits));
}

void Tile::write(BufferId buffer, const Expr& offset, const Mask& mask, ValueId vector) {
  const AccessLimits limits = limits_of(context_.program, context_.buffer(buffer), context_.target);
  store_pieces(context_.pointer(buffer), split_access(offset, mask, at_.lanes(), limits), vector,
               std::ranges::count(context_.uncached, buffer) > 0);
}

void Tile::store_pieces(ValueId pointer, const std::vector<Piece>& pieces, ValueId vector,
                        bool is_uncached) {
  const auto fails = [](const Expr& condition) {
    return condition.constant() && condition.offset() < 0;
  };
  for (const Piece& piece : pieces) {
    if (std::ranges::any_of(piece.mask, fails)) continue;
    store_piece(context_, pointer, piece, b_.extract(vector, piece.first, piece.lanes),
                is_uncached);
  }
}

}  // namespace polywell::passes
