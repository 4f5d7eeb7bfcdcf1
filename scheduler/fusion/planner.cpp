#include "scheduler/fusion/planner.h"

#include <algorithm>
#include <set>
#include <utility>

#include <limits>
#include "scheduler/fusion/merger.h"
#include "scheduler/fusion/pricing.h"
#include "scheduler/fusion/round_order.h"
#include "support/log.h"

namespace polywell::scheduler {
namespace {

using namespace ir;

/// For each node, the most elements that depend on it with no reduction, scatter or call in
/// between.
std::vector<int64_t> find_reaches(const Graph& graph) {
  std::vector<int64_t> reaches(graph.nodes.size());
  for (NodeId id = graph.size(); id-- > 0;) {
    if (graph[id].as<Reduce>() != nullptr || graph[id].as<External>() != nullptr) continue;
    const int64_t reach = graph[id].as<Scatter>() != nullptr
                              ? example_elements(graph, graph[id].operands[1])
                              : std::max(reaches[id], example_elements(graph, id));
    for (const NodeId operand : graph[id].operands)
      reaches[operand] = std::max(reaches[operand], reach);
  }
  return reaches;
}

class Planner {
 public:
  Planner(const Graph& graph, const Anchors& anchors, const MemoryOrder& order,
          const Target& target, const Tuning& tuning)
      : graph_(graph),
        anchors_(anchors),
        order_(order),
        tuning_(tuning),
        builder_(graph, anchors),
        pricer_(graph, anchors, order, target, tuning),
        rules_{graph, anchors, order, target, tuning, result_.sources, pricer_},
        group_of_(graph.nodes.size(), -1),
        readers_(graph.nodes.size()),
        reaches_(find_reaches(graph)),
        rounds_(graph) {
    result_.sources.resize(graph.nodes.size());
  }

  Partition plan() {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!anchors_.is_anchor[id] || example_elements(graph_, id) == 0) continue;
      if (graph_[id].as<External>() != nullptr) {
        add_call(id);
      } else {
        grow(add_group(id, start_kernel(id)));
      }
    }
    collect_live_groups();
    return std::move(result_);
  }

 private:
  struct Slot {
    Group group;
    int merged_into;
    int level = 0;  ///< Above that of every producer, which bounds the search for cycles.
    std::vector<int> consumers;
  };

  int64_t points_of(const Group& group) const {
    int64_t points = 1;
    for (const Expr& extent : group.space) points *= graph_.sizes.example(extent);
    return points;
  }

  int find(int slot) {
    while (slots_[slot].merged_into != slot) {
      slot = slots_[slot].merged_into = slots_[slots_[slot].merged_into].merged_into;
    }
    return slot;
  }

  std::optional<int> producer_of(NodeId id) {
    return group_of_[id] < 0 ? std::nullopt : std::optional(find(group_of_[id]));
  }

  Group start_kernel(NodeId id) const {
    Group group = builder_.start(id);
    if (graph_[id].as<Reduce>() != nullptr || sequence_axis(graph_[id])) {
      group.fastest_axis = order_.fastest_axis(graph_[id].operands[0]);
    }
    return group;
  }

  void add_call(NodeId id) {
    const Callee* callee = graph_[id].as<External>()->callee.get();
    const auto [call, is_new] = calls_.try_emplace({callee, graph_[id].operands}, slots_.size());
    if (is_new) {
      Group group{.is_call = true, .round = graph_[id].round};
      for (const NodeId operand : graph_[id].operands) {
        group.reads[operand_view(graph_, *callee, operand).base];
      }
      add_group(id, std::move(group));
    }
    group_of_[id] = call->second;
    slots_[call->second].group.members[id] = {id};
  }

  int add_group(NodeId anchor, Group group) {
    const int slot = group_of_[anchor] = std::ssize(slots_);
    const Reduce* sum = graph_[anchor].as<Reduce>();
    if (sum != nullptr && sum->is_attention) first_of_round_.try_emplace(group.round, slot);
    for (const auto& [source, accesses] : group.reads) result_.sources[anchor].push_back(source);
    slots_.push_back({std::move(group), slot});
    for (const NodeId source : result_.sources[anchor]) depend(slot, source);
    return slot;
  }

