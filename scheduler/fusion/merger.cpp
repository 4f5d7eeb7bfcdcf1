#include "scheduler/fusion/merger.h"

#include <algorithm>
#include <bit>

namespace polywell::scheduler {
namespace {

using namespace ir;

/// Leaves an AxisSet room for those that reshapes split.
constexpr size_t kMostAxes = 24;

class MergerFinder {
 public:
  MergerFinder(const GroupBuilder& builder, const MergeRules& rules)
      : graph_(rules.graph), builder_(builder), rules_(rules) {}

  std::variant<Merger, Refusal> find(const Group& host, const Group& guest) const {
    std::variant<Merger, Refusal> best = kMisaligned;
    const auto rank = [](const Merger& merger) {
      return std::pair(merger.doubt.has_value(), merger.growth.visited.size());
    };
    const auto consider = [&](std::variant<Merger, Refusal> outcome) {
      // An overlay that lines up and is then refused has more to say than one that does not.
      const Refusal* refusal = std::get_if<Refusal>(&outcome);
      if (host.has_product && refusal != nullptr && *refusal == kOutsideItsRow &&
          is_refused_with_cause(best))
        return;
      const Merger* known = std::get_if<Merger>(&best);
      const Merger* found = std::get_if<Merger>(&outcome);
      if (found == nullptr ? known == nullptr && std::get<Refusal>(outcome) != kMisaligned
                           : known == nullptr || rank(*found) < rank(*known)) {
        best = std::move(outcome);
      }
    };
    // What comes before a product, or sums its results in another, cannot share its depth.
    const bool is_nested = host.has_product && (guest.has_product ? reads_products(guest, host)
                                                                  : reads_from(host, guest));
    // But it can share the width of a product that does so already.
    if (!is_nested || (guest.has_product && reads_products(host, host))) {
      for (Overlay& overlay : overlays(host, guest))
        consider(try_overlay(host, guest, std::move(overlay)));
    }
    if (host.has_product && !std::holds_alternative<Merger>(best)) {
      for (const NodeId id : links(graph_, host, guest)) {
        if (guest.has_product || (guest.reduced != 0 ? guest : host).members.contains(id))
          consider(try_further_axes(host, guest, id));
        if (std::holds_alternative<Merger>(best)) break;
      }
    }
    return best;
  }

 private:
  static bool is_refused_with_cause(const std::variant<Merger, Refusal>& outcome) {
    return std::holds_alternative<Refusal>(outcome) && std::get<Refusal>(outcome) != kMisaligned;
  }

  /// Whether one of the reader's products has a factor that the writer's give.
  bool reads_products(const Group& reader, const Group& writer) const {
    return std::ranges::any_of(reader.members, [&](const auto& member) {
      const Reduce* sum = graph_[member.first].template as<Reduce>();
      return sum != nullptr && sum->is_product &&
             std::ranges::any_of(rules_.sources[member.first], [&](NodeId source) {
               const auto made = writer.members.find(source);
               return made != writer.members.end() && graph_[source].as<Reduce>() != nullptr &&
                      graph_[source].as<Reduce>()->is_product;
             });
    });
  }

  /// A pointwise guest may have a few points for each element of the tensor, within its own axes.
  static Shape further_extents(const Group& guest, const Visit& visit, const Shape& tensor) {
    if (guest.reduced == 0) {
      const std::optional<int64_t> times =
          exact_quotient(product(guest.space), product(tensor)).value_or(0).constant();
      return times > 1 && times <= kMostUnrolledPoints ? Shape{*times} : Shape{};
    }
    Shape extents;
    for (const int axis :
         members_of(axes_of(guest.space) & ~axes_under(axes_of(tensor), visit.index))) {
      extents.push_back(guest.space[axis]);
    }
    return extents;
  }

