#include "passes/graph/attention.h"

#include <algorithm>
#include <bit>

#include "scheduler/products/fragments.h"
#include "scheduler/products/staging.h"
#include "scheduler/products/strategies.h"
#include "scheduler/products/tuning.h"

namespace polywell::scheduler::products {
namespace {

using namespace ir;
using enum Level;

constexpr int kWarps = 4;
constexpr int kRowsOfWarp = 16;
constexpr int kRowsOfBlock = kRowsOfWarp * kWarps;
/// Splitting the columns stops at so many blocks for each SM.
constexpr int kBlocksPerSm = 2;

void plan_loops(Tiling& tiling, bool has_few_rows) {
  tiling.over_grid(Role::Batch);
  tiling.over_grid(Role::Rows);
  tiling.in_loop(Role::Columns,
                 (has_few_rows ? kBlocksPerSm : 1) * tiling.draft->target.processors);
  plan_early_loop(tiling);
}

int shared_bytes(const Tiling& tiling, int stages) {
  const Form& form = tiling.form;
  return bytes_of_tiles(tiling, factors_on(form.firsts, &Product::left), Role::Rows, Role::Depth) +
         stages * (bytes_of_tiles(tiling, factors_on(form.firsts, &Product::right), Role::Columns,
                                  Role::Depth) +
                   bytes_of_tiles(tiling, factors_on(form.seconds, &Product::right), Role::Columns,
                                  Role::Width));
}

/// For each row, the elements of its left factors and of its sums, which stay in registers.
int held_per_row(const Tiling& tiling) {
  const auto times = [](const std::vector<Product>& products) {
    return std::max<int>(std::ssize(products), 1);
  };
  return tiling.tile(Role::Depth) * times(tiling.form.firsts) +
         tiling.tile(Role::Width) * times(tiling.form.seconds);
}

void share_keys_and_values(Tiling& tiling, int stages) {
  for (const Product& first : tiling.form.firsts)
    share_factor(tiling, first.right, Role::Columns, Role::Depth, stages);
  for (const Product& second : tiling.form.seconds)
    share_factor(tiling, second.right, Role::Columns, Role::Width, stages);
}

/// Sets the tile of rows. Where those run out, warps repeat the scores and divide the width.
std::map<Role, int> divide_among_warps(Tiling& tiling) {
  constexpr int kLeastWidthOfWarp = 16;
  const int rows =
      tiling.fitting_tile(Role::Rows, kRowsOfWarp, kRowsOfBlock >> tiling.draft->tuning.caution);
  const int along_rows = rows / kRowsOfWarp;
  const int width = tiling.tile(Role::Width);
  int along_width = width > kLargestTile ? 2 : 1;
  while (along_rows * along_width < kWarps && width % (2 * along_width * kLeastWidthOfWarp) == 0) {
    along_width *= 2;
  }
  // With room for twice the sums, a warp uses each key and value for twice the rows.
  const bool doubles_rows =
      rows == kRowsOfBlock && held_per_row(tiling) <= kLargestTile &&
      tiling.draft.sizes.prefer_at_most(kBlocksPerSm * tiling.draft->target.processors * 2 * rows,
                                        tiling.extent(Role::Batch) * tiling.extent(Role::Rows),
                                        "attention has many rows");
  tiling.set_tile(Role::Rows, doubles_rows ? 2 * rows : rows);
  tiling.threads = Target::kWarp * along_rows * along_width;
  return {{Role::Rows, along_rows}, {Role::Width, along_width}};
}

/// This tile sets the order of a row's sums, so for batch invariance it is chosen as if the rows
/// were many. Few rows wait for memory, which a deeper pipeline of smaller tiles keeps as busy,
/// once each block has several.
void tile_columns(Tiling& tiling, int least) {
  const int rows = tiling.tile(Role::Rows);
  const bool is_streamed =
      rows <= kFewRows && !tiling.draft->tuning.batch_invariant &&
      tiling.draft.sizes.prefer_at_most(
          kBlocksPerSm * tiling.draft->target.processors * kLargestTile,
          tiling.extent(Role::Batch) * tiling.extent(Role::Columns), "attention has many keys");
  tiling.set_tile(Role::Rows, kRowsOfBlock);
  const bool has_wide_heads =
      held_per_row(tiling) * std::ssize(tiling.form.seconds) > passes::kWidestHead;
  tiling.set_tile(Role::Columns,
                  has_wide_heads || is_streamed ? kLargestTile / 4 : kLargestTile / 2);
  while (tiling.tile(Role::Columns) > least && shared_bytes(tiling, 2) > tiling.shared_budget()) {
    tiling.set_tile(Role::Columns, tiling.tile(Role::Columns) / 2);
  }
  tiling.set_tile(Role::Rows, rows);
}

/// A deeper pipeline is not worth fewer resident blocks.
int pipeline_stages(const Tiling& tiling) {
  constexpr int kResidentBlocks = 3;
  if (shared_bytes(tiling, 2) > tiling.shared_budget()) return 1;
  const int bytes = kResidentBlocks * shared_bytes(tiling, kPipelineDepth);
  return bytes <= tiling.draft->target.shared_per_sm ? kPipelineDepth : 2;
}

}  // namespace

void tile_width(Tiling& tiling, int unit) {
  const bool fits = tiling.draft.sizes.prefer_at_most(tiling.extent(Role::Width),
                                                      passes::kWidestHead, "a head fits on chip");
  tiling.set_tile(Role::Width,
                  fits ? tiling.whole_tile(Role::Width, unit) : passes::kWidestHead / 2);
  if (!fits) tiling.over_grid(Role::Width);
}

void assign_attention(Tiling& tiling, int of_scores, int of_weights, int of_results) {
  for (const Product& first : tiling.form.firsts) tiling.compute_in(of_scores, first.id);
  for (const int id : tiling.form.across) tiling.compute_in(of_weights, id);
  for (const Product& second : tiling.form.seconds) tiling.compute_in(of_results, second.id);
  Stage stores{.layout = of_weights};
  for (int id = 0; id < std::ssize(tiling.draft->nest().stores); ++id) {
    const AxisSet own = of_weights == of_results ? 0 : tiling.form.width;
    if ((tiling.draft->nest().stores[id].axes & (own | tiling.form.early_axes)) == 0)
      stores.stores.push_back(id);
  }
  tiling.add_stage(std::move(stores));
  add_early_layout(tiling);
}

Candidate attention_on_cores(Tiling tiling, DType first, DType second) {
  const Target& target = tiling.draft->target;
  tiling.fill_with_an_axis(Role::Rows);
  tiling.fill_with_an_axis(Role::Width);
  if (!tiling.form.firsts.empty())
    tiling.set_tile(Role::Depth, tiling.whole_tile(Role::Depth, target.core_depth(first)));
  tile_width(tiling, 16);
  const std::map<Role, int> warps = divide_among_warps(tiling);
  const bool has_few_rows = tiling.tile(Role::Rows) <= kFewRows;
  tile_columns(tiling, std::max(target.core_depth(second), 16));
  const int stages = pipeline_stages(tiling);
  plan_loops(tiling, has_few_rows);

  // Scores lie as the next product's first factor does, so the weights stay where they are.
  const Fragments scores{Role::Rows, Role::Columns, Role::Depth, word_of(first), warps};
  const Fragments results{Role::Rows, Role::Width, Role::Columns, 2, warps};
  const int of_scores = scores.add_result(tiling);
  const int of_results = results.add_result(tiling);
  if (!tiling.form.firsts.empty()) {
    const std::array layouts = {scores.add_first_factor(tiling), scores.add_second_factor(tiling)};
    for (const Product& each : tiling.form.firsts) {
      tiling.schedule.core_products.push_back({each.id, first, {each.left, each.right}, layouts});
    }
  }
  const std::array layouts = {of_scores, results.add_second_factor(tiling)};
  for (const Product& each : tiling.form.seconds) {
    tiling.schedule.core_products.push_back({each.id, second, {each.left, each.right}, layouts});
  }
  assign_attention(tiling, of_scores, of_scores, of_results);
  for (const Product& each : tiling.form.firsts)
    share_factor(tiling, each.left, Role::Rows, Role::Depth, 1);
  share_keys_and_values(tiling, stages);
  widen_stores(tiling, of_results, Role::Width, has_few_rows ? 0 : tiling.shared_budget());
  return tiling.finish("attention");
}

Candidate attention_in_lanes(Tiling tiling) {
  constexpr int kThreads = kWarps * Target::kWarp;
  constexpr int kMostRowsInThread = 4;
  constexpr int kRegistersForHead = 32;
  constexpr int kVectorsInFlight = 4;
  constexpr int kColumnsInStep = 8;
  const Form& form = tiling.form;
  const bool has_few_rows =
      !tiling.draft->tuning.batch_invariant &&
      tiling.draft.sizes.prefer_at_most(tiling.extent(Role::Rows), 2 * kMostRowsInThread,
                                        "attention has few rows");
  const int bytes = size_of(
      tiling.draft->nest()[form.seconds.empty() ? form.across[0] : form.seconds[0].right].dtype);
  const int lanes = std::min(tiling.draft->target.vector_bytes / bytes, kLanesPerInstruction);
  // Some threads share a head: as many as load one at once, or as few as have the registers for it.
  const int64_t head = std::min<int64_t>(
      std::max(tiling.points(Role::Depth), tiling.points(Role::Width)), passes::kWidestHead);
  const int sharing = form.firsts.size() + form.seconds.size() > 2 ? 2 : 1;
  const int in_registers = kRegistersForHead * 4 / std::max(bytes, 4) / sharing;
  const int in_thread =
      has_few_rows ? lanes : std::max(in_registers >> tiling.draft->tuning.caution, lanes);
  const int team = power_of_two(ceil_div(head, in_thread), 1, Target::kWarp);
  if (form.depth != 0) tiling.set_tile(Role::Depth, tiling.whole_tile(Role::Depth, lanes * team));
  if (form.width != 0) tile_width(tiling, lanes * team);
  const int rows = has_few_rows ? tiling.fitting_tile(Role::Rows, 1, kMostRowsInThread) : 1;
  const int along_rows = has_few_rows ? 1 : kThreads / team;
  const int along_columns = kThreads / team / along_rows;
  // A head that is longer than its team's share leaves room for fewer columns.
  const int longest_head =
      std::max({tiling.tile(Role::Depth), tiling.tile(Role::Width), in_thread * team});
  const int columns = std::max(
      (has_few_rows ? kVectorsInFlight : kColumnsInStep) * in_thread * team / longest_head, 1);
  tiling.threads = kThreads;
  tiling.set_tile(Role::Rows, rows * along_rows);
  tiling.set_tile(Role::Columns, columns * along_columns);
  plan_loops(tiling, has_few_rows);

  const auto layout_along = [&](Role role) {
    const int copies = tiling.tile(role) / (lanes * team);
    return tiling.add_layout(
        {{role, copies == 0
                    ? std::vector<Digit>{{Thread, team}}
                    : std::vector<Digit>{{Vector, lanes}, {Thread, team}, {Unroll, copies}}},
         {Role::Rows, {{Thread, along_rows, 1}, {Unroll, rows}}},
         {Role::Columns, {{Thread, along_columns, 1}, {Unroll, columns}}}});
  };
  const int of_results = layout_along(Role::Width);
  const int of_scores = form.firsts.empty() ? of_results : layout_along(Role::Depth);
  assign_attention(tiling, of_scores, of_results, of_results);
  if (has_few_rows) {
    for (const Product& first : form.firsts)
      stream_factor(tiling, first.right, of_scores, Role::Depth, lanes);
    for (const Product& second : form.seconds)
      stream_factor(tiling, second.right, of_results, Role::Width, lanes);
  } else {
    share_keys_and_values(tiling, 2);
  }
  return tiling.finish("attention");
}

}  // namespace polywell::scheduler::products
