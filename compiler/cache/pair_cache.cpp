#include "compiler/cache/pair_cache.h"

#include <algorithm>

#include "compiler/cache/plan_cache.h"
#include "compiler/guards.h"
#include "compiler/pipeline/pipeline.h"
#include "frontend/gradient/joint.h"
#include "passes/graph/saving.h"
#include "support/error.h"
#include "support/holds.h"

namespace polywell::compiler {
namespace {

/// Some sizes show in no tensor that backward takes, as the length of what was summed. Each gets an
/// empty one to carry it there.
void carry_sizes(passes::Parted& parted, int gradients) {
  ir::Graph &forward = parted.forward, &backward = parted.backward;
  for (const ir::Expr& size : undetermined_sizes(backward)) {
    const ir::Shape shape = {0, size};
    const std::string name = "size_" + size.atom()->name;
    parted.saved_outputs.push_back(static_cast<int>(forward.outputs.size()));
    forward.outputs.push_back(
        {name, forward.add({ir::Constant{{ir::Number::of(u8, 0)}}, u8, shape})});
    backward.add_input(name, u8, shape);
    std::rotate(backward.arguments.end() - 1 - gradients, backward.arguments.end() - 1,
                backward.arguments.end());
  }
  for (int position = 0; position < std::ssize(backward.arguments); ++position) {
    ir::Operation& operation = backward.nodes[backward.arguments[position].node].operation;
    if (auto* input = std::get_if<ir::Input>(&operation)) input->position = position;
  }
}

bool draws(const ir::Graph& graph) {
  return std::ranges::any_of(graph.nodes,
                             [](const ir::Node& node) { return node.as<ir::Random>(); });
}

/// The function is not traced again: forward and backward must agree on what is saved.
Fusion fusion_of(std::shared_ptr<const ir::Graph> graph, CompileOptions options, bool needs_key) {
  options.name = graph->name;
  const auto tracer = [graph = std::move(graph)](Arguments arguments) {
    frontend::TracedGraph traced{*graph};
    if (const auto objection = take_sizes(*graph, arguments, traced.graph.sizes)) {
      fail("{} was made for other arguments: {}; differentiate the fusion for these", graph->name,
           *objection);
    }
    return traced;
  };
  return Fusion(std::make_shared<PlanCache>(Source{tracer, std::move(options), {}, needs_key}));
}

Fingerprint fingerprint_of(Arguments specs) {
  Hasher hasher;
  for (const Argument& each : specs) {
    hasher.add(static_cast<int>(each.kind))
        .add(static_cast<int>(each.view.dtype))
        .add(each.view.rank());
    for (const int64_t size : each.view.sizes) hasher.add(size);
  }
  return hasher.finish();
}

}  // namespace

std::optional<FusionPair> PairCache::find(Arguments specs, const Positions& positions) {
  const Fingerprint given = fingerprint_of(specs);
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    if (entry.positions != positions) return false;
    if (entry.last_specs == given) return true;
    // Taking other sizes drops what was only preferred, such as not to store scores.
    ir::Sizes sizes = entry.forward->sizes;
    return !take_sizes(*entry.forward, specs, sizes) &&
           sizes.guards().size() == entry.forward->sizes.guards().size();
  });
  if (found == entries_.end()) return std::nullopt;
  entries_.splice(entries_.begin(), entries_, found);
  found->last_specs = given;
  return found->pair;
}

FusionPair PairCache::find_or_make(const Source& source, Arguments specs,
                                   const Positions& positions) {
  if (std::optional<FusionPair> known = find(specs, positions)) return *std::move(known);
  const CompilerHold hold;
  const frontend::TracedGraph traced = source.tracer(specs);
  auto [joint, differentiable] = frontend::add_gradients(traced, positions);
  pin_undetermined(joint);
  const int outputs = static_cast<int>(traced.graph.outputs.size());
  passes::Parted parted = passes::part_at_minimum_cut(
      normalize(joint), static_cast<int>(traced.graph.arguments.size()), outputs);
  carry_sizes(parted, static_cast<int>(differentiable.size()));

  const std::string name = source.options.name.empty() ? joint.name : source.options.name;
  parted.forward.name = name + "_forward";
  parted.backward.name = name + "_backward";
  const bool shares_key = draws(parted.backward);
  const auto forward = std::make_shared<const ir::Graph>(std::move(parted.forward));
  const auto backward = std::make_shared<const ir::Graph>(std::move(parted.backward));
  FusionPair pair{fusion_of(forward, source.options, shares_key),
                  fusion_of(backward, source.options, shares_key),
                  outputs,
                  std::move(differentiable),
                  std::move(parted.saved_arguments),
                  std::move(parted.saved_outputs),
                  shares_key};

  const std::scoped_lock lock(mutex_);
  if (entries_.size() == kCapacity) entries_.pop_back();
  entries_.push_front({positions, forward, pair, fingerprint_of(specs)});
  return pair;
}

int64_t PairCache::compilations() {
  const std::scoped_lock lock(mutex_);
  int64_t count = 0;
  for (const Entry& entry : entries_) {
    count += entry.pair.forward.compilations() + entry.pair.backward.compilations();
  }
  return count;
}

}  // namespace polywell::compiler
