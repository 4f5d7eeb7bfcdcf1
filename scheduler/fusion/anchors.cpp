#include "scheduler/fusion/anchors.h"

#include <algorithm>
#include <map>

#include "passes/graph/rewrite.h"
#include "passes/nest/access.h"
#include "passes/nest/build.h"
#include "scheduler/cost/code_size.h"
#include "scheduler/cpu/costs.h"
#include "scheduler/fusion/factors.h"
#include "scheduler/fusion/in_place.h"

namespace polywell::scheduler {
namespace {

using namespace ir;
using namespace cpu;

/// Of a Sort that repeats its smallest few, only this view should ever reach memory.
bool takes_smallest(const Graph& graph, const Node& node) {
  if (node.as<Reindex>() == nullptr) return false;
  const Node& source = graph[node.operands[0]];
  return source.as<Sort>() != nullptr && source.as<Sort>()->period != 0;
}

/// The views that a gather reads from. They may repeat their operand any number of times.
std::vector<bool> find_gathered_views(const Graph& graph) {
  std::vector<bool> found(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    if (node.as<Gather>() == nullptr) continue;
    const Node& source = graph[node.operands[0]];
    found[node.operands[0]] = source.as<Reindex>() != nullptr &&
                              example_elements(graph, node.operands[0]) >
                                  kMaxPricedRepeats * example_elements(graph, source.operands[0]);
  }
  return found;
}

/// The operands of sorts, but for those that only merge two runs.
std::vector<bool> find_sorted_rows(const Graph& graph) {
  std::vector<bool> found(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    if (node.as<Sort>() != nullptr && !node.as<Sort>()->is_bitonic) found[node.operands[0]] = true;
  }
  return found;
}

/// What computing a node from memory takes. Shared operands count once for each path to them.
struct Tree {
  int ops = 0;
  int nodes = 0;
  int code = 0;
  bool is_costly = false;  ///< On a CPU, and for each element.
  std::vector<NodeId> sources;
};

class AnchorChooser {
 public:
  AnchorChooser(Graph& graph, const Target& target, const Tuning& tuning)
      : graph_(graph), tuning_(tuning), is_cpu_(target.is_cpu()) {}

  Anchors choose() {
    copy_unfit_operands(graph_);
    copy_scatter_operands(graph_);
    anchors_.is_host = passes::find_host_values(graph_);
    anchors_.is_anchor = anchors_.is_result = anchors_.is_row_major =
        std::vector<bool>(graph_.size());
    for (const NodeId base : find_bases_of_operands(graph_)) {
      anchors_.is_row_major[base] = true;
      anchors_.is_host[base] = false;
    }
    anchors_.overwritten = find_overwritten(graph_, anchors_.is_row_major);
    is_gathered_view_ = find_gathered_views(graph_);
    is_sorted_ = find_sorted_rows(graph_);
    factors_ = find_factors(graph_);
    mark_repeated_rows();
    const std::vector<int> uses = count_uses_through_views();
    for (NodeId id = 0; id < graph_.size(); ++id) visit(id, uses[id]);

    // Updates first, since a scatter has only one home.
    for (Update& update : graph_.updates) {
      const ir::Argument& argument = graph_.arguments[update.argument];
      if (update.node == argument.node) continue;
      update.node = make_result(update.node, uses, argument.strides);
    }
    for (Output& output : graph_.outputs) {
      anchors_.aliases.push_back(alias_for(output));
      if (!anchors_.aliases.back()) anchors_.aliases.back() = claim_call_result(output);
      if (anchors_.aliases.back()) continue;
      output.node = make_result(output.node, uses,
                                passes::strides_in_order(graph_[output.node].shape, output.order));
    }
    return std::move(anchors_);
  }

 private:
  std::vector<int> count_uses_through_views() {
    std::vector<int> uses = passes::count_uses(graph_);
    ends_op_.resize(uses.size());
    const std::vector<int> all_uses = uses;
    for (NodeId id = graph_.size(); id-- > 0;) {
      const Node& node = graph_[id];
      // It costs next to nothing to compute again the few elements that a gather picks.
      const bool is_only_picked = uses[id] == 0 && all_uses[id] > 0 &&
                                  passes::iterated_node(graph_, id) == id &&
                                  node.as<External>() == nullptr;
      if (is_only_picked) {
        for (const NodeId operand : node.operands) --uses[operand];
      } else if (node.as<Gather>() != nullptr && kFewPicks * example_elements(graph_, id) <=
                                                     example_elements(graph_, node.operands[0])) {
        --uses[node.operands[0]];
      }
      if (is_transparent(graph_, node)) uses[node.operands[0]] += std::max(uses[id] - 1, 0);
      // A square reads its operand once.
      if (!is_only_picked && node.is(ScalarOp::Mul) && node.operands[0] == node.operands[1]) {
        --uses[node.operands[0]];
      }
      for (const NodeId operand : node.operands) {
        if (graph_[operand].origin != node.origin) ends_op_[operand] = true;
      }
    }
    return uses;
  }

