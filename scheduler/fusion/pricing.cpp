#include "scheduler/fusion/pricing.h"

#include <algorithm>
#include <cmath>

#include "scheduler/search.h"
#include "support/log.h"

namespace polywell::scheduler {

using namespace ir;

Pricer::Pricer(const Graph& graph, const Anchors& anchors, const MemoryOrder& order,
               const Target& target, const Tuning& tuning)
    : graph_(graph), anchors_(anchors), order_(order), target_(target), tuning_(tuning) {
  tuning_.variant = 0;
  tuning_.search_budget /= 4;
}

void Pricer::prepare() {
  if (program_) return;
  program_.emplace(Program{graph_});
  users_ = find_users(graph_);
}

bool Pricer::pays(const Group& merged, const Group& a, const Group& b) {
  if (target_.is_cpu() || tuning_.search_budget == 0 || merged.code > kMostPricedCode) return false;
  double together = microseconds(merged);
  // What was only recomputed may have other readers, for whose sake its own kernel stays.
  for (const Group* part : {&a, &b}) {
    const auto stays = [&](const auto& member) {
      return !merged.members.contains(member.first) && is_needed_outside(member.first, merged);
    };
    if (std::ranges::any_of(part->members, stays)) together += microseconds(*part);
  }
  const double apart = microseconds(a) + microseconds(b);
  kFusionLog.debug("predicted {:.2f} us in one kernel, and {:.2f} us in two", together, apart);
  return is_clearly_less(together, apart);
}

bool Pricer::is_needed_outside(NodeId id, const Group& group) const {
  if (anchors_.is_result[id]) return true;
  std::vector<NodeId> pending = users_[id];
  std::unordered_set<NodeId> seen;
  while (!pending.empty()) {
    const NodeId user = pending.back();
    pending.pop_back();
    if (anchors_.is_anchor[user]) {
      if (!group.inside.contains(user)) return true;
    } else if (seen.insert(user).second) {
      std::ranges::copy(users_[user], std::back_inserter(pending));
    }
  }
  return false;
}

View Pricer::view_of(NodeId id) {
  const auto [known, is_new] = views_.try_emplace(id);
  if (!is_new) return known->second;
  const Node& node = graph_[id];
  View& view =
      known->second = {static_cast<BufferId>(program_->buffers.size()), node.dtype, node.shape};
  if (const Input* input = node.as<Input>()) {
    program_->buffers.push_back({Buffer::Kind::Argument, input->position, node.name, node.dtype});
    view.strides = graph_.arguments[input->position].strides;
    return view;
  }
  program_->buffers.push_back(
      {Buffer::Kind::Workspace, 0, node.name, node.dtype, product(node.shape)});
  const auto output = std::ranges::find(graph_.outputs, id, &Output::node);
  view.strides =
      passes::strides_in_order(node.shape, output != graph_.outputs.end() ? output->order
                                           : anchors_.is_row_major[id]    ? std::vector<int>()
                                                                          : order_.order_of(id));
  return view;
}

LoopNest Pricer::nest_of(const Group& group) {
  prepare();
  passes::BoundGroup bound{.space = group.space, .placements = group.members};
  for (const auto& [id, accesses] : group.reads) bound.reads[id] = view_of(id);
  for (const auto& [id, placement] : group.members) {
    if (is_needed_outside(id, group)) bound.writes.push_back({id, view_of(id)});
  }
  return passes::build_nest(program_->graph, bound, anchors_.is_host, program_->errors);
}

double Pricer::microseconds(const Group& group) {
  try {
    LoopNest nest = nest_of(group);
    if (nest.stores.empty()) return 0;
    const Scheduled scheduled =
        choose_schedule(*program_, std::move(nest), target_, tuning_, false);
    const auto is_allowed = [&](const auto& each) { return fits(each.kernel, target_); };
    return std::ranges::all_of(scheduled.lowered.kernels, is_allowed) ? scheduled.microseconds
                                                                      : HUGE_VAL;
  } catch (const NoSchedule&) {
    return HUGE_VAL;
  } catch (const IndexOverflow&) {
    return HUGE_VAL;
  }
}

}  // namespace polywell::scheduler
