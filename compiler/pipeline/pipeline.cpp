#include "compiler/pipeline/pipeline.h"

#include <algorithm>
#include <utility>

#include "compiler/pipeline/explanation.h"
#include "compiler/pipeline/steps.h"
#include "passes/graph/attention.h"
#include "passes/graph/collisions.h"
#include "passes/graph/contraction.h"
#include "passes/graph/halves.h"
#include "passes/graph/orders.h"
#include "passes/graph/precision.h"
#include "passes/graph/products.h"
#include "passes/graph/rounds.h"
#include "passes/graph/simplify.h"
#include "passes/graph/slices.h"
#include "passes/kernel/eviction.h"
#include "passes/kernel/overlap.h"
#include "scheduler/fusion/ordering.h"
#include "scheduler/products/library.h"
#include "scheduler/search.h"
#include "support/error.h"
#include "support/log.h"

namespace polywell::compiler {
namespace {

using namespace ir;
using namespace scheduler;

/// Leaves only the scatters and sorts that a kernel can do as they stand.
Graph expand(Graph graph, const Tuning& tuning) {
  const auto may_change = [](const Node& node) { return node.as<Scatter>() || node.as<Order>(); };
  if (std::ranges::none_of(graph.nodes, may_change)) return graph;
  graph = passes::simplify_slice_writes(graph);
  // Collisions are resolved by sorting, so orders come last.
  graph = passes::resolve_collisions(graph, {tuning.tally_elements, tuning.compared_pairs});
  return passes::simplify(passes::expand_orders(graph, {tuning.sorted_row, tuning.probes}));
}

/// Leaves each matrix product as a library call, or as a sum that a kernel can do in one sweep.
Graph place_products(Graph graph, const Target& target, const Tuning& tuning,
                     std::vector<Explanation::Product>& ways) {
  const auto sums_products = [&](const Node& node) {
    return node.as<Reduce>() != nullptr &&
           (node.as<Reduce>()->is_product || graph[node.operands[0]].is(ScalarOp::Mul));
  };
  if (std::ranges::none_of(graph.nodes, sums_products)) return graph;
  // First, since who computes a product depends on whether its scores stay on chip.
  if (tuning.fuse && !tuning.batch_invariant) {
    graph =
        passes::compute_scores_in_rounds(std::move(graph), products::round_limits(target, tuning));
  }
  const std::vector<bool> in_attention =
      tuning.fuse ? passes::find_attention(graph) : std::vector<bool>(graph.size());
  graph = passes::raise_products(std::move(graph), in_attention, tuning.batch_invariant);
  graph = products::leave_to_library(std::move(graph), in_attention, target, tuning, ways);
  if (ways.empty()) return graph;
  // Only a generated product can take in the sums that follow it.
  if (tuning.fuse) {
    graph = passes::split_paired_products(
        passes::weigh_sums(std::move(graph), !tuning.batch_invariant));
  }
  return passes::simplify(graph);
}

/// Settles the bits of every value, apart from the order of reductions.
Graph optimize(const Graph& traced, const Target& target, const Options& options,
               const Tuning& tuning, std::vector<Explanation::Product>& ways) {
  Graph graph = expand(place_products(normalize(traced), target, tuning, ways), tuning);
  // These come after common subexpressions have merged, so that they see each value's uses.
  graph = options.fast_math ? passes::contract_everywhere(passes::approximate_everywhere(graph))
                            : passes::approximate_below_rounding(graph);
  // A product joins its sum only within a kernel, and the cuts may change with the batch.
  return options.batch_invariant ? graph : passes::contract_sums(std::move(graph));
}

Program plan_program(const Graph& optimized, const Target& target, const Tuning& tuning) {
  Program program{optimized};
  Graph& graph = program.graph;
  // Anchors may add copies, and the order of memory must know of them.
  Anchors anchors = choose_anchors(graph, target, tuning);
  const MemoryOrder order(graph);
  Partition partition = fuse(graph, anchors, order, target, tuning);
  // Ordering may add copies, and so comes before memory is assigned.
  const std::vector<std::vector<int>> waves = order_groups(graph, anchors, partition);
  // For each group: its nest, its schedule, its kernel. For each wave: packing.
  write_steps(program, anchors, partition, order, waves, target, tuning);
  passes::mark_last_reads(program, target);
  passes::overlap_launches(program, target);
  program.explanation.cuts = list_cuts(graph, partition);
  program.explanation.floor_bytes = floor_bytes(program);
  return program;
}

}  // namespace

Graph normalize(const Graph& traced) {
  return passes::simplify(passes::expand_dots(passes::contract_within_ops(traced)));
}

Program make_program(const Graph& graph, const Target& target, const Options& options) {
  verify(graph);
  Tuning tuning = tuning_for(options, target.is_cpu());
  std::vector<Explanation::Product> ways;
  Graph optimized = optimize(graph, target, options, tuning, ways);
  if (tuning.is_general) {
    for (const Sizes::Symbol& symbol : graph.sizes.symbols()) {
      optimized.sizes.let_vary(symbol.variable);
    }
  }

  // Parameters, scratch space and the range of indices are known only after lowering. Smaller
  // groups need less of each.
  while (tuning.max_group_tensors > 0) {
    try {
      Program program = plan_program(optimized, target, tuning);
      program.explanation.products = ways;
      if (std::ranges::all_of(program.kernels,
                              [&](const Kernel& kernel) { return fits(kernel, target); })) {
        return program;
      }
      kScheduleLog.info("a kernel exceeds the target's limits; planning again with smaller groups");
      tuning.max_group_tensors /= 2;
      tuning.shared_limit /= 2;
    } catch (const IndexOverflow&) {
      if (tuning.max_group_code == 0) throw;
      kScheduleLog.info("an index outgrows 64 bits; planning again with smaller groups");
      tuning.max_group_code /= 2;
    } catch (const NoSchedule& error) {
      ensure(std::exchange(tuning.mix_reductions, false), error.what());
      kScheduleLog.info("{}; planning again with one kind to a group", error.what());
    }
  }
  internal_error("no schedule fits the target's limits on parameters and shared memory");
}

}  // namespace polywell::compiler
