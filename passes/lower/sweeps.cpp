#include "passes/lower/sweeps.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "passes/lower/columns.h"
#include "passes/lower/exchange.h"
#include "passes/lower/staging.h"
#include "passes/lower/sweep_plan.h"

namespace polywell::passes {
namespace {

using namespace ir;

/// Loads are issued ahead of all arithmetic until a thread has this many bytes on the way.
constexpr int kEarlyLoadBytes = 256;

class SweepLowering {
 public:
  SweepLowering(Context& context, const LoopNest& nest, const Schedule& schedule)
      : context_(context),
        b_(context.builder),
        nest_(nest),
        schedule_(schedule),
        tile_(context, nest, schedule.layout),
        at_(tile_.coordinates()),
        sweeps_(plan_sweeps(nest)),
        ready_(sweeps_before(nest)),
        rows_(at_.dimensions_of(Span::Row)),
        columns_(at_.dimensions_of(Span::Column)),
        reduced_(columns_ == 0 ? -1 : std::countr_zero(columns_)),
        held_(context, nest, schedule, tile_),
        column_sums_(context, nest, schedule, tile_) {}

  void lower() {
    if (reduced_ >= 0) exchange_.emplace(context_, at_, reduced_);
    const std::vector<Loop> loops = loops_over(rows_);
    Prefetch prefetch(context_, nest_, tile_,
                      schedule_.prefetch ? loads_of_rows() : std::vector<int>());
    Expr iteration = 0;
    for (const Loop& loop : loops) {
      iteration = begin(loop, "row_step");
      if (exchange_) exchange_->alternate_by(iteration);
      prefetch.advance(loop.dimension, loop.digit, iteration);
    }
    column_sums_.begin(iteration);
    lower_rows();
    column_sums_.end();
    for (size_t k = 0; k < loops.size(); ++k) b_.end_region();
    column_sums_.finish();
  }

 private:
  struct Loop {
    int dimension;
    int digit;
  };

  /// Outermost first.
  std::vector<Loop> loops_over(DimensionSet dimensions) const {
    std::vector<Loop> loops;
    for (int d = std::ssize(at_.layout().dimensions); d-- > 0;) {
      const std::vector<Digit>& digits = at_.layout().dimensions[d].digits;
      for (int k = std::ssize(digits); k-- > 0 && (dimensions >> d & 1) != 0;) {
        if (digits[k].level == Level::Serial) loops.push_back({d, k});
      }
    }
    return loops;
  }

  Expr begin(Loop loop, std::string name, bool may_unroll = false) {
    const Expr& extent = at_.layout().dimensions[loop.dimension].digits[loop.digit].extent;
    const ValueId step = b_.begin_loop(context_.indices.lower(extent), may_unroll, std::move(name));
    Expr iteration = context_.indices.variable(step, extent);
    at_.set_iteration(loop.dimension, loop.digit, iteration);
    return iteration;
  }

  bool spans(int value, DimensionSet dimensions) const {
    return (tile_.dimensions_of(value) & dimensions) != 0;
  }

  /// The loads that change from row to row and wait for no reduction.
  std::vector<int> loads_of_rows() const {
    std::vector<int> loads;
    for (const Sweep& sweep : sweeps_) {
      for (const int load : sweep.loads) {
        if (ready_[load] == 0 && spans(load, rows_) && std::ranges::count(loads, load) == 0) {
          loads.push_back(load);
        }
      }
    }
    return loads;
  }

  void issue(const std::vector<int>& loads) {
    int bytes = 0;
    for (const int load : loads) {
      for (const Copy copy : tile_.copies_of(load)) {
        if (bytes >= kEarlyLoadBytes) return;
        const Type type = b_.type(tile_.value(load, copy));
        bytes += type.lanes * size_of(type.dtype);
      }
    }
  }

  void lower_rows() {
    const std::vector<Loop> loops = loops_over(columns_);
    if (loops.empty() && sweeps_.size() > 1) {
      b_.comment("Load the row, which stays in registers.");
      issue(sweeps_[0].loads);
      issue(loads_of_rows());
    }
    if (held_.has_loads()) {
      b_.comment("Copy the row to shared memory, where it stays.");
      held_.copy_loads(loops.empty() ? 0 : begin(loops[0], "step", true));
      if (!loops.empty()) b_.end_region();
      held_.wait_for_loads();
    }
    for (size_t number = 0; number < sweeps_.size(); ++number) {
      const Sweep& sweep = sweeps_[number];
      if (sweeps_.size() > 1) {
        b_.comment(fmt::format("Sweep {} of {}.", number + 1, sweeps_.size()));
      }
      std::vector<Partial> partials = visit_columns(sweep, loops, 0);
      if (!partials.empty()) complete(number, partials);
    }
    store_row_results();
    if (at_.layout().count(Level::Cluster) > 1) {
      b_.comment("A block must outlive its peers' reads of its shared memory.");
      b_.perform(Opcode::ClusterWait);
    }
  }

  bool vectors_run_along_row() const { return reduced_ == 0 && at_.lanes() > 1; }
  bool folds_early() const { return vectors_run_along_row() && !schedule_.fold_late; }

  /// One for each reduction of the sweep and each of the thread's rows, with nothing in it yet.
  std::vector<Partial> empty_partials(const Sweep& sweep) const {
    std::vector<Partial> partials;
    for (const std::vector<int>& parts : sweep.reductions) {
      const LoopNest::Value& first = nest_[parts[0]];
      const Accumulator accumulator(b_, nest_, parts[0]);
      partials.insert(
          partials.end(), at_.copies(rows_).size(),
          {accumulator,
           accumulator.identity(folds_early() ? 1 : at_.lanes(), vectors_run_along_row()),
           std::string(name_of(first.fold))});
    }
    return partials;
  }

