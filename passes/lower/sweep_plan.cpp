#include "passes/lower/sweep_plan.h"

#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include "support/error.h"

namespace polywell::passes {
namespace {

using namespace ir;

enum class Progress : uint8_t { Idle, Begun, Finished };

struct Work {
  const LoopNest& nest;
  const Schedule& schedule;
  const std::vector<Job>& jobs;
  bool is_last;

  BlockDigitSet block_digits(int job, DimensionSet dimensions) const {
    return digits_in(schedule.layouts[jobs[job].layout].block_digits(), dimensions);
  }
};

/// Orders the work within one set of open loops.
class Scope {
 public:
  Scope(const Work& work, LoopSet open, std::vector<Progress> progress)
      : work_(work), open_(open), progress_(std::move(progress)) {}

  std::vector<Sweep> plan(const std::vector<int>& jobs) {
    for (const int job : jobs) add(job);
    std::vector<Sweep> sweeps;
    while (!pending_.empty() || !unmerged_.empty()) {
      if (std::vector<int> ready = choose_jobs(); !ready.empty()) {
        sweeps.push_back(sweep(std::move(ready)));
      } else {
        sweeps.back().meetings.push_back(meet());
      }
    }
    return sweeps;
  }

 private:
  struct Pending {
    std::set<int> awaited;  ///< Reductions of this scope.
    std::set<int> inner;    ///< Those that its loops would compute for it, and itself.
    bool ends_here;
  };

  bool belongs_here(int job) const { return includes(open_, work_.jobs[job].scope); }

  void add(int job) {
    if (pending_.contains(job)) return;
    Pending& own = pending_[job];
    own.ends_here = work_.jobs[job].kind != Job::Kind::Store && belongs_here(job) &&
                    progress_[job] == Progress::Idle;
    if (own.ends_here) progress_[job] = Progress::Begun;
    follow(job, own);
  }

  void follow(int job, Pending& user) {
    if (!user.inner.insert(job).second) return;
    for (const int need : work_.jobs[job].needs) {
      if (progress_[need] == Progress::Finished) continue;
      if (belongs_here(need)) {
        user.awaited.insert(need);
        add(need);
      } else {
        follow(need, user);
      }
    }
  }

  std::optional<int> next_loop(int job) const {
    const LoopSet closed = work_.jobs[job].loops & ~open_;
    return closed == 0 ? std::nullopt : std::optional(std::countr_zero(closed));
  }

  bool loads(const Pending& pending, BufferId buffer) const {
    return std::ranges::any_of(pending.inner, [&](int job) {
      return std::ranges::any_of(work_.jobs[job].values, [&](int value) {
        const Load* load = work_.nest[value].as<Load>();
        return load != nullptr && load->buffer == buffer;
      });
    });
  }

  /// An input is overwritten only in the last sweep that reads it.
  void put_off_overwrites(std::vector<int>& jobs) const {
    const auto is_too_early = [&](int job) {
      if (work_.jobs[job].kind != Job::Kind::Store) return false;
      const BufferId buffer = work_.nest.stores[work_.jobs[job].id].buffer;
      return std::ranges::any_of(pending_, [&](const auto& other) {
        return !std::ranges::binary_search(jobs, other.first) && loads(other.second, buffer);
      });
    };
    for (auto early = jobs.begin();
         (early = std::ranges::find_if(jobs, is_too_early)) != jobs.end();) {
      jobs.erase(early);
    }
  }

  /// Some that can run now, and together. Stores that few threads make go last, under one branch.
  std::vector<int> choose_jobs() const {
    std::map<std::pair<bool, std::optional<int>>, std::vector<int>> choices;
    for (const auto& [job, pending] : pending_) {
      const auto is_finished = [&](int need) { return progress_[need] == Progress::Finished; };
      if (!std::ranges::all_of(pending.awaited, is_finished)) continue;
      const std::optional<int> loop = next_loop(job);
      choices[{true, loop}].push_back(job);
      if (loop || !is_made_by_few(work_.schedule, work_.jobs[job])) {
        choices[{false, loop}].push_back(job);
      }
    }
    for (auto& [key, jobs] : choices) {
      put_off_overwrites(jobs);
      if (!jobs.empty()) return jobs;
    }
    return {};
  }