  /// Gives the host an axis for each of the guest's that the tensor between them lacks.
  std::variant<Merger, Refusal> try_further_axes(const Group& host, const Group& guest,
                                                 NodeId id) const {
    Group wider = host;
    const std::optional<Visit> in_host = visit_of(wider, id);
    const std::optional<Visit> in_guest = visit_of(guest, id);
    if (!in_host || !in_guest) return kMisaligned;
    AxisSet region = axes_under(axes_of(graph_[id].shape), in_host->index);
    for (const Expr& extent : further_extents(guest, *in_guest, graph_[id].shape)) {
      region |= only(std::ssize(wider.space));
      wider.space.push_back(extent);
    }
    if (wider.space.size() == host.space.size() || wider.space.size() > kMostAxes)
      return kMisaligned;
    std::vector<Overlay> found =
        overlay_through(graph_[id].shape, *in_host, *in_guest, graph_.sizes, {region});
    if (found.empty()) return kMisaligned;
    std::variant<Merger, Refusal> outcome = try_overlay(wider, guest, std::move(found[0]));
    Merger* merger = std::get_if<Merger>(&outcome);
    if (merger != nullptr && !merger->finer_host) merger->finer_host = std::move(wider);
    return outcome;
  }

  std::optional<Visit> visit_of(const Group& group, NodeId id) const {
    if (const auto member = group.members.find(id); member != group.members.end()) {
      if (!own_mask(graph_, member->second).empty()) return std::nullopt;
      return Visit{group.space, own_index(graph_, member->second)};
    }
    for (const passes::Access& access : group.reads.at(id)) {
      const Reduce* sum = graph_[id].as<Reduce>();
      if (access.mask.empty() || (sum != nullptr && sum->is_product))
        return Visit{group.space, access.index};
    }
    return std::nullopt;
  }

  /// For a guest that reads the first few elements of a sequence, or what the host made of them.
  std::vector<Overlay> on_first_columns(const Group& host, NodeId id, const Visit& guest) const {
    if (!std::has_single_bit(host.reduced)) return {};
    const int axis = std::countr_zero(host.reduced);
    const Expr column = Expr::axis(axis, host.space[axis]);
    const passes::Placement& member = host.members.at(id);
    const Mask mask = own_mask(graph_, member);
    const std::optional<int> along = sequence_axis(graph_[id]);
    if (mask.empty() ? !along : mask.size() > 1) return {};
    const Expr length = (mask.empty() ? guest.index[*along].upper() : mask[0] + column) + 1;
    if (length.has_axes() || length == 1 || length == host.space[axis]) return {};
    return overlay_on_first(length, axis, graph_[id].shape, {host.space, own_index(graph_, member)},
                            guest, graph_.sizes);
  }

  std::vector<Overlay> overlays(const Group& host, const Group& guest) const {
    std::vector<Overlay> found;
    const auto add = [&](std::vector<Overlay> some) {
      for (Overlay& overlay : some) {
        if (std::ranges::count(found, overlay.axes, &Overlay::axes) == 0) {
          found.push_back(std::move(overlay));
        }
      }
    };
    std::vector<AxisSet> regions = {axes_of(host.space)};
    for (const auto& [id, placement] : host.members) {
      const AxisSet region = placement.axes | placement.over;
      if (std::ranges::count(regions, region) == 0) regions.push_back(region);
    }
    for (const NodeId id : links(graph_, host, guest)) {
      const std::optional<Visit> in_host = visit_of(host, id);
      const std::optional<Visit> in_guest = visit_of(guest, id);
      if (in_guest && host.members.contains(id)) add(on_first_columns(host, id, *in_guest));
      if (!in_host || !in_guest || found.size() >= kMaxOverlays) continue;
      add(overlay_through(graph_[id].shape, *in_host, *in_guest, graph_.sizes, regions));
    }
    add(overlay_in_order(host.space, host.reduced, guest.space, guest.reduced));
    return found;
  }

