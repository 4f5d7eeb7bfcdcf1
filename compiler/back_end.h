#pragma once

// All that the pipeline knows of the back ends.

#include <map>
#include <span>
#include <string>
#include <vector>

#include "compiler/cache/disk_cache.h"
#include "ir/kernel/kernel.h"
#include "ir/target.h"
#include "polywell/settings.h"
#include "runtime/plan/program.h"

namespace polywell::compiler {

/// Turns kernel IR into code for one target. It remembers its kernels, since a program that is
/// scheduled again keeps most of them.
class BackEnd {
 public:
  /// Throws if the target's compiler is missing.
  BackEnd(const Target& target, bool line_info, Settings settings, const DiskCache& cache);

  /// For the schedulers.
  const ir::Target& machine() const { return machine_; }

  /// All that a kernel's code depends on, apart from its IR and Polywell's own build.
  const std::string& identity() const { return identity_; }

  /// In parallel.
  std::vector<runtime::Kernel> compile(std::span<const ir::Kernel> kernels);

  /// Swaps in the hand-edited kernels. Call it last: they were edited from the schedule that won.
  void apply_overrides(std::vector<runtime::Kernel>& kernels) const;

  /// The time spent in `compile` so far, from when the source was ready.
  double milliseconds() const { return milliseconds_; }

 private:
  bool is_cpu() const { return machine_.kind == ir::Target::Kind::Cpu; }

  /// A kernel with its source, but no code yet.
  runtime::Kernel emit(const ir::Kernel& kernel) const;
  runtime::Kernel build(runtime::Kernel kernel) const;

  ir::Target machine_;
  std::string identity_;
  bool line_info_;
  Settings settings_;
  std::map<Fingerprint, runtime::Kernel> built_;
  double milliseconds_ = 0;
};

}  // namespace polywell::compiler
