// A tile's loads and stores.

#include <algorithm>

#include "passes/lower/limits.h"
#include "passes/lower/tile.h"

namespace polywell::passes {

using namespace ir;

std::vector<Piece> Tile::pieces_of(int id, Copy copy, std::optional<int> lane) {
  const Load& load = *nest_[id].as<Load>();
  const Program& program = context_.program;
  return split_access(
      instantiate(load.offset, copy, lane), mask_of(id, copy, lane), at_.lanes(),
      nest_.writes(load.buffer)
          ? limits_of(program, load.buffer, context_.target)
          : read_only_limits_of(program, program.graph.sizes, load.buffer, context_.target));
}

/// The bounds of a partial access, which are empty where its mask fails.
std::vector<ValueId> Tile::lane_range(const Piece& piece) {
  const ValueId begin = context_.indices.lower(piece.begin.value_or(0));
  const ValueId end = context_.indices.lower(piece.end.value_or(piece.lanes));
  return {begin,
          b_.map(ScalarOp::Where, {context_.indices.test(piece.mask), end, b_.index_constant(0)})};
}

ValueId Tile::reverse(ValueId vector) {
  std::vector<ValueId> lanes;
  for (int lane = b_.type(vector).lanes; lane-- > 0;) lanes.push_back(b_.extract(vector, lane, 1));
  return b_.pack(std::move(lanes));
}

ValueId Tile::load_piece(ValueId pointer, const Piece& piece) {
  const Type type{b_.type(pointer).dtype, piece.window > 0 ? piece.window : piece.lanes};
  const ValueId offset = context_.indices.lower(piece.offset);
  if (piece.is_partial()) {
    const std::vector<ValueId> range = lane_range(piece);
    return b_.emit(Opcode::LoadPart, type, {pointer, offset, range[0], range[1]});
  }
  const ValueId loaded =
      b_.emit(Opcode::Load, type, context_.masked({pointer, offset}, piece.mask));
  if (piece.window == 0) return piece.reversed ? reverse(loaded) : loaded;
  std::vector<ValueId> lanes;
  for (const int pick : piece.picks) lanes.push_back(b_.extract(loaded, pick, 1));
  return b_.pack(std::move(lanes));
}

ValueId Tile::load_pieces(ValueId pointer, const std::vector<Piece>& pieces) {
  std::vector<ValueId> parts;
  for (const Piece& piece : pieces) parts.push_back(load_piece(pointer, piece));
  return b_.pack(std::move(parts));
}

ValueId Tile::load(int id, Copy copy) {
  return by_lanes(nest_[id], copy, [&](std::optional<int> lane) {
    const std::vector<Piece> pieces = pieces_of(id, copy, lane);
    return load_pieces(context_.pointer(nest_[id].as<Load>()->buffer), pieces);
  });
}

ValueId Tile::look_up(const Value& lookup, Copy copy) {
  const std::vector<Number>& elements =
      context_.program.graph[lookup.as<Lookup>()->table].as<Constant>()->elements;
  const ValueId table = b_.table(elements);
  const AccessLimits limits = aligned_limits(lookup.dtype, context_.target);
  return by_lanes(lookup, copy, [&](std::optional<int> lane) {
    const Expr at = instantiate(lookup.as<Lookup>()->position, copy, lane);
    const Mask inside = {at, std::ssize(elements) - 1 - at};
    return load_pieces(table, split_access(at, inside, at_.lanes(), limits));
  });
}

bool Tile::can_copy_async(int id, Copy copy, int width, int lanes) {
  if (!context_.target.has_async_copy() || gathers_by_lane(nest_[id], copy) ||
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
  const Value& wanted = nest_[id];
  for (const Piece& piece : pieces_of(id, copy, std::nullopt)) {
    const int width = piece.lanes;
    const ValueId place = place_of_lane(piece.first);
    const std::vector<ValueId> operands = {array, place,
                                           context_.pointer(wanted.as<Load>()->buffer),
                                           context_.indices.lower(piece.offset)};
    if (!piece.is_partial()) {
      b_.perform(Opcode::CopyAsync, context_.masked(operands, piece.mask), width);
      continue;
    }
    // The few vectors at the ends of a row go through registers.
    Mask whole = piece.mask;
    whole.push_back(-piece.begin.value_or(0));
    whole.push_back(piece.end.value_or(width) - width);
    const ValueId is_whole = context_.indices.test(whole);
    b_.begin_if(is_whole);
    b_.perform(Opcode::CopyAsync, operands, width);
    b_.end_region();
    b_.begin_if(b_.map(ScalarOp::Not, {is_whole}));
    b_.perform(Opcode::Store, {array, place, load_piece(operands[2], piece)});
    b_.end_region();
  }
}

void Tile::look_ahead(const Lookahead& ahead) {
  for (const Copy copy : at_.copies(at_.dimensions_of(axes_in(ahead.offset)))) {
    const ValueId offset = context_.indices.lower(instantiate(ahead.offset, copy, 0));
    b_.perform(Opcode::Prefetch, {context_.pointer(ahead.buffer), offset}, at_.lanes());
  }
}

void Tile::store(const LoopNest::Store& store, Copy copy) {
  const DimensionSet dimensions = at_.dimensions_of(store.axes);
  Mask mask = instantiate(store.mask, copy);
  std::ranges::copy(at_.bounds(dimensions, copy), std::back_inserter(mask));
  if (at_.lanes_along(dimensions) > 1) {
    std::ranges::copy(at_.is_first(Level::Vector, ~dimensions), std::back_inserter(mask));
  }
  write(store.buffer, instantiate(store.offset, copy), mask, value(store.value, copy));
}

ValueId Tile::read(BufferId buffer, const Expr& offset, const Mask& mask) {
  const AccessLimits limits = limits_of(context_.program, buffer, context_.target);
  return load_pieces(context_.pointer(buffer), split_access(offset, mask, at_.lanes(), limits));
}

void Tile::write(BufferId buffer, const Expr& offset, const Mask& mask, ValueId vector) {
  const ValueId pointer = context_.pointer(buffer);
  const auto fails = [](const Expr& condition) {
    return condition.constant() && condition.offset() < 0;
  };
  for (const Piece& piece : split_access(offset, mask, at_.lanes(),
                                         limits_of(context_.program, buffer, context_.target))) {
    if (std::ranges::any_of(piece.mask, fails)) continue;
    const ValueId part = b_.extract(vector, piece.first, piece.lanes);
    const ValueId first = context_.indices.lower(piece.offset);
    if (piece.is_partial()) {
      const std::vector<ValueId> range = lane_range(piece);
      b_.perform(Opcode::StorePart, {pointer, first, part, range[0], range[1]});
    } else {
      b_.perform(
          Opcode::Store,
          context_.masked({pointer, first, piece.reversed ? reverse(part) : part}, piece.mask),
          std::ranges::count(context_.uncached, buffer) > 0);
    }
  }
}

}  // namespace polywell::passes