  Sweep sweep(std::vector<int> jobs) {
    Sweep result{.jobs = std::move(jobs)};
    result.loop = next_loop(result.jobs[0]);
    if (result.loop) {
      result.body = Scope(work_, open_ | only(*result.loop), progress_).plan(result.jobs);
    }
    for (const int job : result.jobs) {
      if (pending_.extract(job).mapped().ends_here) end(job, result);
    }
    return result;
  }

  void end(int id, Sweep& sweep) {
    const Job& job = work_.jobs[id];
    sweep.ending.push_back(id);
    if (job.leaves_shares) return;
    const BlockDigitSet blocks = work_.block_digits(id, job.over);
    const Layout& layout = work_.schedule.layouts[job.layout];
    // A block that has outlasted others may have lost the rest of its cluster.
    if (blocks != 0 &&
        (blocks != digits_in(layout.digits_at(Level::Cluster), job.over) || outlasted_ != 0)) {
      unmerged_[id] = blocks;
      return;
    }
    if (blocks != 0) sweep.across_cluster.push_back(id);
    sweep.finished.push_back(id);
    progress_[id] = Progress::Finished;
  }

  /// Whether any work that is left differs between these blocks.
  bool needs_each_of(BlockDigitSet blocks) const {
    const auto has_other_shares = [&](const auto& entry) {
      return !includes(entry.second, blocks);
    };
    const auto spans_them = [&](int job) {
      return (work_.block_digits(job, work_.jobs[job].dimensions()) & blocks) != 0;
    };
    return !work_.is_last || std::ranges::any_of(unmerged_, has_other_shares) ||
           std::ranges::any_of(pending_, [&](const auto& entry) {
             return std::ranges::any_of(entry.second.inner, spans_them);
           });
  }

  Meeting meet() {
    ensure(!unmerged_.empty(), "the jobs of a kernel wait for each other");
    const auto [first, across] = *std::ranges::min_element(
        unmerged_, {}, [](const auto& entry) { return std::popcount(entry.second); });
    Meeting meeting{.across = across,
                    .apart = work_.block_digits(first, ~DimensionSet{0}) & ~across & ~outlasted_,
                    .waits = needs_each_of(across)};
    for (auto& [job, blocks] : unmerged_) {
      if (!includes(blocks, meeting.across)) continue;
      meeting.jobs.push_back(job);
      blocks &= ~meeting.across;
      if (blocks == 0) meeting.finished.push_back(job);
    }
    for (const int job : meeting.finished) {
      unmerged_.erase(job);
      progress_[job] = Progress::Finished;
    }
    if (!meeting.waits) outlasted_ |= meeting.across;
    return meeting;
  }

  const Work& work_;
  LoopSet open_;
  std::vector<Progress> progress_;
  std::map<int, Pending> pending_;
  /// For each reduction that has ended in its blocks, the digits along which they have yet to meet.
  std::map<int, BlockDigitSet> unmerged_;
  /// The digits along which only the last block to arrive is still running.
  BlockDigitSet outlasted_ = 0;
};

}  // namespace

std::vector<Sweep> plan_sweeps(const LoopNest& nest, const Schedule& schedule, const Phase& phase,
                               bool is_last) {
  std::vector<int> results;
  for (int k = 0; k < std::ssize(phase.jobs); ++k) {
    if (phase.jobs[k].kind == Job::Kind::Store || phase.jobs[k].leaves_shares) results.push_back(k);
  }
  const Work work{nest, schedule, phase.jobs, is_last};
  return Scope(work, 0, std::vector(phase.jobs.size(), Progress::Idle)).plan(results);
}

bool is_made_by_few(const Schedule& schedule, const Job& job) {
  return job.kind == Job::Kind::Store &&
         job.kept != schedule.layouts[job.layout].dimensions_of(~AxisSet{0});
}

}  // namespace polywell::passes
