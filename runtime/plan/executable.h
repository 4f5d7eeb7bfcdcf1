#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/cpu/kernels.h"
#include "runtime/plan/program.h"

struct CUfunc_st;
struct CUmod_st;

namespace polywell::runtime {

class Context;

/// A program's kernels, loaded into one context.
struct Residence {
  struct Function {
    CUfunc_st* handle = nullptr;
    int64_t most_blocks = 0;         ///< That the GPU can hold in one launch of it.
    bool waits_for_earlier = false;  ///< Whether it orders itself after the launch ahead of it.
  };

  Residence(const Program& program, Context& context) : program(program), context(context) {}
  Residence(const Residence&) = delete;
  Residence& operator=(const Residence&) = delete;
  ~Residence();

  const Program& program;
  Context& context;
  std::vector<CUmod_st*> modules;
  std::vector<Function> functions;
  std::shared_ptr<const std::vector<std::string>> errors;
  /// A CUDA graph may outlive the plan, so the kernels that it captured are never unloaded.
  std::atomic<bool> was_captured = false;
  std::unique_ptr<Residence> next;
};

/// A plan's data, and its code wherever that has been loaded.
class Executable {
 public:
  Executable(PlanData data, Provenance provenance)
      : data_(std::move(data)), provenance_(provenance) {}
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  ~Executable();

  const PlanData& data() const { return data_; }
  const Provenance& provenance() const { return provenance_; }

  /// Loads one of the plan's programs on its first use in the context, which is current.
  Residence& residence(const Program& program, Context& context) const;

  /// Why this processor cannot run a plan for the CPU; empty if it can.
  const std::string& objection_of_processor() const;

  /// Of a plan for the CPU. They are loaded on first use.
  const CpuKernels& cpu_kernels() const;

 private:
  PlanData data_;
  Provenance provenance_;

  // A list that grows at its front, so that calls read it without the lock.
  mutable std::mutex mutex_;
  mutable std::unique_ptr<Residence> residences_;
  mutable std::atomic<Residence*> newest_ = nullptr;

  mutable std::once_flag asks_processor_;
  mutable std::string objection_of_processor_;
  mutable std::once_flag loads_cpu_kernels_;
  mutable std::unique_ptr<CpuKernels> cpu_kernels_;
};

}  // namespace polywell::runtime
