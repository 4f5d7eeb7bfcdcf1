#pragma once

#include <cstdint>
#include <limits>
#include <vector>

namespace polywell::passes {

/// A flow network, in which to find the cheapest set of edges that parts a source from a sink.
class Network {
 public:
  static constexpr int64_t kUncuttable = std::numeric_limits<int64_t>::max();

  explicit Network(int vertices) : leaving_(vertices) {}

  void connect(int from, int to, int64_t cost = kUncuttable);

  /// For each vertex, whether it is on the sink's side. Of equal cuts it takes the nearest to the
  /// sink. Every path must have an edge that can be cut.
  std::vector<bool> cut(int source, int sink) &&;

 private:
  struct Edge {
    int to;
    int64_t room;
  };

  /// For each vertex that can still reach the sink, the first edge of a shortest way; else -1.
  std::vector<int> ways_to(int sink) const;

  std::vector<Edge> edges_;  ///< In pairs, each the reverse of the other.
  std::vector<std::vector<int>> leaving_;
};

}  // namespace polywell::passes
