#include "scheduler/fusion/merge_rules.h"

#include <algorithm>

#include "scheduler/cost/code_size.h"

namespace polywell::scheduler {
namespace {

using namespace ir;
using passes::Placement;

/// Each sweep over a row that is read again recomputes it from the inputs, so the code grows as the
/// square of the number of sweeps.
constexpr int kMaxSweeps = 8;

/// Below this, a second launch costs more than a poor access pattern does.
constexpr int64_t kSmallElements = 1 << 18;

/// Half of an SM's registers, for the columns' running values and for two rows.
constexpr int64_t kColumnBytes = 128 * 1024;

class MergedGroup {
 public:
  MergedGroup(const MergeRules& rules, const Group& host, const Group& guest, const Growth& growth)
      : rules_(rules), graph_(rules.graph), host_(host), growth_(growth), inside_(host.inside) {
    inside_.insert(guest.inside.begin(), guest.inside.end());
    for (const NodeId id : inside_) {
      if (graph_[id].as<Reduce>() == nullptr) continue;
      (placement_of(id)->span == Span::Column ? down_columns_ : along_rows_).insert(id);
    }
  }

  std::optional<Refusal> check() const {
    if (count_sweeps() > kMaxSweeps) return "too many reductions wait for one another";
    if (const auto refusal = check_columns()) return refusal;
    if (count(Span::Full) < kSmallElements) return std::nullopt;
    if (lacks_parallelism() && escapes(along_rows_, Span::Row)) {
      return "there are too few rows to fill the machine, and blocks cannot wait for each other";
    }
    if (scatters_an_output()) return "the result is transposed, which takes a kernel of its own";
    if (scatters_a_large_read()) return "an operand is transposed, which takes a kernel of its own";
    return std::nullopt;
  }

 private:
  const Placement* placement_of(NodeId id) const {
    for (const auto* members : {&host_.members, &growth_.members}) {
      if (const auto found = members->find(id); found != members->end()) return &found->second;
    }
    return nullptr;
  }

  int64_t count(Span span) const { return graph_.sizes.example(extent_of(host_.space, span)); }

  bool escapes(const std::set<NodeId>& seeds, Span span) const {
    return escapes_span(
        graph_, inside_, [&](NodeId id) { return placement_of(id); }, rules_.sources, seeds, span);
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

  std::optional<Refusal> check_columns() const {
    const auto spans_columns = [](const auto& member) {
      return member.second.span == Span::Column;
    };
    if (down_columns_.empty()) {
      if (std::ranges::none_of(growth_.members, spans_columns)) return std::nullopt;
      return "their iteration spaces do not line up";
    }
    if (escapes(down_columns_, Span::Column)) return "a column's reduction is needed in every row";
    const bool is_cpu = rules_.target.kind == Target::Kind::Cpu;
    if (!(rules_.target.cooperative || is_cpu) || !rules_.tuning.fuse_columns ||
        !host_.has_contiguous_rows) {
      return "rows and columns cannot be reduced in one kernel here";
    }
    int64_t bytes = 0;
    for (const NodeId id : down_columns_) {
      if (graph_[id].as<Reduce>()->combiner >= Combiner::ArgMax) {
        return "a position down a column takes a kernel of its own";
      }
      bytes += std::max(size_of(graph_[id].dtype), 4);
    }
    const auto add_read = [&](NodeId id) {
      if (!inside_.contains(id) && example_elements(graph_, id) >= count(Span::Full)) {
        bytes += int64_t{2} * size_of(graph_[id].dtype);
      }
    };
    for (const auto& [id, accesses] : host_.reads) add_read(id);
    for (const passes::Access& read : growth_.reads) add_read(read.node);
    if (!is_cpu && std::max<int64_t>(bytes, 16) * count(Span::Column) > kColumnBytes) {
      return "the columns do not fit one block's registers";
    }
    return std::nullopt;
  }

  bool lacks_parallelism() const {
    const Target& target = rules_.target;
    if (target.cooperative) return false;
    constexpr int kColumnsPerBlock = 64;
    // Tall strips of a few columns would defeat a CPU's prefetcher, however many there are.
    if (target.kind == Target::Kind::Cpu && !host_.has_contiguous_rows &&
        count(Span::Column) > kColumnsPerBlock) {
      return true;
    }
    const int64_t blocks = count(Span::Row) / (host_.has_contiguous_rows ? 1 : kColumnsPerBlock);
    return 2 * blocks * target.max_cluster <= target.processors;
  }

  /// Whether each lane would touch a sector of its own in that node.
  bool is_scattered(NodeId id, const Expr& offset) const {
    constexpr int kSectorBytes = 32;
    const int64_t stride = passes::example_stride(offset, host_.fastest_axis, graph_.sizes);
    return std::abs(stride) * size_of(graph_[id].dtype) > kSectorBytes;
  }

  bool scatters_an_output() const {
    return std::ranges::any_of(graph_.outputs, [&](const Output& output) {
      const auto moved = growth_.members.find(output.node);
      if (moved == growth_.members.end() || moved->second.span != Span::Full) return false;
      const auto strides = passes::strides_in_order(graph_[output.node].shape, output.order);
      return is_scattered(output.node, dot(moved->second.access.index, strides));
    });
  }

  bool scatters_a_large_read() const {
    return std::ranges::any_of(growth_.reads, [&](const passes::Access& read) {
      if (2 * example_elements(graph_, read.node) <= count(Span::Full)) return false;
      const auto strides =
          passes::strides_in_order(graph_[read.node].shape, rules_.order.order_of(read.node));
      return is_scattered(read.node, dot(read.index, strides));
    });
  }

  const MergeRules& rules_;
  const Graph& graph_;
  const Group& host_;
  const Growth& growth_;
  std::set<NodeId> inside_;
  std::set<NodeId> along_rows_;
  std::set<NodeId> down_columns_;
};

}  // namespace

std::optional<Refusal> MergeRules::check(const Group& host, const Group& guest,
                                         const Growth& growth) const {
  int code = host.code + growth.code;
  auto tensors = std::ssize(host.reads) + std::ssize(growth.reads);
  for (const auto* members : {&host.members, &growth.members}) {
    for (const auto& [id, placement] : *members) {
      const bool reduces = graph[id].as<Reduce>() != nullptr;
      tensors += anchors.is_result[id] || reduces;
      if (!reduces) continue;
      const bool folds = host.has_contiguous_rows && placement.span == Span::Row;
      code += folds ? kFoldedReductionCode : kLanewiseReductionCode;
    }
  }
  if (code > tuning.max_group_code || tensors > tuning.max_group_tensors) {
    return "the kernel would grow too large";
  }
  if (!has_reduced_axes(host.space)) return std::nullopt;
  return MergedGroup(*this, host, guest, growth).check();
}

}  // namespace polywell::scheduler