  std::vector<Partial> visit_columns(const Sweep& sweep, std::span<const Loop> loops,
                                     const Expr& iteration) {
    if (loops.empty()) return visit_tile(sweep, iteration);
    std::vector<Partial> partials = empty_partials(sweep);
    const Expr step = begin(loops[0], "step");
    for (Partial& partial : partials) {
      for (ValueId& part : partial.state) part = b_.label(b_.carry(part), partial.name);
    }
    const std::vector<Partial> inner = visit_columns(sweep, loops.subspan(1), step);
    for (size_t p = 0; p < partials.size(); ++p) {
      const State next = partials[p].accumulator.merge(partials[p].state, inner[p].state);
      for (size_t k = 0; k < next.size(); ++k) b_.set_next(partials[p].state[k], next[k]);
    }
    b_.end_region();
    return partials;
  }

  std::vector<Partial> visit_tile(const Sweep& sweep, const Expr& iteration) {
    held_.exchange(sweep.values, iteration);
    // Memory is best kept busy during the sweep with the most to compute.
    const auto work = [](const Sweep& each) { return each.values.size(); };
    if (&sweep == &*std::ranges::max_element(sweeps_, {}, work)) {
      for (const Lookahead& ahead : schedule_.lookaheads) tile_.look_ahead(ahead);
    }
    issue(sweep.loads);
    std::vector<Partial> partials = empty_partials(sweep);
    auto partial = partials.begin();
    for (const std::vector<int>& parts : sweep.reductions) {
      const std::vector<int>& operands = nest_[parts[0]].operands;
      for (const Copy row : at_.copies(rows_)) {
        std::vector<Accumulator::Item> items;
        for (const Copy column : at_.copies(columns_)) {
          const Copy copy = row + column;
          items.push_back(
              {b_.broadcast(tile_.value(operands[0], copy), at_.lanes()),
               tile_.test(at_.bounds(columns_, copy)),
               operands.size() > 1 ? std::optional(tile_.value(operands[1], copy)) : std::nullopt});
        }
        const State state = partial->accumulator.gather(items, folds_early());
        for (size_t k = 0; k < state.size(); ++k) {
          partial->state[k] = b_.broadcast(state[k], b_.type(partial->state[k]).lanes);
        }
        ++partial;
      }
    }
    column_sums_.add(sweep.column_reductions);
    store_all(sweep.stores, rows_ | columns_);
    return partials;
  }

  void store_all(const std::vector<const LoopNest::Store*>& stores, DimensionSet dimensions) {
    for (const Copy copy : at_.copies(dimensions)) {
      // Every value first: a store may overwrite an input that another still needs.
      for (const LoopNest::Store* store : stores) tile_.value(store->value, copy);
      for (const LoopNest::Store* store : stores) {
        tile_.store(*store, copy, tile_.value(store->value, copy));
      }
    }
  }

  void complete(size_t number, std::vector<Partial>& partials) {
    if (vectors_run_along_row() && schedule_.fold_late) {
      for (Partial& partial : partials) {
        partial.state = partial.accumulator.fold_lanes(partial.state);
      }
    }
    const Dimension& dimension = at_.layout().dimensions[reduced_];
    if (dimension.count(Level::Thread) > 1) b_.comment("Combine the threads of the row.");
    exchange_->across_threads(partials);
    if (dimension.count(Level::Cluster) > 1) {
      b_.comment("Combine the blocks of the cluster.");
      exchange_->across_cluster(partials);
      const bool is_last = std::all_of(sweeps_.begin() + number + 1, sweeps_.end(),
                                       [](const Sweep& later) { return later.reductions.empty(); });
      if (is_last) b_.perform(Opcode::ClusterArrive);
    }
    if (dimension.extent(Level::Grid) != 1) {
      b_.comment("Publish this block's results.");
      exchange_->across_grid(partials, sweeps_.size() > 1);
    }

    auto partial = partials.begin();
    for (const std::vector<int>& parts : sweeps_[number].reductions) {
      for (const Copy row : at_.copies(rows_)) {
        for (const int part : parts) {
          tile_.define(part, row,
                       b_.cast(partial->state[nest_[part].immediate], nest_[part].dtype));
        }
        ++partial;
      }
    }
  }

  void store_row_results() {
    std::vector<const LoopNest::Store*> stores;
    for (const LoopNest::Store& store : nest_.stores) {
      if (store.span == Span::Row) stores.push_back(&store);
    }
    if (stores.empty()) return;
    Mask is_owner;
    if (reduced_ >= 0) {
      is_owner = {exchange_->is_first_thread(), -at_.digit(reduced_, Level::Cluster)};
      if (context_.cooperative) is_owner.push_back(-at_.digit(reduced_, Level::Grid));
    }
    const bool is_shared = !std::ranges::all_of(is_owner, provably_nonnegative);
    if (is_shared) {
      b_.comment("One thread stores the row's results.");
      b_.begin_if(context_.indices.test(is_owner));
    }
    store_all(stores, rows_);
    if (is_shared) b_.end_region();
  }

  Context& context_;
  KernelBuilder& b_;
  const LoopNest& nest_;
  const Schedule& schedule_;
  Tile tile_;
  Coordinates& at_;
  std::vector<Sweep> sweeps_;
  std::vector<int> ready_;
  DimensionSet rows_;
  DimensionSet columns_;
  int reduced_;  ///< The reduced dimension, or -1.
  std::optional<Exchange> exchange_;
  HeldValues held_;
  ColumnReductions column_sums_;
};

}  // namespace

void lower_sweeps(Context& context, const LoopNest& nest, const Schedule& schedule) {
  SweepLowering(context, nest, schedule).lower();
}

}  // namespace polywell::passes
