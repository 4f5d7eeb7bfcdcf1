#include "scheduler/fusion/merge_rules.h"

#include <algorithm>
#include <bit>

#include "scheduler/cost/code_size.h"
#include "scheduler/products/merges.h"
#include "scheduler/roles.h"

namespace polywell::scheduler {
namespace {

using namespace ir;
using passes::Placement;

class MergedGroup {
 public:
  MergedGroup(const MergeRules& rules, const Group& host, const Group& guest, const Growth& growth)
      : rules_(rules), graph_(rules.graph), host_(host), growth_(growth), inside_(host.inside) {
    inside_.insert(guest.inside.begin(), guest.inside.end());
    for (const auto* members : {&host.members, &growth.members}) {
      for (const auto& [id, placement] : *members) members_[id] = &placement;
    }
  }

  std::optional<Refusal> check(bool doubts) const {
    if (count_sweeps() > kMaxSweeps) return kTooManySweeps;
    if (const std::optional<Refusal> refusal = check_sequences()) return refusal;
    std::optional<Refusal> first;
    for (const Roles& roles : find_roles(host_.space, graph_.sizes, sites())) {
      const std::optional<Refusal> refusal = check(roles, doubts);
      if (!refusal) return std::nullopt;
      if (!first || has_contiguous_rows(roles)) first = refusal;
    }
    return first.value_or(kMisaligned);
  }

 private:
  std::optional<Refusal> check(const Roles& roles, bool doubts) const {
    const bool is_mixed = (roles.crossed | roles.unrolled) != 0;
    if (rules_.tuning.batch_invariant && (is_mixed || revisits_shared_rows(roles))) {
      return kBatchInvariant;
    }
    if (!rules_.tuning.mix_reductions && is_mixed) return kMisaligned;
    if (code_size(roles) > rules_.tuning.max_group_code) return kTooLarge;
    if (const auto refusal = check_crossing(roles)) return refusal;
    if (!doubts) return std::nullopt;
    if (roles.revisits_crossed && crosses_too_much(roles)) return kNeededInEveryRow;
    if (points(axes_of(host_.space)) < kSmallElements) return std::nullopt;
    if (lacks_parallelism(roles)) {
      return kTooFewRows;
    }
    if (scatters_an_output(roles)) return kTransposedResult;
    if (scatters_a_large_read(roles)) {
      return kTransposedOperand;
    }
    return std::nullopt;
  }

  std::optional<Refusal> check_sequences() const {
    bool sorts = false;
    bool rounds = false;
    for (const auto& [id, placement] : members_) {
      const Node& node = graph_[id];
      sorts |= node.as<Sort>() != nullptr;
      rounds |= is_floating(node.dtype) && (placement->over != 0 || node.as<Scan>() != nullptr);
      const std::optional<int> axis = sequence_axis(node);
      if (!axis) continue;
      const Shape along = restricted(host_.space, passes::sequence_axes(graph_, *placement));
      if (placement->access.index[*axis] != flatten(identity_index(along), along))
        return kOutOfOrder;
      if (node.as<Sort>() != nullptr && points(axes_of(along)) > rules_.tuning.sorted_row)
        return kTooLarge;
    }
    if (sorts && rules_.target.is_cpu() && growth_.code > kMostCodeBeforeCpuSort) return kTooLarge;
    if (sorts && rounds && rules_.tuning.batch_invariant) return kBatchInvariant;
    return std::nullopt;
  }

  int64_t points(AxisSet axes) const {
    int64_t count = 1;
    for (const int axis : members_of(axes)) count *= graph_.sizes.example(host_.space[axis]);
    return count;
  }

  bool revisits_shared_rows(const Roles& roles) const {
    return roles.revisits_rows && !rules_.target.is_cpu() &&
           points(roles.columns) > kLongestInvariantRow;
  }

  bool has_contiguous_rows(const Roles& roles) const {
    return contains(roles.columns, host_.fastest_axis);
  }

  std::vector<Site> sites() const {
    std::vector<Site> sites;
    std::map<NodeId, AxisSet> needed_along;
    for (auto id = inside_.rbegin(); id != inside_.rend(); ++id) {
      AxisSet axes = needed_along[*id];
      if (const auto member = members_.find(*id); member != members_.end()) {
        sites.push_back({member->second->axes, member->second->over, axes,
                         passes::sequence_axes(graph_, *member->second)});
        axes |= member->second->axes | member->second->over;
      }
      for (const NodeId source : rules_.sources[*id]) needed_along[source] |= axes;
    }
    return sites;
  }

