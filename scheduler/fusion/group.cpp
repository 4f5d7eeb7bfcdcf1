#include "scheduler/fusion/group.h"

#include <algorithm>
#include <bit>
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
        Expr::variable(Variable::Position, number, graph[node.operands[0]].shape[gather->axis]);
    pending.push_back(passes::look_through(node, access, position));
    pending.push_back(std::move(positions));
  } else {
    for (const NodeId operand : node.operands) {
      pending.push_back({operand, access.index, access.mask});
    }
  }
}

/// What a member needs at each of its points.
void push_operands(const Graph& graph, const Placement& member, std::vector<Access>& pending) {
  const Node& node = graph[member.node];
  if (member.access.node == member.node) return pending.push_back(member.access);
  for (size_t k = 0; k < node.operands.size(); ++k) {
    // A scatter only has to wait for its base.
    pending.push_back(k == 0 && node.as<Scatter>() != nullptr
                          ? Access{node.operands[0], Index(node.shape.size())}
                          : Access{node.operands[k], member.access.index, member.access.mask});
  }
}

Placement moved(const Placement& placement, const Index& axes) {
  return {placement.node, passes::substitute_axes(placement.access, axes),
          axes_under(placement.axes, axes), axes_under(placement.over, axes)};
}

/// A broadcast holds no more than its operand.
int64_t distinct_bytes(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (const Constant* constant = node.as<Constant>()) {
    return std::ssize(constant->elements) * size_of(node.dtype);
  }
  const bool is_view = node.as<Reindex>() != nullptr && node.operands.size() == 1;
  const int64_t own = example_bytes(graph, id);
  return is_view ? std::min(own, distinct_bytes(graph, node.operands[0])) : own;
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
      if (shared.insert(key).second) growth.bytes_shared += distinct_bytes(graph_, id);
      continue;
    }
    if (!growth.visited.insert(key).second) continue;
    if (std::ssize(growth.visited) > budget) return kRepeatsWork;
    growth.code += is_memory ? kLoadCode : code_size(graph_[id]);
    if (is_memory) {
      growth.reads.push_back(access);
      continue;
    }
    if (!host.computed.contains(id)) growth.computed.insert(id);
    if (passes::iterated_node(graph_, id) == id) {
      push_operands(graph_, access, pending);
      continue;
    }
    const auto moved = growth.members.find(id);
    const Index own =
        own_index(graph_, moved != growth.members.end() ? moved->second : host.members.at(id));
    if (access.index != own &&
        flatten(access.index, graph_[id].shape) != flatten(own, graph_[id].shape)) {
      return kOutsideItsRow;
    }
  }
  return std::nullopt;
}

Group GroupBuilder::start(NodeId anchor) const {
  const Node& node = graph_[anchor];
  const Reduce* reduce = node.as<Reduce>();
  const NodeId iterated = passes::iterated_node(graph_, anchor);
  const Shape& space = graph_[iterated].shape;
  const AxisSet over = reduce != nullptr ? set_of(reduce->axes) & axes_of(space) : 0;
  const Placement placement{
      anchor, {iterated, identity_index(space)}, axes_of(space) & ~over, over};
  Group group{.has_product = reduce != nullptr && (reduce->is_product || reduce->is_weighted),
              .round = node.round,
              .space = space,
              .reduced = over | passes::sequence_axes(graph_, placement),
              .members = {{anchor, placement}},
              .inside = {anchor},
              .computed = {anchor}};
  std::vector<Access> pending;
  push_operands(graph_, placement, pending);
  Growth growth;
  follow(group, group, std::move(pending), std::numeric_limits<int64_t>::max(), growth);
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
    Placement& own = growth.members[id] = moved(placement, overlay->axes);
    for (const Expr& condition : overlay->mask) {
      if (!overlay->shortened_host) own.axes |= axes_in(condition);
      if (includes(own.axes | own.over, axes_in(condition))) own.access.mask.push_back(condition);
    }
    push_operands(graph_, own, pending);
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
  host.round = std::max(host.round, guest.round);
}

Group GroupBuilder::refined(const Group& group, const passes::Refinement& refinement) const {
  Group result{.has_product = group.has_product,
               .round = group.round,
               .space = refinement.extents,
               .reduced = refinement.apply(group.reduced),
               .fastest_axis = int(std::bit_width(refinement.apply(only(group.fastest_axis)))) - 1,
               .inside = group.inside,
               .computed = group.computed};
  std::vector<Access> pending;
  for (const auto& [id, placement] : group.members) {
    result.members[id] = moved(placement, refinement.old_axes);
    push_operands(graph_, result.members[id], pending);
  }
  Growth growth;
  follow(result, result, std::move(pending), std::numeric_limits<int64_t>::max(), growth);
  commit(result, Group(), std::move(growth));
  return result;
}

bool keeps_axis_sets(const Shape& whole_host, const Group& guest, const Overlay& overlay) {
  if (!overlay.mask.empty() && !overlay.shortened_host) return guest.reduced == 0;
  // A reduction has a result at each point of the axes that it keeps, whatever the mask says.
  const auto keeps_masked_axis = [&](const auto& member) {
    return member.second.over != 0 &&
           (axes_under(member.second.axes, overlay.axes) & axes_in(overlay.mask[0])) != 0;
  };
  if (overlay.shortened_host && std::ranges::any_of(guest.members, keeps_masked_axis)) return false;
  const Shape host = overlay.shortened_host.value_or(whole_host);
  const auto is_whole = [&](AxisSet axes) {
    return product(restricted(host, axes_under(axes, overlay.axes))) ==
           product(restricted(guest.space, axes));
  };
  std::set<AxisSet> sets = {guest.reduced};
  for (const auto& [id, placement] : guest.members) sets.insert({placement.axes, placement.over});
  return std::ranges::all_of(sets, is_whole);
}

}  // namespace polywell::scheduler
