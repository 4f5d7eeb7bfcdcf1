#include "scheduler/problem.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <unordered_set>

#include "passes/lower/context.h"
#include "passes/lower/sweep_plan.h"
#include "passes/nest/access.h"
#include "passes/nest/online.h"

namespace polywell::scheduler {
namespace {

using namespace ir;
using Kind = LoopNest::Value::Kind;

constexpr int kSectorBytes = 32;

/// NVRTC's time grows with the instructions of a thread; this many take a few tenths of a second.
constexpr int kCodeBudget = 2000;

int cost_of(const LoopNest::Value& value) {
  constexpr int kCostlyOp = 30;
  constexpr int kFloatDivision = 10;
  constexpr int kDivision = 3;
  if (value.kind == Kind::Constant || value.kind == Kind::Host) return 0;
  if (value.kind == Kind::Map && info(value.op).is(kCostly)) {
    return (value.op == ScalarOp::Div ? kFloatDivision : kCostlyOp) * (value.dtype == f64 ? 4 : 1);
  }
  int cost = value.kind == Kind::Random ? kCostlyOp : 1 + static_cast<int>(value.mask.size());
  for_each_atom(value.expr, [&](const Atom& atom) {
    cost += atom.has_axes && !atom.is_variable() ? kDivision : 0;
  });
  return cost;
}

/// The divisions, minima and maxima in the nest's expressions that change along an axis.
int index_ops_along(const LoopNest& nest, int axis) {
  std::unordered_set<Fingerprint> varying;
  const auto uses_varying = [&](const Expr& expr) {
    return std::ranges::any_of(expr.terms(), [&](const Term& term) {
      return std::ranges::any_of(term.factors, [&](const AtomRef& atom) {
        return atom->kind == Atom::Kind::Axis ? atom->number == axis : varying.contains(atom->id);
      });
    });
  };
  const auto visit = [&](const Atom& atom) {
    if (atom.is_variable()) return;
    if (uses_varying(atom.left) || uses_varying(atom.right)) varying.insert(atom.id);
  };
  for (const LoopNest::Value& value : nest.values) {
    for_each_atom(value.expr, visit);
    for (const Expr& condition : value.mask) for_each_atom(condition, visit);
  }
  return static_cast<int>(varying.size());
}

/// The sizes that scale the axes in an expression, shift it, or divide it.
void collect_sizes(const Expr& expr, std::vector<Expr>& sizes) {
  const auto collect = [&](const Expr& sum) {
    std::vector<std::pair<Expr, Expr>> factors = {{1, sum.offset()}};
    for (const Term& term : sum.terms()) {
      const auto split = std::ranges::find(term.factors, false, &Atom::has_axes);
      const Expr varying = Expr::of({Term{1, {term.factors.begin(), split}}}, 0);
      auto known = std::ranges::find(factors, varying, &std::pair<Expr, Expr>::first);
      if (known == factors.end()) known = factors.insert(known, {varying, 0});
      known->second =
          known->second + Expr::of({Term{term.coefficient, {split, term.factors.end()}}}, 0);
    }
    for (const auto& [varying, size] : factors) {
      if (!size.constant() && std::ranges::count(sizes, size) == 0) sizes.push_back(size);
    }
  };
  collect(expr);
  for_each_atom(expr, [&](const Atom& atom) {
    if (atom.is_variable() || !atom.has_axes) return;
    collect(atom.left);
    collect(atom.right);
  });
}

}  // namespace

int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

int power_of_two(int64_t value, int least, int most) {
  return static_cast<int>(
      std::bit_ceil<uint64_t>(std::clamp<int64_t>(value, std::min(least, most), most)));
}

Problem::Problem(Program& program, LoopNest nest, const Target& for_target,
                 const Tuning& with_tuning)
    : target(for_target), tuning(with_tuning), program_(program), nest_(std::move(nest)) {
  analyze();
}

void Problem::use_online_forms() {
  nest_ = passes::use_online_forms(nest_, target.kind == Target::Kind::Cuda);
  analyze();
}

void Problem::analyze() {
  transfers_.clear();
  arithmetic_ = 0;
  const std::vector<AxisSet> varying = varying_axes(nest_);
  const AxisSet columns = axes_of(nest_, Span::Column);
  for (const int id : live_values(nest_)) {
    const LoopNest::Value& value = nest_[id];
    if (columns == 0 || (varying[id] & columns) != 0) arithmetic_ += cost_of(value);
    if (value.kind != Kind::Load) continue;
    AxisSet gathered = 0;
    for (const int position : value.operands) gathered |= varying[position];
    transfers_.push_back({id, false, value.buffer, size_of(value.dtype), value.expr, value.mask,
                          varying[id], gathered});
  }
  for (int id = 0; id < std::ssize(nest_.stores); ++id) {
    const LoopNest::Store& store = nest_.stores[id];
    transfers_.push_back({id, true, store.buffer, size_of(nest_[store.value].dtype), store.offset,
                          store.mask, axes_of(nest_, store.span), 0});
  }

  int64_t most = 0;
  for (Transfer& transfer : transfers_) {
    transfer.bytes = transfer.element_bytes;
    // Along an axis that only its mask uses, it stays on one element, as an appended column does.
    const AxisSet moving = axes_in(transfer.offset) | transfer.gathered_axes;
    int64_t least_stride = kSectorBytes / transfer.element_bytes;
    for (int axis = 0; axis < std::ssize(nest_.axes); ++axis) {
      if ((moving >> axis & 1) != 0) transfer.bytes *= example(nest_.axes[axis].extent);
      const int64_t stride = std::abs(passes::example_stride(transfer.offset, axis, sizes()));
      if (stride > 0 && stride <= least_stride) {
        std::tie(transfer.contiguous_axis, least_stride) = std::pair(axis, stride);
      }
    }
    most = std::max(most, transfer.bytes / transfer.element_bytes);
  }
  for (Transfer& transfer : transfers_) {
    transfer.is_major = 2 * (transfer.bytes / transfer.element_bytes) > most;
  }
}

const Transfer& Problem::lead() const {
  const bool reduces = axes_of(nest_, Span::Column) != 0;
  return *std::ranges::max_element(transfers_, {}, [&](const Transfer& transfer) {
    return std::tuple(transfer.is_major, transfer.is_store && !reduces,
                      transfer.contiguous_axis >= 0, transfer.bytes);
  });
}

std::vector<Transfer> Problem::major_transfers() const {
  std::vector<Transfer> major;
  std::ranges::copy_if(transfers_, std::back_inserter(major), &Transfer::is_major);
  return major;
}

bool Problem::writes(BufferId buffer) const {
  return std::ranges::count(nest_.stores, buffer, &LoopNest::Store::buffer) > 0;
}

std::vector<int> Problem::order_axes(AxisSet axes, const Transfer& transfer) const {
  std::vector<std::pair<int64_t, int>> by_stride;
  for (int axis = 0; axis < std::ssize(nest_.axes); ++axis) {
    if ((axes >> axis & 1) == 0) continue;
    const int64_t stride = std::abs(passes::example_stride(transfer.offset, axis, sizes()));
    by_stride.emplace_back(stride == 0 ? std::numeric_limits<int64_t>::min() : -stride, axis);
  }
  std::ranges::sort(by_stride);
  std::vector<int> order;
  for (const auto& [stride, axis] : by_stride) order.push_back(axis);
  return order;
}

Dimension Problem::dimension(Span span) const {
  return {.axes = order_axes(axes_of(nest_, span), lead()), .reduced = span == Span::Column};
}

Expr Problem::extent(const Dimension& dimension) const {
  return sizes().resolve(extent_of(nest_, dimension));
}

Expr Problem::padded_extent(const Dimension& dimension) const {
  return extent(dimension) + dimension.shift.upper();
}

int64_t Problem::room_for(const Expr& extent) const {
  constexpr int64_t kLeastRoom = 4;
  if (!sizes().varies(extent)) return example(extent);
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(example(extent), kLeastRoom)));
}

