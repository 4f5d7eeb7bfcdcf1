#include "scheduler/fusion/ordering.h"

#include <algorithm>
#include <functional>
#include <set>

namespace polywell::scheduler {
namespace {

using namespace ir;

bool overwrites_safely(const Graph& graph, const Partition& partition, const Group& group,
                       NodeId input, NodeId value) {
  const auto reads = group.reads.find(input);
  if (reads == group.reads.end()) return true;
  const passes::Placement& placement = group.members.at(value);
  const Shape& shape = graph[input].shape;
  const Expr written = flatten(own_index(graph, placement), shape);
  const auto reads_elsewhere = [&](const passes::Access& read) {
    return flatten(read.index, shape) != written;
  };
  if (std::ranges::any_of(reads->second, reads_elsewhere)) return false;
  if (placement.axes == axes_of(group.space)) return true;
  // Only the thread that stores a result for many points may read the old one.
  std::set<NodeId> dependent = {input};
  for (const NodeId id : group.inside) {
    const auto is_dependent = [&](NodeId source) { return dependent.contains(source); };
    if (std::ranges::none_of(partition.sources[id], is_dependent)) continue;
    const auto user = group.members.find(id);
    if (user != group.members.end() &&
        (user->second.axes != placement.axes || user->second.over != 0)) {
      return false;
    }
    dependent.insert(id);
  }
  return true;
}

class Orderer {
 public:
  Orderer(Graph& graph, Anchors& anchors, Partition& partition)
      : graph_(graph), anchors_(anchors), partition_(partition) {
    for (int group = 0; group < std::ssize(partition.groups); ++group) enter(group);
  }

  std::vector<std::vector<int>> order() {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const std::optional<NodeId> old = overwritten_by(id);
      if (old && graph_[*old].as<Scatter>() != nullptr) try_in_place(id, *old);
    }
    for (Update& update : graph_.updates) {
      if (writer_.contains(update.node)) protect(update);
    }
    return waves();
  }

 private:
  void enter(int group) {
    successors_.emplace_back();
    for (const auto& [id, placement] : partition_.groups[group].members) writer_[id] = group;
    for (const auto& [id, accesses] : partition_.groups[group].reads) {
      readers_[id].push_back(group);
      if (writer_.contains(id)) successors_[writer_[id]].push_back(group);
    }
  }

  bool leads_to_any(int start, const std::vector<int>& targets) const {
    std::vector<int> pending = {start};
    std::unordered_set<int> seen;
    while (!pending.empty() && !targets.empty()) {
      const int group = pending.back();
      pending.pop_back();
      if (std::ranges::count(targets, group) > 0) return true;
      for (const int next : successors_[group]) {
        if (seen.insert(next).second) pending.push_back(next);
      }
    }
    return false;
  }

  /// What a scatter would overwrite, if its base were left out.
  std::optional<NodeId> overwritten_by(NodeId id) const {
    if (graph_[id].as<Scatter>() == nullptr || !writer_.contains(id)) return std::nullopt;
    const auto found = anchors_.overwritten.find(graph_[id].operands[0]);
    return found != anchors_.overwritten.end() ? std::optional(found->second) : std::nullopt;
  }

  bool try_in_place(NodeId scatter, NodeId old) {
    const NodeId copy = graph_[scatter].operands[0];
    const int copier = writer_.at(copy);
    const int writer = writer_.at(scatter);
    std::vector<int> others = readers_[old];
    std::erase(others, copier);
    if (leads_to_any(writer, others)) return false;
    for (const int reader : others) successors_[reader].push_back(writer);
    for (std::vector<int>& successors : successors_)
      std::ranges::replace(successors, copier, writer);
    successors_[copier].clear();
    partition_.groups[copier] = {};
    partition_.left_out.insert(copy);
    return true;
  }

  void protect(Update& update) {
    const NodeId input = graph_.arguments[update.argument].node;
    // The first to write is the base of the first scatter.
    NodeId first = update.node;
    while (graph_[first].as<Scatter>() != nullptr) {
      if (overwritten_by(first) == input && try_in_place(first, input)) return;
      first = graph_[first].operands[0];
      if (partition_.left_out.contains(first)) first = graph_[first].operands[0];
    }
    int writer = writer_[first];
    std::vector<int> others = readers_[input];
    std::erase(others, writer);
    if (!overwrites_safely(graph_, partition_, partition_.groups[writer], input, first) ||
        leads_to_any(writer, others)) {
      partition_.refusals[update.node] = kStillNeeded;
      update.node = add_late_copy(update.node);
      writer = writer_[update.node];
      others = readers_[input];
    }
    for (const int reader : others) successors_[reader].push_back(writer);
  }

  NodeId add_late_copy(NodeId value) {
    const NodeId copy = add_copy(graph_, value);
    anchors_.add_result();
    partition_.groups.push_back(GroupBuilder(graph_, anchors_).start(copy));
    enter(std::ssize(partition_.groups) - 1);
    return copy;
  }

  std::vector<std::vector<int>> waves() const {
    std::vector<int> waiting(successors_.size());
    for (const std::vector<int>& successors : successors_) {
      for (const int next : successors) ++waiting[next];
    }
    std::vector<int> ready;
    std::multiset<int> open_rounds;
    for (int group = 0; group < std::ssize(waiting); ++group) {
      if (partition_.groups[group].members.empty()) continue;
      if (waiting[group] == 0) ready.push_back(group);
      if (round_of(group) != 0) open_rounds.insert(round_of(group));
    }
    std::vector<std::vector<int>> result;
    while (!ready.empty()) {
      for (const int group : result.emplace_back(take_wave(ready, open_rounds))) {
        if (round_of(group) != 0) open_rounds.erase(open_rounds.find(round_of(group)));
        for (const int next : successors_[group]) {
          if (--waiting[next] == 0) ready.push_back(next);
        }
      }
    }
    return result;
  }

  int round_of(int group) const { return partition_.groups[group].round; }

  /// A later round waits while anything else can run, so that it reuses the earlier ones' memory.
  std::vector<int> take_wave(std::vector<int>& ready, const std::multiset<int>& open_rounds) const {
    const int least =
        round_of(std::ranges::min(ready, {}, std::bind_front(&Orderer::round_of, this)));
    const int last = std::max(least, open_rounds.empty() ? 0 : *open_rounds.begin());
    const auto later =
        std::ranges::stable_partition(ready, [&](int group) { return round_of(group) <= last; });
    std::vector<int> wave(ready.begin(), later.begin());
    ready.erase(ready.begin(), later.begin());
    return wave;
  }

  Graph& graph_;
  Anchors& anchors_;
  Partition& partition_;
  std::map<NodeId, int> writer_;
  std::map<NodeId, std::vector<int>> readers_;
  std::vector<std::vector<int>> successors_;
};

}  // namespace

std::vector<std::vector<int>> order_groups(Graph& graph, Anchors& anchors, Partition& partition) {
  return Orderer(graph, anchors, partition).order();
}

}  // namespace polywell::scheduler
