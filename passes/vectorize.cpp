#include "passes/vectorize.h"

#include <algorithm>

#include "passes/access.h"

namespace polywell::passes {
namespace {

using namespace ir;

constexpr int kLaneAxis = LoopNest::kFirstPosition - 1;

std::optional<Piece> make_piece(const Expr& offset, const Mask& mask, int first, int lanes,
                                bool must_align) {
  const Expr lane = lane_variable(lanes);
  const Expr own = at_lane(offset, first + lane);
  Piece piece{first, lanes, own};
  if (lanes > 1) {
    const std::optional<Expr> stride = stride_along(own, kLaneAxis);
    if (stride != Expr(1) && stride != Expr(-1)) return std::nullopt;
    piece.reversed = stride != Expr(1);
    piece.offset = at_lane(own, piece.reversed ? lanes - 1 : 0);
    if (must_align && piece.offset % lanes != 0) return std::nullopt;
  }
  for (const Expr& whole : mask) {
    const Expr condition = at_lane(whole, first + lane);
    if (provably_nonnegative(condition)) continue;
    if (const std::optional<Expr> uniform = for_all_lanes(condition, lanes)) {
      piece.mask.push_back(*uniform);
      continue;
    }
    const std::optional<Expr> slope = stride_along(condition, kLaneAxis);
    const Expr at_first = at_lane(condition, 0);
    if (slope == Expr(1) && !piece.reversed) {
      piece.begin = piece.begin ? max(*piece.begin, -at_first) : -at_first;
    } else if (slope == Expr(-1) && !piece.reversed) {
      piece.end = piece.end ? min(*piece.end, at_first + 1) : at_first + 1;
    } else {
      return std::nullopt;
    }
  }
  return piece;
}

}  // namespace

Expr lane_variable(int lanes) { return Expr::axis(kLaneAxis, lanes); }

Expr at_lane(const Expr& expr, const Expr& lane) {
  return substitute(expr, [&](const Atom& variable) -> std::optional<Expr> {
    const bool is_lane = variable.kind == Atom::Kind::Axis && variable.number == kLaneAxis;
    return is_lane && Expr::axis(kLaneAxis, variable.left) != lane ? std::optional(lane)
                                                                   : std::nullopt;
  });
}

std::optional<Expr> for_all_lanes(const Expr& condition, int lanes) {
  const Expr lane = lane_variable(lanes);
  if (!condition.uses(lane)) return condition;
  // The sign survives a floor division, and if the lane does not, any lane can speak for all.
  if ((condition / lanes).uses(lane)) return std::nullopt;
  return at_lane(condition, 0);
}

std::vector<Piece> split_access(const Expr& offset, const Mask& mask, int lanes,
                                AccessLimits limits) {
  const auto is_uniform = [&](const Expr& condition) {
    return for_all_lanes(condition, lanes).has_value();
  };
  if (!offset.uses(lane_variable(lanes)) && std::ranges::all_of(mask, is_uniform)) lanes = 1;
  for (int width = std::min(lanes, limits.max_lanes);; width /= 2) {
    std::vector<Piece> pieces;
    for (int first = 0; first < lanes; first += width) {
      std::optional<Piece> piece = make_piece(offset, mask, first, width, limits.must_align);
      if (!piece) break;
      pieces.push_back(*std::move(piece));
    }
    if (std::ssize(pieces) * width == lanes) return pieces;
  }
}

}  // namespace polywell::passes