  /// A value that varies along its last axis is computed anew in each lane that a view repeats it
  /// in. One that does not is scalar code, once for each row.
  void mark_repeated_rows() {
    is_repeated_row_.resize(graph_.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (graph_[id].as<Reindex>() == nullptr || graph_[id].operands.size() != 1) continue;
      // A product's lanes run along what it sums, and its tiles reuse a factor.
      if (factors_.is_within_product[id]) continue;
      const NodeId operand = graph_[id].operands[0];
      const Shape& shape = graph_[operand].shape;
      const int64_t least =
          std::max<int64_t>(kManyRepeats * example_elements(graph_, operand), kSmallElementsOnCpu);
      if (shape.empty() || example_elements(graph_, id) < least) continue;
      // Along a long last axis, a value that stays the same is computed once for all of it.
      const int64_t row = graph_.sizes.example(graph_[id].shape.back());
      if (shape.back() != 1 || (row > 1 && row <= kShortRow)) is_repeated_row_[operand] = true;
    }
  }

  int64_t bytes_read(const Tree& tree) const {
    int64_t bytes = 0;
    for (const NodeId source : tree.sources) bytes += example_bytes(graph_, source);
    return bytes;
  }

  Tree tree_of(NodeId id) const {
    const Node& node = graph_[id];
    Tree tree{.nodes = 1, .code = code_size(node)};
    const Map* map = node.as<Map>();
    if (map != nullptr) tree.ops = info(map->op).is(kCostly) ? kOpsOfCostlyOp : 1;
    if (node.as<Gather>() != nullptr) tree.ops = kOpsOfCostlyOp;
    if (node.as<Random>() != nullptr) tree.ops = kCheapOps + 1;
    tree.is_costly = tree.ops >= kOpsOfCostlyOp || (map != nullptr && is_costly_on_cpu(map->op));
    for (const NodeId operand : node.operands) {
      tree.is_costly |= trees_[operand].is_costly &&
                        example_elements(graph_, operand) >= example_elements(graph_, id);
      tree.ops += trees_[operand].ops;
      tree.nodes += trees_[operand].nodes;
      tree.code += trees_[operand].code;
      std::vector<NodeId> sources;
      std::ranges::set_union(tree.sources, trees_[operand].sources, std::back_inserter(sources));
      tree.sources = std::move(sources);
    }
    return tree;
  }

  /// If a kernel has to end after a product, it should store the narrow value.
  bool rounds_a_product(NodeId id, const Tree& tree) const {
    if (!graph_[id].is(ScalarOp::Cast) || !is_narrow_float(graph_[id].dtype)) return false;
    return std::ranges::any_of(tree.sources, [&](NodeId source) {
      const Reduce* sum = graph_[source].as<Reduce>();
      return sum != nullptr && sum->is_product &&
             example_elements(graph_, source) == example_elements(graph_, id);
    });
  }

  /// Its kernel can then store this in place of the product. Otherwise each layer of a model would
  /// add up all the earlier layers' results again.
  bool is_only_use_of_a_product(NodeId id, const Tree& tree) const {
    return std::ranges::any_of(tree.sources, [&](NodeId source) {
      return is_lone_product_[source] &&
             example_elements(graph_, source) == example_elements(graph_, id);
    });
  }

  bool should_anchor(NodeId id, const Tree& tree, int uses) const {
    const Node& node = graph_[id];
    if (passes::iterated_node(graph_, id) != id || node.as<External>() != nullptr ||
        anchors_.is_row_major[id] || is_copy(graph_, node) || takes_smallest(graph_, node)) {
      return true;
    }
    if (node.as<Constant>() != nullptr || is_gathered_view_[id] || factors_.is_within_product[id])
      return false;
    // Small enough that any node, with up to three such operands, still fits a group.
    if (tree.code > tuning_.max_group_code / 4 ||
        std::ssize(tree.sources) > tuning_.max_group_tensors / 3) {
      return true;
    }
    if (is_cpu_ && is_sorted_[id] && tree.code > kMostCodeBeforeCpuSort) return true;
    if (draw(tuning_.seed, id, 100) < tuning_.random_cuts) return true;
    if (!tuning_.fuse) return ends_op_[id] && !tree.sources.empty() && tree.ops > 0;
    if (is_transparent(graph_, node)) return false;
    if (factors_.is_on_chip[id]) return false;
    if (rounds_a_product(id, tree)) return true;
    if (tuning_.store_repeated_rows && is_repeated_row_[id] &&
        (tree.is_costly || tree.ops >= kOpsOfCostlyOp)) {
      return true;
    }
    // A factor is computed anew for each tile of the other one.
    if (tuning_.store_repeated_rows
            ? factors_.repeats[id] > kManyRepeats && tree.ops > 0
            : factors_.repeats[id] > kManyRepeats * kManyRepeats && tree.ops > kCheapOps) {
      return true;
    }
    if (uses <= 1) return false;
    if (is_only_use_of_a_product(id, tree)) return true;
    // A CPU's cache takes a value and gives it back sooner than a function is computed again.
    if (tuning_.store_repeated_rows && tree.is_costly && !node.shape.empty() &&
        node.shape.back() != 1 && example_elements(graph_, id) >= kSmallElementsOnCpu &&
        example_bytes(graph_, id) <= kSharedCacheBytes) {
      return true;
    }
    // Stored, it is written once and read for each use, in place of reading its sources again.
    // That has to be worth the launch that it may cost.
    return tree.ops > kCheapOps || tree.nodes > 2 * kCheapOps ||
           bytes_read(tree) * (uses - 1) >
               example_bytes(graph_, id) * (uses + 1) + kLaunchBytes / 4;
  }

