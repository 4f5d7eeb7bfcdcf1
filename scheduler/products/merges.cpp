#include "scheduler/products/merges.h"

#include <algorithm>

#include "passes/graph/attention.h"
#include "scheduler/products/form.h"
#include "scheduler/products/tuning.h"

namespace polywell::scheduler::products {

using namespace ir;

std::optional<Refusal> objection_to(const LoopNest& nest, const Sizes& sizes, const Target& target,
                                    const Tuning& tuning) {
  const std::optional<Form> form = has_products(nest) ? form_of(nest) : std::nullopt;
  if (!form) return kBesideProduct;
  const auto points = [&](AxisSet axes) {
    return sizes.example(product(restricted(nest.extents, axes)));
  };
  const auto is_weighted = [&](const Product& second) {
    return nest[second.id].as<Reduction>()->is_weighted();
  };
  const size_t reductions =
      form->firsts.size() + form->seconds.size() + form->across.size() + form->early.size();
  if (!tuning.mix_reductions && reductions > 1) return kMisaligned;
  if (form->firsts.size() > kMostSiblings || form->seconds.size() > 2) return kTooLarge;

  const bool is_attention = !form->seconds.empty() && is_weighted(form->seconds[0]);
  if (tuning.batch_invariant &&
      (!form->early.empty() || form->revisits || (!form->seconds.empty() && !is_attention))) {
    return kBatchInvariant;
  }
  // How a tile's columns lie among its threads depends on its rows, except in attention.
  const auto rounds = [&](int id) {
    const Reduction& across = *nest[id].as<Reduction>();
    return across.is_weighted()
               ? points(form->depth) > passes::kWidestHead
               : is_floating(nest[id].dtype) && (across.monoid == &monoid_of(Combiner::Sum) ||
                                                 across.monoid == &monoid_of(Combiner::Product));
  };
  if (tuning.batch_invariant && std::ranges::any_of(form->across, rounds)) return kBatchInvariant;
  if (!form->seconds.empty() && !form->firsts.empty()) {
    const int64_t head = std::max(points(form->depth), points(form->width));
    if (head > passes::kWidestHead || form->firsts.size() > 2) return kHeadTooWide;
    // Else what passes between them is no larger than their factors.
    if (!is_attention && points(form->columns) < 2 * head) return kSharesTooLittle;
  }
  if (!form->early.empty()) {
    const bool is_repeated = points(form->columns) > kLargestTile && form->seconds.empty();
    if (target.is_cpu() ||
        (is_repeated && points(form->rows | form->early_axes) > kMostRepeatedPoints))
      return kRepeatsWork;
  }
  // Blocks that share a sum meet once for each of the batch.
  if (!form->across.empty() && (nest[form->across[0]].as<Reduction>()->over & form->rows) != 0 &&
      points(form->batch) > kMaxSemaphoreSlots) {
    return kBesideProduct;
  }
  if (!form->across.empty() && form->batch != 0 && points(form->columns) < kLeastColumns &&
      points(form->depth) > passes::kWidestHead) {
    return kBesideProduct;
  }
  if (form->revisits) {
    const bool fills_machine = points(form->batch | form->rows) >= kRowsForWholeRows;
    if (target.is_cpu() || points(form->columns) > kWidestHeldRow || form->firsts.size() != 1 ||
        (!fills_machine && points(form->columns | form->depth) > kMostRepeatedPoints)) {
      return kProductTwice;
    }
  }
  return std::nullopt;
}

}  // namespace polywell::scheduler::products
