#include <algorithm>

#include "scheduler/products/staging.h"
#include "scheduler/products/strategies.h"
#include "scheduler/products/tuning.h"

namespace polywell::scheduler::products {
namespace {

using namespace ir;
using enum Level;

/// Tiles that a task takes, of columns that are reduced or of many rows.
constexpr int kTilesInTask = 16;
constexpr int kMostRowsInTile = 4;

int lanes_of_register(const Tiling& tiling, int sum) {
  return tiling.draft->target.vector_bytes / size_of(tiling.draft->nest()[sum].dtype);
}

/// Three quarters of the registers. The others are for the factors.
int registers_for_sums(const Tiling& tiling) {
  return tiling.draft->target.vector_bytes == 64 ? 24 : 12;
}

/// Each column of a tile, or vector of columns, takes a register for each row and product.
struct RegisterTile {
  int rows, columns;
};

/// Each column is also a stream of loads, and more than a few of those gain nothing.
RegisterTile tile_of_few_rows(Tiling& tiling) {
  const int rows = tiling.fitting_tile(Role::Rows, 1, kMostRowsInTile);
  const int registers = registers_for_sums(tiling);
  const int sums =
      std::max(registers / static_cast<int>(tiling.form.firsts.size()), kMostRowsInTile);
  const int streams = 4 * sums / registers * tiling.draft->target.vector_bytes / 32;
  return {rows, std::max(std::min(sums / rows, streams), 1)};
}

/// The squarer it is, the fewer loads a multiply-add takes. But no column should be idle.
RegisterTile tile_of_many_rows(const Tiling& tiling, int lanes) {
  constexpr int kLeastRows = 6, kMostRows = 8;
  const int registers = registers_for_sums(tiling);
  const int64_t vectors = ceil_div(std::max<int64_t>(tiling.points(Role::Columns), 1), lanes);
  const int64_t tiles = ceil_div(vectors, registers / kLeastRows);
  const auto columns = static_cast<int>(ceil_div(vectors, tiles));
  return {std::min(registers / columns, kMostRows), columns};
}

/// Asks for the right factors so many steps of an axis ahead.
void look_ahead(Tiling& tiling, Role role, int steps) {
  if (tiling.axes(role).empty()) return;
  const int axis = tiling.axes(role).back();
  Index later = identity_index(tiling.draft->nest().extents);
  later[axis] = later[axis] + steps;
  for (const int factor : factors_on(tiling.form.firsts, &Product::right)) {
    for (const Transfer& lead : tiling.leads_of(factor)) {
      if (lead.gathered_axes == 0 && tiling.draft->nest()[lead.id].operands.empty()) {
        tiling.schedule.hints.lookaheads.push_back(
            {0, lead.buffer, substitute_axes(lead.offset, later)});
      }
    }
  }
}

/// A task keeps its columns in the cache while it goes through the rows.
void plan_tasks(Tiling& tiling) {
  const Form& form = tiling.form;
  tiling.over_grid(Role::Batch);
  tiling.in_loop(Role::Depth);
  if (form.across.empty()) {
    const bool has_few_rows = tiling.draft.sizes.prefer_at_most(
        tiling.tiles(Role::Rows), kTilesInTask, "a product has few rows");
    const Expr tiles = tiling.tiles(Role::Rows);
    // Equal shares leave few tiles idle, and an even number of them keeps two threads in step.
    const Expr tasks =
        has_few_rows ? 1
                     : tiling.draft.named("row_tasks", ir::ceil_div(tiles, 2 * kTilesInTask) * 2);
    tiling.add_digit(
        Role::Rows, Serial,
        has_few_rows ? tiles : tiling.draft.named("row_tiles", ir::ceil_div(tiles, tasks)));
    tiling.add_digit(Role::Rows, Grid, tasks);
    return tiling.over_grid(Role::Columns);
  }
  tiling.over_grid(Role::Rows);
  const Expr tiles = tiling.tiles(Role::Columns);
  const bool has_few_columns =
      tiling.draft.sizes.prefer_at_most(tiles, kTilesInTask, "a product has few columns");
  tiling.add_digit(Role::Columns, Serial, has_few_columns ? tiles : kTilesInTask);
  tiling.add_digit(Role::Columns, Grid, ir::ceil_div(tiles, kTilesInTask));
}

/// A second launch merges the tasks' shares of the reductions across columns.
void merge_shares_later(Tiling& tiling) {
  const LoopNest& nest = tiling.draft->nest();
  const AxisSet kept = nest[tiling.form.across[0]].as<Reduction>()->axes;
  Layout results;
  for (const Role role : {Role::Rows, Role::Batch}) {
    if (includes(kept, set_of(tiling.axes(role))))
      results.dimensions.push_back(tiling.draft.with_grid({tiling.axes(role)}));
  }
  Stage stores{.layout = static_cast<int>(tiling.schedule.layouts.size())};
  for (int id = 0; id < std::ssize(nest.stores); ++id) {
    if (includes(kept, nest.stores[id].axes)) stores.stores.push_back(id);
  }
  tiling.schedule.layouts.push_back(std::move(results));
  tiling.add_stage({.values = tiling.form.across, .home = Home::Workspace});
  tiling.add_stage(std::move(stores));
}

}  // namespace

Candidate product_on_cpu(Tiling tiling) {
  const Form& form = tiling.form;
  const auto lies_along_depth = [&](const Product& first) {
    return tiling.is_contiguous(first.right, Role::Depth) &&
           tiling.is_contiguous(first.left, Role::Depth);
  };
  const bool along_depth = std::ranges::all_of(form.firsts, lies_along_depth) &&
                           tiling.draft.sizes.prefer_at_most(
                               kLeastColumns, tiling.extent(Role::Depth), "a product is deep");
  const int lanes = lanes_of_register(tiling, form.firsts[0].id);
  const bool has_many_rows =
      !along_depth && form.firsts.size() == 1 &&
      !tiling.draft.sizes.prefer_at_most(tiling.extent(Role::Rows), kFewRowsInLanes,
                                         "a product has few rows");
  const auto [rows, copies] =
      has_many_rows ? tile_of_many_rows(tiling, lanes) : tile_of_few_rows(tiling);
  if (along_depth) tiling.separate_packed_axis(form.firsts[0].right);
  tiling.set_tile(Role::Rows, rows);
  tiling.set_tile(Role::Depth, along_depth ? lanes : 1);
  tiling.set_tile(Role::Columns, copies * (along_depth ? 1 : lanes));
  tiling.draft.sizes.prefer_divisible(tiling.extent(along_depth ? Role::Depth : Role::Columns),
                                      lanes, "loops run over whole vectors");
  plan_tasks(tiling);

  tiling.add_layout({{Role::Depth, {{Vector, along_depth ? lanes : 1}}},
                     {Role::Packed, {{Unroll, tiling.tile(Role::Packed)}}},
                     {Role::Columns, {{Vector, along_depth ? 1 : lanes}, {Unroll, copies}}},
                     {Role::Rows, {{Unroll, rows}}}});
  for (const Product& first : form.firsts) tiling.compute_in(0, first.id);
  if (!form.across.empty()) merge_shares_later(tiling);
  // Of many rows, all but the first find the right factor in the cache.
  if (!has_many_rows) {
    look_ahead(tiling, along_depth ? Role::Columns : Role::Depth,
               along_depth ? tiling.tile(Role::Columns) : kPrefetchedRows);
  }
  return tiling.finish("streamed_product");
}

Candidate attention_on_cpu(Tiling tiling) {
  const Form& form = tiling.form;
  const int lanes =
      lanes_of_register(tiling, form.seconds.empty() ? form.across[0] : form.seconds[0].id);
  if (form.depth != 0) tiling.set_tile(Role::Depth, tiling.whole_tile(Role::Depth, lanes));
  if (form.width != 0) tile_width(tiling, lanes);
  const int rows = tiling.fitting_tile(Role::Rows, 1, kMostRowsInTile);
  tiling.set_tile(Role::Rows, rows);
  tiling.set_tile(Role::Columns, lanes);
  tiling.over_grid(Role::Batch);
  tiling.over_grid(Role::Rows);
  tiling.in_loop(Role::Columns);

  // Lanes run along the heads, but for the weights, which a vector of columns computes together.
  const auto layout_along = [&](Role role) {
    const int copies = tiling.tile(role) / lanes;
    return tiling.add_layout(
        {{role, copies == 0 ? std::vector<Digit>()
                            : std::vector<Digit>{{Vector, lanes}, {Unroll, copies, 1}}},
         {Role::Rows, {{Unroll, rows}}},
         {Role::Columns, {{Unroll, lanes, 2}}}});
  };
  const int of_weights =
      tiling.add_layout({{Role::Columns, {{Vector, lanes}}}, {Role::Rows, {{Unroll, rows}}}});
  const int of_scores = form.firsts.empty() ? of_weights : layout_along(Role::Depth);
  const int of_results = form.seconds.empty() ? of_weights : layout_along(Role::Width);
  assign_attention(tiling, of_scores, of_weights, of_results);
  for (const Product& second : form.seconds)
    tiling.add_stage({.layout = of_weights, .values = {second.left}});
  if (of_results != of_weights) {
    tiling.add_stage({.layout = of_results, .stores = stores_along(tiling, form.width)});
  }
  return tiling.finish("attention");
}

}  // namespace polywell::scheduler::products
