#pragma once

// Attention is found, not matched by name. For any c that is constant along the sum,
//
//     sum(exp(x - c) * g * v)   is   sum(Weight(x) * g * v) * exp(peak - c)
//
// and the right side waits for no other reduction. Factors that are constant along the sum, such as
// a softmax's total, move behind it in the same way. Whatever makes x, g and v is left as it is, so
// any change to the scores, any mask and dropout come along.

#include <vector>

#include "ir/graph/graph.h"

namespace polywell::passes {

/// The most elements of a query or of a value that a kernel keeps on chip.
inline constexpr int kWidestHead = 256;

/// For each node, whether it is a sum of such a form, with a v or with nothing but its `exp`.
std::vector<bool> find_online_sums(ir::Graph& graph);

/// For each node, whether it is a sum of such a form with a v, a sum of a Mul that gives its x, or
/// marked as attention already.
std::vector<bool> find_attention(ir::Graph& graph);

/// Rewrites those sums, and the totals of their weights. With `also_totals`, the total of any
/// softmax over the results of a product.
ir::Graph weigh_sums(ir::Graph graph, bool also_totals);

}  // namespace polywell::passes
