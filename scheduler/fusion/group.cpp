#include "scheduler/fusion/group.h"

#include <algorithm>
#include <limits>

#include "scheduler/cost/code_size.h"

namespace polywell::scheduler {
namespace {

using namespace ir;
using passes::Access;
using passes::Placement;

void push_operands(const Graph& graph, const Access& access, std::vector<Access>& pending) {
  const Node& node = graph[access.node];
  if (node.as<Reindex>() != nullptr) {
    passes::ViewAccess view = passes::look_through(node, access);
    if (view.source) pending.push_back(*std::move(view.source));
    if (view.alternative) pending.push_back(*std::move(view.alternative));
  } else if (const Gather* gather = node.as<Gather>()) {
    // Positions read at different places are different variables, but for a harmless collision.
    constexpr int kPositionNumbers = 1 << 19;
    Access positions{node.operands[1], access.index, access.mask};
    const auto number = static_cast<int>(positions.key().low % kPositionNumbers);
    const Expr position =
        Expr::axis(LoopNest::kFirstPosition + number, graph[node.operands[0]].shape[gather->axis]);
    pending.push_back(passes::look_through(node, access, position));
    pending.push_back(std::move(positions));
  } else {
    for (const NodeId operand : node.operands) {
      pending.push_back({operand, access.index, access.mask});
    }
  }
}

Span span_after(Span before, const Overlay& overlay, bool guest_reduces) {
  if (!guest_reduces) return overlay.span;
  if (before == Span::Full || overlay.span == Span::Row) return before;
  return before == Span::Row ? Span::Column : Span::Row;
}

}  // namespace

std::optional<Refusal> GroupBuilder::follow(const Group& host, const Group& guest,
                                            std::vector<Access> pending, int64_t budget,
                                            Growth& growth) const {
  std::unordered_set<Fingerprint> shared;
  while (!pending.empty()) {
    const Access access = std::move(pending.back());
    pending.pop_back();
    const NodeId id = access.node;
    if (anchors_.is_host[id]) continue;
    const Fingerprint key = access.key();
    const bool is_memory = (anchors_.is_anchor[id] || graph_[id].as<Input>() != nullptr) &&
                           !host.inside.contains(id) && !guest.inside.contains(id);
    // What the host used to read and would now compute has to be visited again.
    if (host.visited.contains(key) && (is_memory || !host.reads.contains(id))) {
      if (shared.insert(key).second) growth.bytes_shared += example_bytes(graph_, id);
      continue;
    }
    if (!growth.visited.insert(key).second) continue;
    if (std::ssize(growth.visited) > budget) return "fusing would repeat too much work";
    growth.code += is_memory ? kLoadCode : code_size(graph_[id]);
    if (is_memory) {
      growth.reads.push_back(access);
      continue;
    }
    if (!host.computed.contains(id)) growth.computed.insert(id);
    if (graph_[id].as<Reduce>() == nullptr) {
      push_operands(graph_, access, pending);
      continue;
    }
    const auto moved = growth.members.find(id);
    const Index own =
        own_index(graph_, moved != growth.members.end() ? moved->second : host.members.at(id));
    if (access.index != own &&
        flatten(access.index, graph_[id].shape) != flatten(own, graph_[id].shape)) {
      return "a reduction is needed outside the row that makes it";
    }
  }
  return std::nullopt;
}

Group GroupBuilder::start(NodeId anchor) const {
  const Node& node = graph_[anchor];
  const Reduce* reduce = node.as<Reduce>();
  const NodeId iterated = reduce != nullptr ? node.operands[0] : anchor;
  Group group{.inside = {anchor}, .computed = {anchor}};
  for (const Expr& extent : graph_[iterated].shape) group.space.push_back({extent});
  if (reduce != nullptr) {
    for (const int axis : reduce->axes) group.space[axis].reduced = true;
  }
  const Access access{iterated, identity_index(graph_[iterated].shape)};
  group.members[anchor] = {anchor, access, reduce != nullptr ? Span::Row : Span::Full};
  Growth growth;
  follow(group, group, {access}, std::numeric_limits<int64_t>::max(), growth);
  commit(group, Group(), std::move(growth));
  return group;
}

std::variant<Growth, Refusal> GroupBuilder::try_merge(const Group& host, const Group& guest,
                                                      const Overlay* overlay,
                                                      int64_t budget) const {
  Growth growth;
  std::vector<Access> pending;
  for (const auto& [id, placement] : guest.members) {
    if (overlay == nullptr) break;
    Access access = passes::substitute_axes(placement.access, overlay->axes);
    std::ranges::copy(overlay->mask, std::back_inserter(access.mask));
    growth.members[id] = {id, access,
                          span_after(placement.span, *overlay, has_reduced_axes(guest.space))};
    pending.push_back(std::move(access));
  }
  for (const NodeId id : guest.inside) {
    if (const auto read = host.reads.find(id); read != host.reads.end()) {
      std::ranges::copy(read->second, std::back_inserter(pending));
    }
  }
  if (const auto refusal = follow(host, guest, std::move(pending), budget, growth)) return *refusal;
  return growth;
}

void GroupBuilder::commit(Group& host, const Group& guest, Growth growth) {
  for (const NodeId id : guest.inside) {
    if (!growth.members.contains(id) && !growth.computed.contains(id)) continue;
    host.inside.insert(id);
    host.computed.insert(id);
    host.reads.erase(id);
  }
  for (Access& read : growth.reads) host.reads[read.node].push_back(std::move(read));
  host.members.merge(growth.members);
  host.visited.merge(growth.visited);
  host.computed.merge(growth.computed);
  host.code += growth.code;
}

bool escapes_span(const Graph& graph, const std::set<NodeId>& inside,
                  const std::function<const Placement*(NodeId)>& placement_of,
                  const std::vector<std::vector<NodeId>>& sources, std::set<NodeId> seeds,
                  Span span) {
  for (const NodeId id : inside) {
    if (std::ranges::none_of(sources[id], [&](NodeId source) { return seeds.contains(source); })) {
      continue;
    }
    const Placement* placement = placement_of(id);
    if (placement != nullptr && (placement->span != span || graph[id].as<Reduce>() != nullptr)) {
      return true;
    }
    seeds.insert(id);
  }
  return false;
}

}  // namespace polywell::scheduler