  int count_sweeps() const {
    std::map<NodeId, int> depths;
    int deepest = 0;
    for (const NodeId id : inside_) {
      int depth = 0;
      for (const NodeId source : rules_.sources[id]) {
        if (inside_.contains(source)) depth = std::max(depth, depths[source]);
      }
      deepest = std::max(deepest, depths[id] = depth + (graph_[id].as<Reduce>() != nullptr));
    }
    return deepest;
  }

  int64_t code_size(const Roles& roles) const {
    int64_t code = (host_.code + growth_.code) * points(roles.unrolled);
    for (const auto& [id, placement] : members_) {
      if (sequence_axis(graph_[id]))
        code += graph_[id].as<Sort>() != nullptr ? kSortCode : kScanCode;
      if (includes(roles.unrolled, placement->over)) continue;
      const bool folds = !contains(placement->axes, host_.fastest_axis);
      code += (folds ? kFoldedReductionCode : kLanewiseReductionCode) *
              points(placement->axes & roles.unrolled);
    }
    return code;
  }

  /// For one block, which has to take all of the crossed rows.
  bool crosses_too_much(const Roles& roles) const {
    const bool fills_machine = points(roles.rows & ~roles.crossed) >= rules_.target.processors;
    return points(roles.crossed | roles.columns | roles.unrolled) >
           (fills_machine ? 4 : 1) * kOneBlockPoints;
  }

  std::optional<Refusal> check_crossing(const Roles& roles) const {
    if (!roles.keeps_columns) return std::nullopt;
    if (roles.revisits_crossed) return kNeededInEveryRow;
    if (!rules_.tuning.fuse_columns || !has_contiguous_rows(roles)) {
      return kRowsAndColumns;
    }
    return rules_.target.is_cpu() || columns_fit(roles) ? std::nullopt
                                                        : std::optional<Refusal>(kTooManyColumns);
  }

  /// In half of the registers of a cluster's SMs: the columns' running states, and two rows.
  bool columns_fit(const Roles& roles) const {
    int64_t bytes = 0;
    for (const auto& [id, placement] : members_) {
      if ((placement->over & roles.crossed) == 0 || (placement->axes & roles.columns) == 0)
        continue;
      bytes += std::max(size_of(graph_[id].dtype), 4);
    }
    const auto add_read = [&](NodeId id) {
      if (!inside_.contains(id) &&
          example_elements(graph_, id) >= points(roles.rows | roles.columns)) {
        bytes += int64_t{2} * size_of(graph_[id].dtype);
      }
    };
    for (const auto& [id, accesses] : host_.reads) add_read(id);
    for (const passes::Access& read : growth_.reads) add_read(read.node);
    int64_t columns = points(roles.columns | roles.unrolled);
    constexpr int kColumnsPerBlock = kColumnThreads * kColumnsPerThread;
    for (int blocks = 1; blocks < rules_.target.max_cluster && columns > kColumnsPerBlock;
         blocks *= 2) {
      columns = (columns + 1) / 2;
    }
    return columns <= kColumnsPerBlock && bytes * columns <= Target::kRegisterBytesPerSm / 2;
  }

  bool lacks_parallelism(const Roles& roles) const {
    const Target& target = rules_.target;
    const bool needs_whole_rows = roles.revisits_rows || (target.is_cpu() && roles.crossed != 0);
    if (target.cooperative || !needs_whole_rows) return false;
    // Tall strips of a few columns would defeat a CPU's prefetcher, however many there are.
    const bool has_long_runs =
        has_contiguous_rows(roles) && points(only(host_.fastest_axis)) >= kLanesPerInstruction;
    if (target.is_cpu() && !has_long_runs && points(roles.columns) > kOuterRowsPerBlock) {
      return true;
    }
    const int64_t blocks =
        points(roles.rows) / (has_contiguous_rows(roles) ? 1 : kOuterRowsPerBlock);
    return 2 * blocks * target.max_cluster <= target.processors;
  }

