// A tile's loads and stores.

#include <algorithm>

#include "passes/lower/tile.h"

namespace polywell::passes {

using namespace ir;

std::vector<Piece> Tile::pieces_of(int id, Copy copy, std::optional<int> lane) {
  const BufferId buffer = nest_[id].buffer;
  const auto limits =
      std::ranges::count(context_.written, buffer) > 0 ? limits_of : read_only_limits_of;
  return split_access(instantiate(nest_[id].expr, copy, lane), mask_of(id, copy, lane), at_.lanes(),
                      limits(context_.program, buffer, context_.target));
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
    return load_pieces(context_.pointer(nest_[id].buffer), pieces);
  });
}

ValueId Tile::look_up(const Value& lookup, Copy copy) {
  const std::vector<Number>& elements =
      context_.program.graph[lookup.node].as<Constant>()->elements;
  const ValueId table = b_.table(elements);
  const AccessLimits limits = aligned_limits(lookup.dtype, context_.target);
  return by_lanes(lookup, copy, [&](std::optional<int> lane) {
    const Expr at = instantiate(lookup.expr, copy, lane);
    const Mask inside = {at, std::ssize(elements) - 1 - at};
    return load_pieces(table, split_access(at, inside, at_.lanes(), limits));
  });
}

void Tile::load_into(int id, Copy copy, ValueId array, const Expr& slot, const Expr& slots) {
  constexpr int kLeastAsyncBytes = 4;
  const Value& wanted = nest_[id];
  const int width = context_.slot_piece(wanted.dtype, at_.lanes());
  const std::vector<Piece> pieces =
      gathers_by_lane(wanted, copy) ? std::vector<Piece>() : pieces_of(id, copy, std::nullopt);
  const auto is_plain = [&](const Piece& piece) {
    return piece.lanes == width && !piece.reversed && piece.window == 0;
  };
  const bool is_async = context_.target.has_async_copy() && !pieces.empty() &&
                        std::ranges::all_of(pieces, is_plain) &&
                        width * size_of(wanted.dtype) >= kLeastAsyncBytes;
  if (!is_async) {
    context_.store_slot(array, slot, slots, b_.broadcast(load(id, copy), at_.lanes()));
    return;
  }
  for (const Piece& piece : pieces) {
    const ValueId place = context_.indices.lower((slots * (piece.first / width) + slot) * width);
    const std::vector<ValueId> operands = {array, place, context_.pointer(wanted.buffer),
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

void Tile::store(const LoopNest::Store& store, Copy copy, ValueId vector) {
  Mask mask = instantiate(store.mask, copy);
  std::ranges::copy(at_.bounds(at_.dimensions_of(store.span), copy), std::back_inserter(mask));
  const ValueId pointer = context_.pointer(store.buffer);
  for (const Piece& piece :
       split_access(instantiate(store.offset, copy), mask, at_.lanes(),
                    limits_of(context_.program, store.buffer, context_.target))) {
    const ValueId part = b_.extract(vector, piece.first, piece.lanes);
    const ValueId offset = context_.indices.lower(piece.offset);
    if (piece.is_partial()) {
      const std::vector<ValueId> range = lane_range(piece);
      b_.perform(Opcode::StorePart, {pointer, offset, part, range[0], range[1]});
    } else {
      b_.perform(
          Opcode::Store,
          context_.masked({pointer, offset, piece.reversed ? reverse(part) : part}, piece.mask),
          std::ranges::count(context_.uncached, store.buffer) > 0);
    }
  }
}

}  // namespace polywell::passes
