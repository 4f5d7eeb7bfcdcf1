#pragma once

// Keeps scores (see scores.h) out of memory by computing them again. Readers that can share one
// sweep form a *round*, and each round gets a copy of the scores that lies as it needs them: the
// axes that it keeps, then those that it sums. Attention's gradient has three:
//
//     keeps the queries   the maximum, the total and the result
//     keeps the queries   dq, which has to wait for the first round
//     keeps the keys      dk and dv
//
// Where a product is shallow, each round then fuses into one kernel. Where it is deep, as in front
// of a language model's loss, a round is done in *strips* of what it keeps, one after another.

#include "ir/graph/graph.h"

namespace polywell::passes {

struct RoundLimits {
  /// The depth up to which scores can stay on chip. A classifier has one product, without a batch.
  int attention_depth;
  int classifier_depth;
  int64_t stored_scores;  ///< Up to so many elements are not worth strips.
};

ir::Graph compute_scores_in_rounds(ir::Graph graph, const RoundLimits& limits);

}  // namespace polywell::passes