  void depend(int slot, NodeId source) {
    readers_[source].push_back(slot);
    if (const std::optional<int> producer = producer_of(source)) {
      slots_[*producer].consumers.push_back(slot);
      raise(slot, slots_[*producer].level + 1);
    }
  }

  void raise(int first, int first_level) {
    std::vector<std::pair<int, int>> pending = {{first, first_level}};
    while (!pending.empty()) {
      const auto [slot, level] = pending.back();
      pending.pop_back();
      if (slots_[slot].level >= level) continue;
      slots_[slot].level = level;
      for (const int consumer : slots_[slot].consumers) {
        // One that has since recomputed what it read is a consumer no more, and may be a producer.
        const int reader = find(consumer);
        if (reader != slot && reads_from(slots_[reader].group, slots_[slot].group)) {
          pending.emplace_back(reader, level + 1);
        }
      }
    }
  }

  /// Whether one needs the other by way of a third group.
  bool is_separated(int a, int b) {
    if (slots_[a].level > slots_[b].level) std::swap(a, b);
    std::vector<int> pending = {b};
    std::unordered_set<int> seen;
    while (!pending.empty()) {
      const int slot = pending.back();
      pending.pop_back();
      for (const auto& [source, accesses] : slots_[slot].group.reads) {
        const std::optional<int> producer = producer_of(source);
        if (producer == a && slot != b) return true;
        if (producer && slots_[*producer].level > slots_[a].level &&
            seen.insert(*producer).second) {
          pending.push_back(*producer);
        }
      }
    }
    return false;
  }

  /// The neighbour that has not been tried and shares the most bytes.
  std::optional<int> best_neighbour(int slot, const std::unordered_set<int>& tried) {
    std::map<int, int64_t> savings;
    for (const auto& [source, accesses] : slots_[slot].group.reads) {
      const int64_t bytes = example_bytes(graph_, source);
      // A stored value is written and read; even a small one also costs a launch.
      if (const auto producer = producer_of(source)) savings[*producer] += 2 * bytes + kLaunchBytes;
      const std::vector<int>& readers = readers_[source];
      for (size_t k = readers.size() - std::min(readers.size(), kRecentReaders); k < readers.size();
           ++k) {
        savings[find(readers[k])] += bytes;
      }
    }
    // The products of a round on chip read different tensors, but are used together.
    if (const auto first = first_of_round_.find(slots_[slot].group.round);
        first != first_of_round_.end()) {
      savings[find(first->second)] = std::numeric_limits<int64_t>::max();
    }
    std::erase_if(savings, [&](const auto& entry) {
      return entry.first == slot || tried.contains(entry.first);
    });
    if (savings.empty()) return std::nullopt;
    return std::ranges::max_element(
               savings, {}, [](const auto& entry) { return std::pair(entry.second, entry.first); })
        ->first;
  }

  void grow(int slot) {
    std::unordered_set<int> tried;
    while (const std::optional<int> other = best_neighbour(slot, tried)) {
      tried.insert(*other);
      const std::optional<Refusal> refusal = merge(slot, *other);
      if (!refusal) {
        slot = find(slot);
        tried.erase(slot);
        continue;
      }
      for (const NodeId id : links(graph_, slots_[slot].group, slots_[*other].group)) {
        if (producer_of(id) == other) result_.refusals[id] = *refusal;
      }
      kFusionLog.debug("%{} stays apart from %{}: {}", slots_[slot].group.members.rbegin()->first,
                       slots_[*other].group.members.rbegin()->first, *refusal);
      if (!slots_[*other].group.is_call) recompute(slot, *other);
    }
  }

  /// A small reduction that feeds a large tensor, as a count of tokens does a gradient, is best
  /// done early and alone. Otherwise that tensor would have to wait for work that it could have
  /// shared.
  bool would_hold_up(const Group& early, const Group& other) {
    const int64_t points = points_of(early);
    const auto feeds_much_more = [&](const auto& member) {
      return member.second.over != 0 &&
             reaches_[member.first] >= std::max(kEarlyReductionRatio * points, kSmallElements);
    };
    if (early.reduced == 0 || std::ranges::none_of(early.members, feeds_much_more)) return false;
    if (points_of(other) > points) return !reads_from(other, early) && !reads_from(early, other);
    return std::ranges::any_of(other.reads, [&](const auto& read) {
      const std::optional<int> producer = producer_of(read.first);
      return producer && !early.reads.contains(read.first) &&
             points_of(slots_[*producer].group) > points;
    });
  }