  void visit(NodeId id, int uses) {
    const Node& node = graph_[id];
    is_lone_product_.push_back(false);
    if (anchors_.is_host[id]) {
      trees_.emplace_back();
      return;
    }
    Tree tree = tree_of(id);
    const bool is_input = node.as<Input>() != nullptr;
    anchors_.is_anchor[id] = !is_input && should_anchor(id, tree, uses);
    const Reduce* sum = node.as<Reduce>();
    is_lone_product_[id] =
        uses == 1 && (sum != nullptr ? sum->is_product : rounds_a_product(id, tree));
    trees_.push_back(is_input || anchors_.is_anchor[id] ? Tree{.code = kLoadCode, .sources = {id}}
                                                        : std::move(tree));
  }

  std::optional<StridedView> alias_for(const Output& output) const {
    std::optional<StridedView> view =
        output.may_alias ? as_strides(graph_, output.node) : std::nullopt;
    const Input* input = view ? graph_[view->base].as<Input>() : nullptr;
    if (input == nullptr ||
        std::ranges::count(graph_.updates, input->position, &Update::argument) > 0) {
      return std::nullopt;
    }
    return view;
  }

  /// A call can write straight into an output that only reshapes its result.
  std::optional<StridedView> claim_call_result(const Output& output) {
    std::optional<StridedView> view = as_strides(graph_, output.node);
    const Shape& shape = graph_[output.node].shape;
    if (!view || graph_[view->base].as<External>() == nullptr || anchors_.is_result[view->base] ||
        !output.order.empty() || view->strides != row_major_strides(shape) ||
        product(shape) != product(graph_[view->base].shape)) {
      return std::nullopt;
    }
    anchors_.is_result[view->base] = true;
    return view;
  }

  /// A result that is cheap to compute gets a copy as its anchor, so that its other users need not
  /// wait for it. So does one that is in memory already.
  NodeId make_result(NodeId id, const std::vector<int>& uses, const std::vector<Expr>& strides) {
    const Node& node = graph_[id];
    const bool has_other_home =
        node.as<Scatter>() != nullptr &&
        (anchors_.is_result[id] ||
         (anchors_.is_row_major[id] && strides != row_major_strides(node.shape)));
    const bool needs_copy = node.as<External>() != nullptr || node.as<Input>() != nullptr ||
                            has_other_home ||
                            (!anchors_.is_anchor[id] && (uses[id] > 1 || anchors_.is_host[id]));
    if (needs_copy) {
      anchors_.add_result();
      return add_copy(graph_, id);
    }
    anchors_.is_anchor[id] = true;
    anchors_.is_result[id] = true;
    return id;
  }

  Graph& graph_;
  const Tuning& tuning_;
  bool is_cpu_;
  Anchors anchors_;
  std::vector<Tree> trees_;
  std::vector<bool> ends_op_;
  std::vector<bool> is_repeated_row_;
  std::vector<bool> is_gathered_view_;
  std::vector<bool> is_sorted_;
  std::vector<bool> is_lone_product_;  ///< A product, or its rounding, with one use.
  Factors factors_;
};

}  // namespace

void Anchors::add_result() {
  is_anchor.push_back(true);
  is_result.push_back(true);
  is_host.push_back(false);
  is_row_major.push_back(false);
}

NodeId add_copy(Graph& graph, NodeId id) {
  const Node& node = graph[id];
  return graph.add({Map{ScalarOp::Cast}, node.dtype, node.shape, {id}, node.origin, node.name});
}

Anchors choose_anchors(Graph& graph, const Target& target, const Tuning& tuning) {
  return AnchorChooser(graph, target, tuning).choose();
}

int64_t example_elements(const Graph& graph, NodeId id) {
  int64_t elements = 1;
  for (const Expr& size : graph[id].shape) elements *= graph.sizes.example(size);
  return elements;
}

int64_t example_bytes(const Graph& graph, NodeId id) {
  return example_elements(graph, id) * size_of(graph[id].dtype);
}

}  // namespace polywell::scheduler
