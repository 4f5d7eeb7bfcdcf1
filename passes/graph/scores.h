#pragma once

// *Scores* are the results of products on their way into a softmax, and all of that size which is
// computed from them: attention's scores, probabilities and their gradients, or a classifier's
// logits. They can be far larger than what they are made of and than what is made of them.

#include <set>
#include <vector>

#include "ir/graph/graph.h"

namespace polywell::passes {

/// Those of one softmax.
struct Scores {
  std::set<ir::NodeId> products;  ///< Which they start from.
  std::set<ir::NodeId> values;    ///< Those, and the maps and views that follow.
  /// All else that uses them: reductions, further products, and gathers of one from each row.
  std::set<ir::NodeId> readers;
};

/// In a graph whose dots are expanded. It leaves out scores that anything else needs.
std::vector<Scores> find_scores(const ir::Graph& graph);

/// Whether each product has at least twice as many rows and columns as it is deep. Computing them
/// again is then better than storing them.
bool outgrow_their_factors(ir::Graph& graph, const Scores& scores);

}  // namespace polywell::passes