  /// A group that recomputed part of a concatenation may come to need its other operands.
  bool needs_new_producer(const Group& host, const Group& guest, const Growth& growth) const {
    return std::ranges::any_of(growth.reads, [&](const passes::Access& read) {
      return rules_.anchors.is_anchor[read.node] && example_elements(graph_, read.node) > 0 &&
             !host.reads.contains(read.node) && !guest.reads.contains(read.node);
    });
  }

  int64_t largest_tensor(const Group& group) const {
    int64_t bytes = 0;
    for (const auto& [id, accesses] : group.reads) {
      bytes = std::max(bytes, example_bytes(graph_, id));
    }
    return bytes;
  }

  std::variant<Merger, Refusal> try_overlay(const Group& given, const Group& guest,
                                            Overlay overlay) const {
    if (given.has_product && guest.reduced != 0 && !overlay.mask.empty()) return kMisaligned;
    Merger merger;
    if (!keeps_axis_sets(given.space, guest, overlay)) {
      if (overlay.shortened_host) return kMisaligned;
      const passes::Refinement refinement = passes::refine(given.space, overlay.axes);
      for (Expr& axis : overlay.axes) axis = refinement.apply(axis);
      if (!keeps_axis_sets(refinement.extents, guest, overlay)) return kMisaligned;
      merger.finer_host = builder_.refined(given, refinement);
    }
    const Group& host = merger.finer_host ? *merger.finer_host : given;
    auto outcome = builder_.try_merge(host, guest, &overlay, budget_for(host, guest));
    if (const Refusal* refusal = std::get_if<Refusal>(&outcome)) return *refusal;
    merger.growth = std::get<Growth>(std::move(outcome));
    if (const std::optional<Refusal> refusal = rules_.check(host, guest, merger.growth)) {
      return *refusal;
    }
    if (needs_new_producer(host, guest, merger.growth)) return kSeparated;
    const int64_t worthwhile = std::min(largest_tensor(host), largest_tensor(guest)) / 4;
    const bool shares_enough = (!host.has_product || guest.reduced != 0) &&
                               merger.growth.bytes_shared > (guest.has_product ? 0 : worthwhile);
    if (!reads_from(host, guest) && !reads_from(guest, host) && !shares_enough &&
        (host.round == 0 || host.round != guest.round)) {
      return kSharesTooLittle;
    }
    merger.doubt = rules_.doubt(host, guest, merger.growth);
    return merger;
  }

  const Graph& graph_;
  const GroupBuilder& builder_;
  const MergeRules& rules_;
};

}  // namespace

std::variant<Merger, Refusal> best_merger(const GroupBuilder& builder, const MergeRules& rules,
                                          const Group& host, const Group& guest) {
  return MergerFinder(builder, rules).find(host, guest);
}

std::vector<NodeId> links(const Graph& graph, const Group& a, const Group& b) {
  const bool a_is_smaller = a.reads.size() + a.members.size() < b.reads.size() + b.members.size();
  const Group& small = a_is_smaller ? a : b;
  const Group& large = a_is_smaller ? b : a;
  std::vector<NodeId> shared;
  const auto consider = [&](NodeId id) {
    if (large.reads.contains(id) || large.members.contains(id)) shared.push_back(id);
  };
  for (const auto& [id, accesses] : small.reads) consider(id);
  for (const auto& [id, placement] : small.members) consider(id);
  std::ranges::stable_sort(shared, std::greater(),
                           [&](NodeId id) { return example_elements(graph, id); });
  return shared;
}

bool reads_from(const Group& reader, const Group& writer) {
  return std::ranges::any_of(reader.reads,
                             [&](const auto& read) { return writer.members.contains(read.first); });
}

int64_t budget_for(const Group& host, const Group& guest) {
  const auto nodes = std::ssize(host.computed) + std::ssize(host.reads) +
                     std::ssize(guest.computed) + std::ssize(guest.reads);
  return std::max(kMaxRepeats * nodes + kFreeRepeats - std::ssize(host.visited),
                  std::ssize(guest.visited));
}

}  // namespace polywell::scheduler