  /// Whether a block can have enough rows for a second layout to run along them.
  bool can_transpose(const Roles& roles, DType dtype) const {
    if (rules_.target.is_cpu() || (roles.crossed | roles.unrolled) != 0 || roles.has_sequences)
      return false;
    const bool has_square_tiles =
        roles.rows == 0 || (std::has_single_bit(roles.rows) && std::has_single_bit(roles.columns));
    const int64_t tile = points(roles.columns) * Target::kSectorBytes / size_of(dtype);
    return (has_square_tiles && !roles.revisits_rows) ||
           (has_contiguous_rows(roles) &&
            tile <= int64_t{rules_.tuning.max_row_threads} * rules_.tuning.row_elements);
  }

  /// Whether each lane would touch a sector of its own in that node.
  bool is_scattered(const Roles& roles, NodeId id, const Expr& offset) const {
    const int64_t stride = passes::example_stride(offset, host_.fastest_axis, graph_.sizes);
    return std::abs(stride) * size_of(graph_[id].dtype) > Target::kSectorBytes &&
           !can_transpose(roles, graph_[id].dtype);
  }

  bool scatters_an_output(const Roles& roles) const {
    return std::ranges::any_of(graph_.outputs, [&](const Output& output) {
      const auto member = members_.find(output.node);
      if (member == members_.end() || member->second->axes != axes_of(host_.space) ||
          graph_[output.node].as<Scatter>() != nullptr)
        return false;
      const auto strides = passes::strides_in_order(graph_[output.node].shape, output.order);
      return is_scattered(roles, output.node, dot(member->second->access.index, strides));
    });
  }

  bool scatters_a_large_read(const Roles& roles) const {
    return std::ranges::any_of(growth_.reads, [&](const passes::Access& read) {
      if (2 * example_elements(graph_, read.node) <= points(axes_of(host_.space))) return false;
      const auto strides =
          passes::strides_in_order(graph_[read.node].shape, rules_.order.order_of(read.node));
      return is_scattered(roles, read.node, dot(read.index, strides));
    });
  }

  const MergeRules& rules_;
  const Graph& graph_;
  const Group& host_;
  const Growth& growth_;
  std::set<NodeId> inside_;
  std::map<NodeId, const Placement*> members_;
};

/// Whether one that reads matrices would have to compute a factor, or to share its registers.
bool burdens_a_product(const MergeRules& rules, const Group& group) {
  const auto reduces = [&](NodeId id) { return rules.graph[id].as<Reduce>() != nullptr; };
  const auto is_inside = [&](NodeId id) { return group.inside.contains(id); };
  return std::ranges::any_of(group.inside, [&](NodeId id) {
    return reads_matrices(rules.graph[id]) && (std::ranges::any_of(rules.sources[id], is_inside) ||
                                               std::ranges::count_if(group.inside, reduces) > 1);
  });
}

}  // namespace

std::optional<Refusal> MergeRules::check(const Group& host, const Group& guest,
                                         const Growth& growth) const {
  // A scalar needs no sizes, strides or scratch space.
  const auto weight = [&](NodeId id) { return graph[id].shape.empty() ? 0.25 : 1; };
  double tensors = 0;
  for (const auto& [id, accesses] : host.reads) tensors += weight(id);
  for (const passes::Access& read : growth.reads) tensors += weight(read.node);
  for (const auto* members : {&host.members, &growth.members}) {
    for (const auto& [id, placement] : *members) {
      tensors += anchors.is_result[id] || placement.over != 0;
    }
  }
  if (host.code + growth.code > tuning.max_group_code || tensors > tuning.max_group_tensors) {
    return kTooLarge;
  }
  if (host.has_product) {
    Group merged = host;
    GroupBuilder::commit(merged, guest, growth);
    if (burdens_a_product(*this, merged)) return kBusyProduct;
    return products::objection_to(pricer.nest_of(merged), graph.sizes, target, tuning);
  }
  if (host.reduced != 0) return MergedGroup(*this, host, guest, growth).check(false);
  const auto fills_host = [&](const auto& member) {
    return member.second.axes == axes_of(host.space) && member.second.access.mask.empty();
  };
  return std::ranges::all_of(growth.members, fills_host) ? std::nullopt
                                                         : std::optional(kMisaligned);
}

std::optional<Refusal> MergeRules::doubt(const Group& host, const Group& guest,
                                         const Growth& growth) const {
  return host.reduced != 0 && !host.has_product
             ? MergedGroup(*this, host, guest, growth).check(true)
             : std::nullopt;
}

}  // namespace polywell::scheduler
