#include "passes/graph/min_cut.h"

#include <algorithm>

#include "support/error.h"

namespace polywell::passes {

void Network::connect(int from, int to, int64_t cost) {
  leaving_[from].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({to, cost});
  leaving_[to].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({from, 0});
}

std::vector<int> Network::ways_to(int sink) const {
  std::vector<int> ways(leaving_.size(), -1);
  std::vector<int> reached = {sink};
  for (size_t k = 0; k < reached.size(); ++k) {
    for (const int back : leaving_[reached[k]]) {
      const int from = edges_[back].to;
      if (from == sink || ways[from] >= 0 || edges_[back ^ 1].room == 0) continue;
      ways[from] = back ^ 1;
      reached.push_back(from);
    }
  }
  return ways;
}

// Edmonds and Karp: fill shortest paths until there is none.
std::vector<bool> Network::cut(int source, int sink) && {
  std::vector<int> ways = ways_to(sink);
  for (; ways[source] >= 0; ways = ways_to(sink)) {
    int64_t flow = kUncuttable;
    for (int at = source; at != sink; at = edges_[ways[at]].to) {
      flow = std::min(flow, edges_[ways[at]].room);
    }
    ensure(flow < kUncuttable / 2, "a network has no cut");
    for (int at = source; at != sink; at = edges_[ways[at]].to) {
      edges_[ways[at]].room -= flow;
      edges_[ways[at] ^ 1].room += flow;
    }
  }
  std::vector<bool> is_beyond(ways.size());
  for (size_t vertex = 0; vertex < ways.size(); ++vertex) is_beyond[vertex] = ways[vertex] >= 0;
  is_beyond[sink] = true;
  return is_beyond;
}

}  // namespace polywell::passes