  /// Whether a group uses the totals of more tensors than could share a kernel, as a joint norm
  /// does. Their kernels can share a launch, which merging with one of them would undo.
  bool joins_many_totals(const Group& reader) {
    std::set<int> producers;
    for (const auto& [source, accesses] : reader.reads) {
      if (graph_[source].as<Reduce>() != nullptr && example_elements(graph_, source) == 1) {
        producers.insert(*producer_of(source));
      }
    }
    const auto differs = [&](int slot) {
      return points_of(slots_[slot].group) != points_of(slots_[*producers.begin()].group);
    };
    return producers.size() > kMostAlikeTotals ||
           (producers.size() > 2 && std::ranges::any_of(producers, differs));
  }

  /// Whether a scatter of one keeps them apart: the other makes its base, reads its result or reads
  /// what it would overwrite. A copy that may be left out stays alone too.
  bool needs_memory_between(const Group& one, const Group& other) const {
    return std::ranges::any_of(one.members, [&](const auto& member) {
      const Node& node = graph_[member.first];
      if (node.as<Scatter>() == nullptr) return anchors_.overwritten.contains(member.first);
      const auto old = anchors_.overwritten.find(node.operands[0]);
      return other.inside.contains(node.operands[0]) || other.reads.contains(member.first) ||
             (old != anchors_.overwritten.end() && other.reads.contains(old->second));
    });
  }

  bool is_tally(const Group& group) const {
    const Scatter* scatter = graph_[group.members.begin()->first].as<Scatter>();
    return scatter != nullptr && scatter->may_collide;
  }

  NodeId first_product(const Group& group) const {
    return std::ranges::find_if(group.members,
                                [&](const auto& member) {
                                  const Reduce* sum = graph_[member.first].template as<Reduce>();
                                  return sum != nullptr && (sum->is_product || sum->is_weighted);
                                })
        ->first;
  }

  static Group merged(Group host, const Group& guest, Growth growth) {
    GroupBuilder::commit(host, guest, std::move(growth));
    return host;
  }

  std::optional<Refusal> merge(int slot, int other) {
    const auto rank = [&](int k) {
      const Group& group = slots_[k].group;
      // Of two with products the earlier one is the host, since a later one only adds to it.
      return std::tuple(group.has_product, group.has_product ? -first_product(group) : 0,
                        group.reduced != 0, points_of(group),
                        contains(group.reduced, group.fastest_axis), group.visited.size());
    };
    const auto [into, from] =
        rank(slot) > rank(other) ? std::pair(slot, other) : std::pair(other, slot);
    Group& host = slots_[into].group;
    const Group& guest = slots_[from].group;
    if (host.is_call || guest.is_call) return kExternalCall;
    if (needs_memory_between(host, guest) || needs_memory_between(guest, host)) return kScattered;
    if (is_tally(host) || is_tally(guest)) return kTally;
    const auto origin = [&](const Group& group) {
      return graph_[group.members.begin()->first].origin;
    };
    if (!tuning_.fuse && origin(host) != origin(guest)) return kSwitchedOff;
    if (draw(tuning_.seed, uint64_t(slot) << 32 | other, 100) < tuning_.random_cuts) {
      return kDrawn;
    }
    if (is_separated(into, from)) return kSeparated;
    const auto gathers_from = [&](const Group& reader, const Group& writer) {
      return writer.reduced != 0 && reads_from(reader, writer) && joins_many_totals(reader);
    };
    if (gathers_from(host, guest) || gathers_from(guest, host)) return kManyTotals;
    if (!host.has_product && (would_hold_up(host, guest) || would_hold_up(guest, host))) {
      return kNeededEarly;
    }

    std::variant<Merger, Refusal> outcome = best_merger(builder_, rules_, host, guest);
    if (const Refusal* refusal = std::get_if<Refusal>(&outcome)) return *refusal;
    if (!rounds_.allow_merging(host, guest)) return kOtherRound;
    auto& [finer_host, growth, doubt] = std::get<Merger>(outcome);
    if (doubt && !pricer_.pays(merged(finer_host.value_or(host), guest, growth), host, guest)) {
      return doubt;
    }
    if (finer_host) host = *std::move(finer_host);
    GroupBuilder::commit(host, guest, std::move(growth));
    Slot& gone = slots_[from];
    gone.merged_into = into;
    gone.group = {};
    std::ranges::copy(std::exchange(gone.consumers, {}),
                      std::back_inserter(slots_[into].consumers));
    const int level = std::max(gone.level, std::exchange(slots_[into].level, -1));
    raise(into, level);
    return std::nullopt;
  }

