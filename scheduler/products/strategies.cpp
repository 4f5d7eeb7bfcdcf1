#include "scheduler/products/strategies.h"

#include <algorithm>

#include "scheduler/products/fragments.h"
#include "scheduler/products/masks.h"
#include "scheduler/products/packing.h"
#include "scheduler/products/tuning.h"

namespace polywell::scheduler::products {
namespace {

using namespace ir;

/// A GPU's weights are those of any online softmax. A CPU's may be fast where they are rounded.
void set_precision_of_weights(Draft& draft, const Form& form) {
  LoopNest nest = draft->nest();
  const bool are_rounded =
      !form.seconds.empty() && is_narrow_float(nest[form.seconds[0].left].dtype);
  for (LoopNest::Value& value : nest.values) {
    Reduction* sum = std::get_if<Reduction>(&value.operation);
    if (sum == nullptr || !sum->is_weighted() || value.dtype != f32) continue;
    sum->precision = !draft->target.is_cpu() ? Precision::Flushing
                     : are_rounded           ? Precision::Fast
                                             : Precision::Full;
  }
  draft.use_nest(std::move(nest));
}

void skip_masked_columns(Tiling& tiling) {
  LoopNest nest = tiling.draft->nest();
  tiling.schedule.window = find_window(nest, tiling.form, tiling.axes(Role::Columns));
  if (tiling.schedule.window) tiling.draft.use_nest(std::move(nest));
}

/// Where nothing tells the sides apart, the rows are the few; else the columns lie along the
/// result.
void choose_sides(const Draft& draft, Form& form) {
  if (form.firsts.empty() || !form.across.empty() || !form.early.empty() || !form.seconds.empty())
    return;
  const int64_t rows = draft->points(form.rows), columns = draft->points(form.columns);
  const Transfer& store = *std::ranges::max_element(
      draft->transfers(), {},
      [](const Transfer& transfer) { return std::pair(transfer.is_store, transfer.bytes); });
  const bool lies_along_rows =
      store.contiguous_axis >= 0 && contains(form.rows, store.contiguous_axis);
  if (std::min(rows, columns) <= kFewRows ? columns < rows : lies_along_rows) form.transpose();
  if (draft->target.is_cpu() && std::min(rows, columns) >= kFewRowsInLanes) {
    // A CPU's lanes load the columns straight from a factor.
    const Tiling tiling(draft, form);
    const Product& first = form.firsts[0];
    if (!tiling.is_contiguous(first.right, Role::Columns) &&
        tiling.is_contiguous(first.left, Role::Rows))
      form.transpose();
  }
}

bool can_stream(Tiling& tiling, bool on_cores) {
  const auto lies_along_depth = [&](const Product& first) {
    return tiling.is_contiguous(first.right, Role::Depth) &&
           tiling.is_contiguous(first.left, Role::Depth);
  };
  // Blocks meet once for each of the batch.
  const bool can_meet = tiling.form.across.empty() ||
                        tiling.draft.sizes.prefer_at_most(
                            tiling.extent(Role::Batch), kMaxSemaphoreSlots / 2, "a batch is small");
  return !tiling.form.revisits && !tiling.draft->tuning.batch_invariant && can_meet &&
         std::ranges::all_of(tiling.form.firsts, lies_along_depth) &&
         tiling.draft.sizes.prefer_at_most(tiling.extent(Role::Rows),
                                           on_cores ? kFewRows : kFewRowsInLanes,
                                           "a product has few rows") &&
         tiling.draft.decide("stream the columns", true);
}

}  // namespace

std::optional<Candidate> propose(Draft draft) {
  LoopNest nest = draft->nest();
  merge_loads_of_parts(nest);
  draft.use_nest(std::move(nest));
  std::optional<Form> form = form_of(draft->nest());
  if (!form) return std::nullopt;
  draft.use_roles({.rows = draft->roles.rows & ~form->unrolled, .unrolled = form->unrolled});
  set_precision_of_weights(draft, *form);
  choose_sides(draft, *form);
  Tiling tiling(std::move(draft), *form);
  skip_masked_columns(tiling);
  const bool is_attention = !form->seconds.empty() || form->firsts.empty();
  if (tiling.draft->target.is_cpu()) {
    return is_attention ? attention_on_cpu(std::move(tiling)) : product_on_cpu(std::move(tiling));
  }
  const std::optional<DType> first = dtype_on_cores(tiling.draft.problem(), form->firsts);
  if (!is_attention) {
    return can_stream(tiling, first.has_value()) ? streamed_product(std::move(tiling), first)
                                                 : tiled_product(std::move(tiling), first);
  }
  const std::optional<DType> second = dtype_on_cores(tiling.draft.problem(), form->seconds);
  return first && second && !form->seconds.empty()
             ? attention_on_cores(std::move(tiling), *first, *second)
             : attention_in_lanes(std::move(tiling));
}

}  // namespace polywell::scheduler::products
