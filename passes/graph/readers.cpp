#include "passes/graph/readers.h"

#include <algorithm>
#include <tuple>

#include "passes/graph/attention.h"

namespace polywell::passes {
namespace {

using namespace ir;

/// The same for readers that go through the scores in the same way.
Fingerprint direction_of(const Graph& graph, const Scores& scores, NodeId id, const Reader& reader,
                         bool in_strips) {
  Index at(reader.space.size());
  int next = 0;
  for (const AxisSet set : {reader.kept, reader.summed}) {
    const Index digits =
        unflatten(Expr::axis(next, reader.extent(set)), restricted(reader.space, set));
    for (const int axis : members_of(set)) {
      at[axis] =
          in_strips && set == reader.kept ? digits[axis] : Expr::axis(next++, reader.space[axis]);
    }
    if (in_strips) next = 1;
  }
  // Operands come first, so this ends with the earliest product that the reader needs.
  std::map<NodeId, Index, std::greater<>> reached = {{graph[id].operands[0], at}};
  Fingerprint direction;
  for (const auto& [node, index] : reached) {
    if (scores.products.contains(node)) {
      Hasher hasher;
      for (const Expr& position : index) hasher.add(position.id());
      direction = hasher.add(node).finish();
    }
    if (!is_pointwise(graph[node]) || node < *scores.products.begin()) continue;
    const Reindex* view = graph[node].as<Reindex>();
    for (const NodeId operand : graph[node].operands) {
      const bool leads_on = scores.values.contains(operand) ||
                            (node == graph[id].operands[0] && !scores.values.contains(node));
      if (leads_on)
        reached.emplace(operand, view != nullptr ? composed(view->index, index) : index);
    }
  }
  return direction;
}

class RoundAssigner {
 public:
  RoundAssigner(const Graph& graph, const Scores& scores, const std::vector<bool>& is_online,
                bool in_strips, Readers& readers)
      : graph_(graph),
        is_online_(is_online),
        in_strips_(in_strips),
        readers_(readers),
        first_(readers.begin()->first),
        last_(readers.rbegin()->first),
        finished_after_(last_ + 1) {
    for (const auto& [id, reader] : readers) {
      directions_[id] = direction_of(graph, scores, id, reader, in_strips);
    }
  }

  void assign() {
    for (NodeId id = first_; id <= last_; ++id) {
      for (const NodeId operand : graph_[id].operands) {
        finished_after_[id] = std::max(finished_after_[id], finished_after_[operand]);
      }
      if (!readers_.contains(id)) continue;
      levels_[id] = earliest_level(id);
      finished_after_[id] = std::max(finished_after_[id], levels_[id] + 1);
    }
    delay_last_readers();
    number_rounds();
  }

 private:
  /// How many sweeps, one after another, have to come before the reader's.
  int earliest_level(NodeId id) const {
    int level = 0;
    std::set<NodeId, std::greater<>> reached(graph_[id].operands.begin(),
                                             graph_[id].operands.end());
    for (const NodeId node : reached) {
      if (node < first_) break;
      if (readers_.contains(node)) {
        const bool shares_sweep = directions_.at(node) == directions_.at(id) &&
                                  (in_strips_ || (is_online_[id] && levels_.at(node) == 0));
        level = std::max(level, levels_.at(node) + (shares_sweep ? 0 : 1));
      } else if (is_pointwise(graph_[node])) {
        reached.insert(graph_[node].operands.begin(), graph_[node].operands.end());
      } else {
        level = std::max(level, finished_after_[node]);
      }
    }
    return level;
  }

  /// One that no other waits for joins the last sweep in its direction, as dv does dk.
  void delay_last_readers() {
    std::vector<bool> is_awaited(last_ + 1);
    for (NodeId id = last_; id >= first_; --id) {
      if (!is_awaited[id] && !readers_.contains(id)) continue;
      for (const NodeId operand : graph_[id].operands) is_awaited[operand] = true;
    }
    for (auto& [id, level] : levels_) {
      if (is_awaited[id] || level == 0) continue;
      for (const auto& [other, its_level] : levels_) {
        if (directions_[other] == directions_[id]) level = std::max(level, its_level);
      }
    }
  }

  /// On chip, the sums of a round's products share a thread's registers, and have one width.
  void number_rounds() {
    constexpr int kWidestPair = kWidestHead / 4;
    struct Round {
      int level;
      Fingerprint direction;
      std::vector<Expr> widths;
    };
    std::vector<Round> rounds;
    for (auto& [id, reader] : readers_) {
      const Expr width = reader.extent(reader.width);
      const auto has_room = [&, id = id](const Round& round) {
        return round.level == levels_[id] && round.direction == directions_[id] &&
               (in_strips_ || width == 1 || round.widths.empty() ||
                (round.widths == std::vector{width} && graph_.sizes.example(width) <= kWidestPair));
      };
      reader.round = static_cast<int>(std::ranges::find_if(rounds, has_room) - rounds.begin());
      if (reader.round == std::ssize(rounds)) rounds.push_back({levels_[id], directions_[id]});
      if (width != 1) rounds[reader.round].widths.push_back(width);
    }
  }

  const Graph& graph_;
  const std::vector<bool>& is_online_;
  bool in_strips_;
  Readers& readers_;
  NodeId first_;
  NodeId last_;
  std::vector<int> finished_after_;  ///< For each node, so many sweeps.
  std::map<NodeId, int> levels_;
  std::map<NodeId, Fingerprint> directions_;
};

}  // namespace

Readers describe_readers(const Graph& graph, const std::vector<AxisSet>& varying,
                         const Scores& scores) {
  Readers readers;
  for (const NodeId id : scores.readers) {
    const NodeId term = graph[id].operands[0];
    Reader& reader = readers[id] = {graph[term].shape};
    const AxisSet all = axes_of(reader.space);
    const Reduce* reduce = graph[id].as<Reduce>();
    reader.summed =
        all & (reduce != nullptr ? set_of(reduce->axes) : only(graph[id].as<Gather>()->axis));
    reader.kept = all & ~reader.summed;
    if (scores.values.contains(term)) continue;
    AxisSet own = 0;
    for (const NodeId factor : graph[term].operands) {
      const std::vector<NodeId>& sources = graph[factor].operands;
      if (!sources.empty() && scores.values.contains(sources[0])) own |= varying[factor];
    }
    reader.width = reader.kept & ~own;
    reader.kept &= own;
  }
  return readers;
}

void assign_rounds(const Graph& graph, const Scores& scores, const std::vector<bool>& is_online,
                   bool in_strips, Readers& readers) {
  RoundAssigner(graph, scores, is_online, in_strips, readers).assign();
}

}  // namespace polywell::passes