Dimension Problem::with_grid(Dimension dimension) const {
  return dimension.then(Level::Grid, ir::ceil_div(extent(dimension), dimension.tile()));
}

int Problem::full_vector(const std::vector<Transfer>& transfers) const {
  // Two registers of f32 to a value hide the latency of a CPU's arithmetic.
  if (target.kind == Target::Kind::Cpu) {
    const int lanes = std::min(target.vector_bytes, 2 * tuning.vector_bytes) / 2;
    // Each lane repeats those ops as scalar code, so beyond a few they are all that counts.
    constexpr int kMostScalarOps = 256;
    return power_of_two(
        kMostScalarOps / std::max(index_ops_along(nest_, lead().contiguous_axis), 1), 1, lanes);
  }
  // Sixteen one-byte lanes would need too many registers once they are widened.
  int widest = 2;
  for (const Transfer& transfer : transfers) widest = std::max(widest, transfer.element_bytes);
  // A large body has enough independent work without a wide vector.
  const int lanes = std::max(tuning.vector_bytes / widest, 1);
  return power_of_two(element_budget(lanes), 1, lanes);
}

int Problem::widest_vector(const Dimension& dimension,
                           const std::vector<Transfer>& transfers) const {
  if (dimension.axes.empty()) return 1;
  const auto serves_all = [&](int lanes) {
    constexpr int kStepAxis = LoopNest::kFirstPosition - 2;
    const Expr steps = ir::ceil_div(padded_extent(dimension), lanes);
    const Expr position = Expr::axis(kStepAxis, steps) * lanes + passes::lane_variable(lanes) -
                          sizes().resolve(dimension.shift);
    Shape extents;
    for (const int axis : dimension.axes) {
      extents.push_back(sizes().resolve(nest_.axes[axis].extent));
    }
    const Index index = unflatten(position, extents);
    const auto place = [&](const Expr& expr) {
      return substitute(sizes().resolve(expr), [&](const Atom& variable) -> std::optional<Expr> {
        const auto found = std::ranges::find(dimension.axes, variable.number);
        if (variable.kind != Atom::Kind::Axis || found == dimension.axes.end()) return std::nullopt;
        return index[found - dimension.axes.begin()];
      });
    };
    const AxisSet inner = AxisSet{1} << dimension.axes.back();
    return std::ranges::all_of(transfers, [&](const Transfer& transfer) {
      if ((transfer.axes & inner) == 0 || (transfer.gathered_axes & inner) != 0) return true;
      Mask mask;
      for (const Expr& condition : transfer.mask) mask.push_back(place(condition));
      const auto limits = writes(transfer.buffer) ? passes::limits_of : passes::read_only_limits_of;
      return passes::split_access(place(transfer.offset), mask, lanes,
                                  limits(program_, transfer.buffer, target))
                 .size() == 1;
    });
  };
  int lanes = full_vector(transfers);
  if (const auto fixed = extent(dimension).constant()) lanes = power_of_two(*fixed, 1, lanes);
  while (lanes > 1 && !serves_all(lanes)) lanes /= 2;
  return lanes;
}