  /// Has a group compute for itself the parts that it needs of another's values: slices, gathers
  /// and paddings of a costly value. If they add up to much more than the whole, the time model
  /// decides.
  void recompute(int slot, int producer) {
    Group& host = slots_[slot].group;
    const Group& guest = slots_[producer].group;
    if (!tuning_.fuse || guest.reduced != 0 || !reads_from(host, guest) ||
        needs_memory_between(host, guest) || needs_memory_between(guest, host))
      return;
    const int64_t points = points_of(host);
    bool is_in_doubt = false;
    for (const auto& [id, placement] : guest.members) {
      const auto read = host.reads.find(id);
      const int64_t accesses = read == host.reads.end() ? 0 : std::ssize(read->second);
      if (anchors_.is_result[id] || anchors_.is_row_major[id] ||
          accesses * points > kMaxPricedRepeats * example_elements(graph_, id)) {
        return;
      }
      is_in_doubt |= example_elements(graph_, id) == points ||
                     accesses * points > kMaxRepeats * example_elements(graph_, id);
    }
    auto outcome = builder_.try_merge(host, guest, nullptr, budget_for(host, guest));
    Growth* growth = std::get_if<Growth>(&outcome);
    if (growth == nullptr || rules_.check(host, guest, *growth)) return;
    is_in_doubt |= rules_.doubt(host, guest, *growth).has_value();
    if (is_in_doubt && !pricer_.pays(merged(host, guest, *growth), host, guest)) return;
    for (const passes::Access& read : growth->reads) depend(slot, read.node);
    GroupBuilder::commit(host, guest, std::move(*growth));
  }

  void collect_live_groups() {
    std::vector<int> order;
    for (int slot = 0; slot < std::ssize(slots_); ++slot) {
      if (find(slot) == slot) order.push_back(slot);
    }
    std::ranges::stable_sort(order, {}, [&](int slot) { return slots_[slot].level; });
    std::vector<bool> is_needed = anchors_.is_result;
    for (size_t k = order.size(); k-- > 0;) {
      Group& group = slots_[order[k]].group;
      if (std::ranges::none_of(group.members,
                               [&](const auto& member) { return bool{is_needed[member.first]}; })) {
        continue;
      }
      for (const auto& [source, accesses] : group.reads) is_needed[source] = true;
      result_.groups.push_back(std::move(group));
    }
    std::ranges::reverse(result_.groups);
  }

  const Graph& graph_;
  const Anchors& anchors_;
  const MemoryOrder& order_;
  const Tuning& tuning_;
  Partition result_;
  GroupBuilder builder_;
  Pricer pricer_;
  MergeRules rules_;
  std::vector<Slot> slots_;
  std::vector<int> group_of_;
  std::vector<std::vector<int>> readers_;
  std::vector<int64_t> reaches_;
  RoundOrder rounds_;
  std::map<int, int> first_of_round_;  ///< A slot for each round whose scores stay on chip.
  std::map<std::pair<const Callee*, std::vector<NodeId>>, int> calls_;
};

}  // namespace

Partition fuse(const Graph& graph, const Anchors& anchors, const MemoryOrder& order,
               const Target& target, const Tuning& tuning) {
  return Planner(graph, anchors, order, target, tuning).plan();
}

}  // namespace polywell::scheduler
