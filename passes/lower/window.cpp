#include "passes/lower/window.h"

#include "passes/lower/exchange.h"

namespace polywell::passes {
namespace {

using namespace ir;

/// The least or the largest of a bound over the block's rows, within [0, extent].
Expr outermost(KernelContext& context, Block& block, int bound, Combiner combiner,
               const Expr& extent) {
  KernelBuilder& b = context.builder;
  Tile& tile = block.tile(0);
  const Coordinates& at = tile.coordinates();
  const ValueId end = b.cast(context.indices.lower(extent), i64);
  const ValueId zero = b.constant(Number::of(i64, 0));
  const Accumulator accumulator(b, monoid_of(combiner), b.index_type());
  std::vector<Accumulator::Item> items;
  for (const Copy copy : tile.copies_of(bound)) {
    const ValueId within =
        b.map(ScalarOp::Min, {b.map(ScalarOp::Max, {tile.value(bound, copy), zero}), end});
    items.push_back(
        {{b.broadcast(b.cast(within, b.index_type()), at.lanes_along(tile.dimensions_of(bound)))},
         tile.test(at.bounds(tile.dimensions_of(bound), copy))});
  }
  Partial partial{accumulator, accumulator.gather(items, true)};
  const int threads = at.layout().bits_of(Level::Thread, tile.dimensions_of(bound));
  Exchange(context, at, threads, block.parity()).across_threads({&partial, 1});
  const ValueId known = b.index(IndexOp::Min, partial.state[0], context.indices.lower(extent));
  return context.indices.variable(b.label(known, combiner == Combiner::Min ? "begin" : "end"),
                                  extent + 1);
}

}  // namespace

void apply_window(KernelContext& context, const LoopNest& nest, const Window& window,
                  Block& block) {
  const Layout& layout = block.tile(0).coordinates().layout();
  const Expr extent = product(restricted(nest.extents, window.axes));
  context.builder.comment("Find the columns that the mask leaves to this block.");
  const Expr begin =
      window.begin < 0 ? 0 : outermost(context, block, window.begin, Combiner::Min, extent);
  const Expr end =
      window.end < 0 ? extent : outermost(context, block, window.end, Combiner::Max, extent);
  if (window.end >= 0) block.limit_loads(window.axes, end);

  for (const int loop : members_of(block.loops_along(0, layout.dimensions_of(window.axes)))) {
    const PlacedDigit digit = loops_of(layout)[loop];
    Expr stride = 1;
    for (int k = 0; k < digit.position; ++k)
      stride = stride * layout.dimensions[digit.dimension].digits[k].extent;
    // Where blocks take the tiles in turn, each starts at its own.
    const Expr own = block.tile(0).coordinates().origin(digit.dimension);
    const int tile = layout.dimensions[digit.dimension].tile();
    const Expr first = window.begin < 0 ? 0 : max((begin - own + stride - tile) / stride, 0);
    Expr last = (end - own + stride - 1) / stride;
    // Where blocks take a stretch each, none runs on into the next.
    const std::vector<Digit>& digits = layout.dimensions[digit.dimension].digits;
    if (digit.position + 1 < std::ssize(digits)) last = min(last, digits[digit.position].extent);
    block.narrow(loop, first, max(last - first, 0));
  }
}

}  // namespace polywell::passes