void Problem::assume_alignment(const Dimension& dimension, int lanes) const {
  if (dimension.axes.empty()) return;
  constexpr std::string_view kReason = "vectors are aligned";
  const int inner = dimension.axes.back();
  const auto sizes_of_transfers = [&](bool is_major) {
    std::vector<Expr> wanted;
    const auto collect_rising = [&](const Expr& expr) {
      const int64_t slope = passes::example_stride(expr, inner, sizes());
      if (slope != 0) collect_sizes(slope < 0 ? expr + 1 : expr, wanted);
    };
    for (const Transfer& transfer : transfers_) {
      if (transfer.contiguous_axis != inner || transfer.is_major != is_major) continue;
      collect_rising(transfer.offset);
      std::ranges::for_each(transfer.mask, collect_rising);
    }
    return wanted;
  };
  // The large transfers move in vectors only if all of them can.
  const int64_t for_all = sizes().prefer_factor(sizes_of_transfers(true), lanes, kReason);
  for (const Expr& size : sizes_of_transfers(false))
    sizes().prefer_factor({&size, 1}, for_all, kReason);
  sizes().prefer_divisible(nest_.axes[inner].extent, for_all, kReason);
}

int Problem::choose_vector(const Dimension& dimension,
                           const std::vector<Transfer>& transfers) const {
  assume_alignment(dimension, full_vector(transfers));
  return widest_vector(dimension, transfers);
}

std::vector<int> Problem::full_loads() const {
  std::vector<int> loads;
  for (const Transfer& transfer : transfers_) {
    if (!transfer.is_store && transfer.is_major &&
        (transfer.axes & ~axes_of(nest_, Span::Row)) != 0) {
      loads.push_back(transfer.id);
    }
  }
  return loads;
}

int Problem::bytes_per_element(const std::vector<int>& loads) const {
  int bytes = 0;
  for (const int load : loads) bytes += size_of(nest_[load].dtype);
  return std::max(bytes, 1);
}

int Problem::sweeps() const { return std::ssize(passes::plan_sweeps(nest_)); }

int Problem::element_budget(int wanted) const {
  return std::clamp(kCodeBudget / std::max(arithmetic_, 1), 1, std::max(wanted, 1));
}

Expr Problem::named(std::string name, const Expr& value) const {
  const Expr resolved = sizes().resolve(value);
  return resolved.constant() ? resolved : sizes().opaque(std::move(name), resolved);
}

}  // namespace polywell::scheduler
