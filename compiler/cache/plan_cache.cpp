#include "compiler/cache/plan_cache.h"

#include <algorithm>
#include <bit>

#include <cctype>
#include "polywell/bundle.h"
#include "runtime/plan/call.h"
#include "runtime/plan/selection.h"
#include "runtime/plan/view_bytes.h"
#include "support/error.h"
#include "support/holds.h"
#include "support/log.h"

namespace polywell::compiler {
namespace {

using runtime::Call;

/// Passes `add` all that a compilation for the call depends on.
void describe_request(const Call& call, const Target& target, const auto& add) {
  const auto add_view = [&](const View& view) {
    add(static_cast<int>(view.dtype) | view.rank() << 8 | runtime::alignment_of(view.data) << 16);
    for (const int64_t size : view.sizes) add(size);
    for (const int64_t stride : view.strides) add(stride);
  };
  for (const Argument& argument : call.arguments()) {
    if (argument.is_tensor()) {
      add_view(argument.view);
    } else {
      add(-static_cast<int>(argument.kind));
    }
  }
  add(call.outputs() ? -3 : -4);
  for (const View& view : call.outputs().value_or(Views())) add_view(view);
  for (const int field : {target.sm, target.processors, target.threads_per_sm, target.shared_per_sm,
                          target.shared_per_block, target.parameter_bytes,
                          2 * int{target.cooperative} + int{target.clusters}}) {
    add(field);
  }
}

uint64_t quick_hash(const Call& call, const Target& target) {
  uint64_t hash = 0;
  describe_request(call, target, [&](int64_t word) { hash = 1'000'003 * hash + word; });
  return hash * 0x9e3779b97f4a7c15;
}

/// A graph file without its comments and spacing.
std::string statements_of(std::string_view text) {
  std::string kept;
  bool is_comment = false;
  for (const char c : text) {
    is_comment = c == '#' || (is_comment && c != '\n');
    if (!is_comment && std::isspace(static_cast<unsigned char>(c)) == 0) kept += c;
  }
  return kept;
}

/// A stale bundle would quietly compute what the program once did.
void require_same_program(const Source& source, const Plan& plan) {
  const CompilerHold hold;
  std::vector<Argument> examples;
  for (const InputInfo& input : plan.inputs()) examples.push_back(input.example);
  if (statements_of(source.tracer(examples).text) != statements_of(plan.graph_text())) {
    fail("the bundle's plan {} was compiled from another program than this fusion's", plan.name());
  }
}

}  // namespace

bool PlanCache::serves(const Entry& entry, Call& call, const Target& target, bool portable) {
  return entry.target == target && (entry.is_portable || !portable) &&
         (entry.has_default_outputs || call.outputs()) &&
         call.try_bind(entry.plan.executable(), entry.checks_preferences);
}

std::optional<Plan> PlanCache::find(Call& call, const Target& target, bool portable) {
  const std::shared_lock lock(mutex_);
  if (const Plan* seed = portable ? nullptr : try_select(seeds_, call, target.sm)) return *seed;
  const size_t count = entries_.size();
  const uint64_t hash = count > 1 ? quick_hash(call, target) + uint64_t{portable} * kCapacity : 0;
  const uint64_t tag = hash - hash % kCapacity;
  std::atomic<uint64_t>& hint = hints_[hash >> 56];
  // Several plans may serve a call, and sum in different orders. It always gets the oldest.
  const uint64_t known = hint.load(std::memory_order_relaxed) ^ tag;
  const size_t first = known < kCapacity ? known : 0;
  for (size_t tried = 0; tried < count; ++tried) {
    const size_t position = (first + tried) % count;
    Entry& entry = *entries_[position];
    if (!serves(entry, call, target, portable)) continue;
    if (position != first) hint.store(tag + position, std::memory_order_relaxed);
    entry.last_use.store(compilations_.load(std::memory_order_relaxed), std::memory_order_relaxed);
    return entry.plan;
  }
  return std::nullopt;
}

Plan PlanCache::bind(Call& call, const Target& target, bool portable) {
  if (std::optional<Plan> known = find(call, target, portable)) return std::move(*known);
  Hasher key;
  describe_request(call, target, [&](int64_t word) { key.add(word); });
  const Plan plan = compiling_.share(key.add(portable).finish(), [&] {
    // Another thread may have finished since the search above.
    if (std::optional<Plan> known = find(call, target, portable)) return *known;
    warn_of_many_compilations(call);
    const Request request{.arguments = call.arguments(),
                          .outputs = call.outputs(),
                          .target = target,
                          .with_fallback = portable,
                          .varying = history_.record(call.arguments())};
    return insert(compile_for(call, request), call, target, portable);
  });
  call.bind(plan.executable());
  return plan;
}

void PlanCache::prefer_variant(Call& call, const Target& target, int variant) {
  const Compiled compiled =
      compile_for(call, {call.arguments(), call.outputs(), target, false, variant});
  std::unique_lock lock(mutex_);
  std::erase_if(entries_, [&](const auto& entry) { return serves(*entry, call, target, false); });
  std::fill(hints_.begin(), hints_.end(), 0);
  lock.unlock();
  insert(compiled, call, target, false);
}

void PlanCache::seed(const Bundle& bundle) {
  for (const Plan& plan : bundle.plans()) require_same_program(source_, plan);
  const std::unique_lock lock(mutex_);
  std::vector<Plan> all = seeds_;
  all.insert(all.end(), bundle.plans().begin(), bundle.plans().end());
  seeds_ = Bundle(std::move(all)).plans();
}

void PlanCache::warn_of_many_compilations(Call& call) {
  constexpr int64_t kMany = 8;
  const std::shared_lock lock(mutex_);
  const int64_t count = compilations_;
  if (count < kMany || !std::has_single_bit<uint64_t>(count) || entries_.empty()) return;
  const Plan& newest = entries_.back()->plan;
  const std::string objection = call.objection_to(newest.executable(), true);
  if (objection.empty()) return;
  kCompileLog.warn("{} has been compiled {} times, and is compiled again because {}", newest.name(),
                   count, objection);
}

Compiled PlanCache::compile_for(Call& call, Request request) {
  Compiled compiled = compile(source_, request);
  const runtime::Executable& plan = compiled.plan.executable();
  if (request.with_fallback || !plan.data().programs.front().needs_room() ||
      call.try_bind(plan, false)) {
    return compiled;
  }
  kCompileLog.info("the device cannot hold a launch of {}; compiling a fallback", plan.data().name);
  request.target.cooperative = request.target.clusters = false;
  return compile(source_, request);
}

Plan PlanCache::insert(const Compiled& compiled, Call& call, const Target& target, bool portable) {
  const runtime::Executable& plan = compiled.plan.executable();
  call.bind(plan);
  const bool is_at_its_best = call.try_bind(plan, true);

  const std::unique_lock lock(mutex_);
  // A call of another size may have brought the same plan meanwhile.
  for (const auto& entry : entries_) {
    if (serves(*entry, call, target, portable)) return entry->plan;
  }
  if (entries_.size() == kCapacity) {
    entries_.erase(std::ranges::min_element(
        entries_, {}, [](const auto& entry) { return entry->last_use.load(); }));
    std::fill(hints_.begin(), hints_.end(), 0);
  }
  entries_.emplace_back(new Entry{compiled.plan, target, portable, compiled.has_default_outputs,
                                  is_at_its_best, ++compilations_});
  return compiled.plan;
}

}  // namespace polywell::compiler
