#include "scheduler/strategies.h"

#include <algorithm>

#include "scheduler/cpu/strategies.h"
#include "scheduler/gpu/strategies.h"
#include "scheduler/random_stages.h"
#include "scheduler/transpose.h"

namespace polywell::scheduler {
namespace {

using namespace ir;

/// Lower is better.
int rank_of(const Problem& problem) {
  const Roles& roles = problem.roles;
  if (roles.keeps_columns && !problem.has_contiguous_rows()) return 3;
  if (roles.unrolled != 0) return 1;
  // Lanes along a short reduction pay only where they let the bulk of the data move as vectors.
  const bool moves_vectors = problem.lead().axes == problem.nest().all_axes() &&
                             problem.has_contiguous_rows() &&
                             problem.points(roles.columns) % 2 == 0;
  return moves_vectors ? 0 : 2;
}

std::optional<Candidate> propose(Draft draft, bool any_extent) {
  const bool is_cpu = draft->target.is_cpu();
  const Roles roles = draft->roles;
  if (roles.keeps_columns && roles.revisits_crossed) return std::nullopt;
  if (roles.keeps_columns) return is_cpu ? cpu::rows(draft) : gpu::rows_and_columns(draft);
  if (const std::optional<Sides> sides = find_sides(draft)) {
    if (std::optional<Candidate> turned = transpose(draft, *sides)) return turned;
    if (std::optional<Candidate> turned = gpu::transposed_rows(draft, *sides)) return turned;
  }
  if (roles.columns == 0) {
    return is_cpu ? cpu::pointwise(draft, any_extent) : gpu::pointwise(draft, any_extent);
  }
  if (draft->has_contiguous_rows()) return is_cpu ? cpu::rows(draft) : gpu::rows(draft);
  return is_cpu ? cpu::outer(draft) : gpu::outer(draft);
}

}  // namespace

Candidate choose_schedule(const Program& program, LoopNest nest, const Target& target,
                          const Tuning& tuning, bool any_extent) {
  const auto shared = std::make_shared<const LoopNest>(std::move(nest));
  std::vector<std::shared_ptr<const Problem>> problems;
  for (const Roles& roles : find_roles(shared->extents, program.graph.sizes, sites_of(*shared))) {
    problems.push_back(std::make_shared<Problem>(program, shared, roles, target, tuning));
  }
  std::ranges::stable_sort(problems, {}, [](const auto& problem) { return rank_of(*problem); });
  for (const std::shared_ptr<const Problem>& problem : problems) {
    std::optional<Candidate> candidate = propose(Draft(problem), any_extent);
    if (!candidate) continue;
    if (target.is_cpu() && !any_extent) cpu::guide_caches(*candidate);
    if (tuning.random_stages && !any_extent) add_random_stages(*candidate);
    return *std::move(candidate);
  }
  throw NoSchedule();
}

}  // namespace polywell::scheduler
