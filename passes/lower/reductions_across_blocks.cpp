// The part of a reduction that passes through the workspace. No floating-point atomic is used, and
// shares are merged in a fixed order, so the bits do not depend on which block is last.

#include <algorithm>

#include "passes/lower/reductions.h"

namespace polywell::passes {

using namespace ir;

const Shares& Reductions::shares_to_leave(int id) {
  const Job& job = jobs_[id];
  const Layout& layout = layout_of(id);
  const std::vector<PlacedDigit> digits = layout.block_digits();
  const State like = job.outgrows_registers ? empty(id).state : running_[id].partials[0].state;
  return left_
      .try_emplace(job.id, context_, layout, job.kept, digits_in(digits, job.over),
                   digits_in(digits, job.kept), like)
      .first->second;
}

void Reductions::feed_workspace(int id) {
  const Job& job = jobs_[id];
  Tile& tile = tile_of(id);
  const Shares& shares = shares_to_leave(id);
  const Accumulator accumulator(b_, nest_, job.id);
  Expr steps_taken = 0;
  for (const int loop : members_of(block_.loops_along(job.layout, job.over))) {
    steps_taken = steps_taken + block_.step(loop);
  }
  const ValueId has_begun = context_.indices.test({steps_taken - 1});
  // At the first step nothing is there to read, which on a CPU is not worth a branch.
  const Mask is_written = context_.target.is_cpu() ? Mask{} : Mask{steps_taken - 1};
  // Each share is padded to whole tiles, and so needs no bounds.
  for (const Copy copy : copies_of(id)) {
    const State so_far = accumulator.keep_if(has_begun, shares.read_own(tile, copy, is_written));
    shares.write(tile, copy, accumulator.absorb(so_far, items_of(id, copy)), {});
  }
}

void Reductions::publish(int job, const Shares& shares, Mask is_owner) {
  Tile& tile = tile_of(job);
  const Coordinates& at = tile.coordinates();
  std::ranges::copy(at.is_first(Level::Thread, ~jobs_[job].kept), std::back_inserter(is_owner));
  auto partial = running_[job].partials.begin();
  for (const Copy copy : copies_of(job)) {
    Mask mask = at.bounds(jobs_[job].kept, copy);
    std::ranges::copy(is_owner, std::back_inserter(mask));
    shares.write(tile, copy, partial++->state, mask);
  }
}

void Reductions::meet(const Meeting& meeting) {
  b_.comment("Leave this block's shares in the workspace.");
  std::map<int, Shares> owned;
  std::map<int, const Shares*> shares;
  for (const int job : meeting.jobs) {
    shares[job] = &owned
                       .try_emplace(job, context_, layout_of(job), jobs_[job].kept, meeting.across,
                                    meeting.apart, running_[job].partials[0].state)
                       .first->second;
    publish(job, *shares[job], {});
  }
  const Coordinates& at = tile_of(meeting.jobs[0]).coordinates();
  const std::vector<ValueId> operands =
      context_.meeting(number_of(at, meeting.apart), count_of(at.layout(), meeting.apart),
                       count_of(at.layout(), meeting.across));
  if (meeting.waits) {
    context_.cooperative = true;
    b_.perform(Opcode::GridBarrier, operands);
  } else {
    b_.begin_if(b_.label(b_.emit(Opcode::GridArrive, {boolean}, operands), "is_last"));
  }
  collect(meeting.jobs, shares);
  finish(meeting.finished);
}

/// The threads that have the same results split the shares between them.
void Reductions::collect(const std::vector<int>& jobs, const std::map<int, const Shares*>& shares) {
  const auto team_of = [&](int job) {
    return std::pair(layout_of(job).bits_of(Level::Thread, ~jobs_[job].kept),
                     shares.at(job)->count());
  };
  for (std::vector<int> rest = jobs; !rest.empty();) {
    const auto team = team_of(rest[0]);
    const auto is_in_team = [&](int job) { return team_of(job) == team; };
    std::vector<Reading> readings;
    for (const int job : rest) {
      if (!is_in_team(job)) continue;
      auto partial = running_[job].partials.begin();
      for (const Copy copy : copies_of(job)) {
        readings.push_back({&tile_of(job), copy, shares.at(job), &*partial++});
      }
    }
    b_.comment("Merge the shares of all blocks.");
    merge_shares(context_, readings, team.first);
    std::erase_if(rest, is_in_team);
  }
  exchange(jobs, false, [](const Job& job) { return ~job.kept; });
}

}  // namespace polywell::passes
