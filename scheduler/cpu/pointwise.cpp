#include "scheduler/cpu/digits.h"
#include "scheduler/cpu/strategies.h"

namespace polywell::scheduler::cpu {

using namespace ir;

Candidate pointwise(Draft draft, bool any_extent) {
  Dimension inner = draft->dimension(draft->roles.rows);
  const Dimension outer = split_off_outer_axes(draft, inner);
  const int lanes = any_extent ? draft->full_vector(draft->transfers()) : lanes_for(draft, inner);
  inner.then(Level::Vector, lanes);
  const Expr vectors = draft.tiles(inner);
  if (any_extent ||
      !draft.sizes.prefer_at_most(vectors, kRun * kRun, "the inner axis is one task")) {
    if (!any_extent) prefer_whole_steps(draft, inner, int64_t{lanes} * kRun);
    inner.then(Level::Serial, kRun)
        .then(Level::Grid, ir::ceil_div(draft.extent(inner), lanes * kRun));
  } else {
    inner.then(Level::Serial, vectors);
  }
  return draft.finish({"pointwise", {{{inner, draft.with_grid(outer)}}}});
}

}  // namespace polywell::scheduler::cpu
