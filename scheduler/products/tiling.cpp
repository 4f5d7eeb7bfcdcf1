#include "scheduler/products/tiling.h"

#include <algorithm>

#include "passes/nest/access.h"
#include "scheduler/products/tuning.h"

namespace polywell::scheduler::products {
namespace {

using namespace ir;

constexpr Role kRoles[] = {Role::Depth, Role::Packed, Role::Columns, Role::Width,
                           Role::Rows,  Role::Batch,  Role::Early};

/// Above that of any other digit.
constexpr int kLastPlace = 9;

}  // namespace

Tiling::Tiling(Draft with_draft, Form with_form)
    : draft(std::move(with_draft)), form(std::move(with_form)) {
  for (const Role role : kRoles) {
    outside_[role] = {role == Role::Packed ? std::vector<int>() : in_order(axes_in_form(role))};
    tiles_[role] = 1;
  }
}

AxisSet& Tiling::axes_in_form(Role role) {
  switch (role) {
    case Role::Depth:
    case Role::Packed: return form.depth;
    case Role::Columns: return form.columns;
    case Role::Width: return form.width;
    case Role::Rows: return form.rows;
    case Role::Batch: return form.batch;
    case Role::Early: break;
  }
  return form.early_axes;
}

/// As in a transfer that moves along all of them: one that lies along them, or else the largest.
std::vector<int> Tiling::in_order(AxisSet axes) const {
  const Transfer& model =
      *std::ranges::max_element(draft->transfers(), {}, [&](const Transfer& transfer) {
        const bool is_gathered = (transfer.gathered_axes & axes) != 0;
        return std::tuple(includes(axes_in(transfer.offset) | transfer.gathered_axes, axes),
                          is_gathered, transfer.bytes);
      });
  return draft->order_axes(axes, model);
}

Expr Tiling::blocks() const {
  Expr count = 1;
  for (const auto& [role, dimension] : outside_) count = count * dimension.extent(Level::Grid);
  return count;
}

bool Tiling::fills_machine(const Expr& more_blocks, int times) {
  const int filling = static_cast<int>(kFilledShare * draft->target.processors);
  return draft.sizes.prefer_at_most(times * filling, blocks() * more_blocks,
                                    "a product's tiles fill the machine");
}

int Tiling::shared_budget() const {
  return std::min(draft->target.shared_per_block, draft->tuning.shared_limit) - kSpareSharedBytes;
}

std::vector<Transfer> Tiling::leads_of(int value) const {
  const LoopNest& nest = draft->nest();
  const std::vector<int> needed = needed_by(
      nest, {value}, [&](int id) { return nest[id].is<Reduction>() || nest[id].is<Load>(); });
  std::vector<Transfer> leads;
  int64_t most = 0;
  for (const Transfer& transfer : draft->transfers()) {
    if (transfer.is_store || !std::ranges::binary_search(needed, transfer.id)) continue;
    leads.push_back(transfer);
    most = std::max(most, transfer.bytes);
  }
  std::erase_if(leads, [&](const Transfer& lead) { return 2 * lead.bytes < most; });
  std::ranges::stable_sort(leads, std::greater(), &Transfer::bytes);
  return leads;
}

bool Tiling::is_contiguous(int value, Role role) const {
  const std::vector<Transfer> leads = leads_of(value);
  if (leads.empty() || leads[0].contiguous_axis < 0) return false;
  // The taps of a window lie side by side as the windows do, and those are more.
  const auto stride = [&](int axis) {
    return std::abs(passes::example_stride(leads[0].offset, axis, draft.sizes));
  };
  int along = leads[0].contiguous_axis;
  for (const int axis : members_of(axes_in(leads[0].offset))) {
    if (stride(axis) == stride(along) && draft->points(only(axis)) > draft->points(only(along)))
      along = axis;
  }
  return std::ranges::count(axes(role), along) > 0;
}

int Tiling::lanes_for(const std::vector<Transfer>& transfers, Role role, int most) {
  for (const Transfer& transfer : transfers) {
    most = std::min(most, draft->target.vector_bytes / transfer.element_bytes);
  }
  draft.assume_alignment({axes(role)}, most);
  return draft.widest_vector({axes(role)}, transfers, most);
}

void Tiling::separate_packed_axis(int factor) {
  const std::vector<Transfer> leads = leads_of(factor);
  std::vector<int>& depth = outside_[Role::Depth].axes;
  if (leads.empty() || depth.size() < 2 ||
      contains(axes_in(leads[0].offset) | leads[0].gathered_axes, depth.back()))
    return;
  const int64_t count = draft->nest().extents[depth.back()].constant().value_or(0);
  if (count != 2 && count != 4 && count != kMostUnrolledPoints) return;
  outside_[Role::Packed].axes = {depth.back()};
  depth.pop_back();
  set_tile(Role::Packed, static_cast<int>(count));
}

void Tiling::fill_with_an_axis(Role role) {
  if (!axes(role).empty()) return;
  LoopNest nest = draft->nest();
  const int axis = static_cast<int>(nest.extents.size());
  nest.extents.emplace_back(1);
  std::vector<int> sums = role == Role::Rows ? form.across : std::vector<int>();
  for (const Product& first : form.firsts) {
    if (role != Role::Width) sums.push_back(first.id);
  }
  for (const Product& second : form.seconds) sums.push_back(second.id);
  for (const int id : sums) std::get<Reduction>(nest.values[id].operation).axes |= only(axis);
  const std::vector<AxisSet> varying = varying_axes(nest);
  // Stores of the same points stay so, since one may overwrite what another loads.
  for (LoopNest::Store& store : nest.stores) {
    const auto gains_axis = [&](const LoopNest::Store& other) {
      return other.axes == store.axes && contains(varying[other.value], axis);
    };
    if (std::ranges::any_of(draft->nest().stores, gains_axis)) store.axes |= only(axis);
  }
  draft.use_nest(std::move(nest));
  outside_[role].axes = {axis};
  axes_in_form(role) = only(axis);
}

int Tiling::fitting_tile(Role role, int least, int most) {
  int tile = std::min(least, most);
  while (tile < most && !draft.sizes.prefer_at_most(extent(role), tile, "a tile suits its axes"))
    tile *= 2;
  return tile;
}

int Tiling::whole_tile(Role role, int unit) {
  constexpr std::string_view kReason = "a tile holds the whole of a short axis of a product";
  draft.sizes.prefer_pinned(extent(role), kReason);
  const auto tile = static_cast<int>(ceil_div(draft.room_for(extent(role)), unit) * unit);
  draft.sizes.at_most(extent(role), tile, kReason);
  return tile;
}

void Tiling::add_digit(Role role, Level level, const Expr& extent) {
  outside_[role].then(level, extent, static_cast<int>(role));
}

void Tiling::in_loop(Role role, int wanted, int least_steps) {
  const Expr steps = tiles(role);
  Expr sharing = 1;
  if (wanted > 1 && !draft->tuning.batch_invariant &&
      draft.sizes.prefer_at_most(blocks(), wanted / 2, "a product has too few blocks") &&
      draft.sizes.prefer_at_most(2 * least_steps, steps, "a sum is long enough to share")) {
    sharing = draft.named("sharing", max(min(wanted / blocks(), steps / least_steps), 1));
  }
  add_digit(role, Level::Grid, sharing);
  add_digit(role, Level::Serial,
            sharing == 1 ? steps : draft.named("steps", ir::ceil_div(steps, sharing)));
}

int Tiling::add_layout(const std::vector<Inside>& parts) {
  Layout layout;
  const auto add = [&](Role role, const std::vector<Digit>& inside) {
    Dimension dimension{axes(role)};
    for (const Digit& digit : inside) dimension.then(digit.level, digit.extent, digit.place);
    std::ranges::copy(outside_.at(role).digits, std::back_inserter(dimension.digits));
    if (!dimension.axes.empty() || !dimension.digits.empty())
      layout.dimensions.push_back(std::move(dimension));
  };
  for (const Inside& part : parts) add(part.role, part.digits);
  for (const Role role : kRoles) {
    if (std::ranges::count(parts, role, &Inside::role) == 0) add(role, {});
  }
  if (const int left = threads / layout.count(Level::Thread); left > 1) {
    layout.dimensions.push_back(Dimension().then(Level::Thread, left, kLastPlace));
  }
  schedule.layouts.push_back(std::move(layout));
  return static_cast<int>(schedule.layouts.size()) - 1;
}

void Tiling::compute_in(int layout, int reduction) {
  const LoopNest& nest = draft->nest();
  Stage stage{layout, {reduction}};
  for (int id = reduction; id < std::ssize(nest.values); ++id) {
    if (nest[id].is<StatePart>() && nest[id].operands[0] == reduction) stage.values.push_back(id);
  }
  add_stage(std::move(stage));
}

void Tiling::add_stage(Stage stage) {
  std::ranges::sort(stage.values);
  stage.values.erase(std::ranges::unique(stage.values).begin(), stage.values.end());
  std::erase_if(stage.values, [&](int value) { return schedule.stage_of(value) != nullptr; });
  if (stage.values.empty() && stage.stores.empty()) return;
  const auto alike = std::ranges::find_if(schedule.stages, [&](const Stage& other) {
    return std::tie(other.layout, other.home, other.depth, other.is_read_late) ==
           std::tie(stage.layout, stage.home, stage.depth, stage.is_read_late);
  });
  if (alike == schedule.stages.end()) return schedule.stages.push_back(std::move(stage));
  std::ranges::copy(stage.values, std::back_inserter(alike->values));
  std::ranges::copy(stage.stores, std::back_inserter(alike->stores));
}

Candidate Tiling::finish(std::string strategy) {
  schedule.strategy = std::move(strategy);
  return draft.finish(std::move(schedule));
}

}  // namespace polywell::scheduler::products
