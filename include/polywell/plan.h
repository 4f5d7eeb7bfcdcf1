#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "polywell/view.h"

namespace polywell {

namespace runtime {
class Executable;
}

/// Gives device memory, aligned to 16 bytes or more, for use in the stream's order. Polywell drops
/// a workspace's pointer once the work that uses it is queued.
using Allocator = std::function<std::shared_ptr<void>(size_t bytes, const Stream& stream)>;

/// What a call's random numbers depend on, apart from the graph.
struct RandomKey {
  uint64_t seed = 0;
  uint64_t offset = 0;
};

/// Restarts the process's generator. Each call that draws from it takes the next offset, from 0.
void manual_seed(uint64_t seed);

struct RunOptions {
  RunOptions() = default;
  RunOptions(Stream on) : stream(std::move(on)) {}  // NOLINT(google-explicit-constructor)
  RunOptions(Device on) : stream(on) {}             // NOLINT(google-explicit-constructor)

  Stream stream;
  /// At least `Plan::workspace_bytes`, aligned to 16, and used by nothing else meanwhile.
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
  /// For outputs and workspace that the caller did not supply.
  Allocator allocator;
  /// In place of the process's generator.
  std::optional<RandomKey> random;
  /// In place of both: a key in the device's memory, which the kernels read when they run. A
  /// replay of a captured call draws by whatever the memory then holds.
  const RandomKey* random_in_memory = nullptr;
};

struct InputInfo {
  std::string name;
  Argument example;  ///< What the plan was compiled for: a `spec`, or a number.
  bool is_updated = false;
};

/// What the time model expects of a launch on the plan's target. It is never a measurement.
struct Prediction {
  /// A schedule that was not chosen.
  struct RunnerUp {
    std::string schedule;
    double microseconds = 0;
  };

  double microseconds = 0;
  std::string bound;  ///< What takes the longest, such as "DRAM bandwidth".
  std::vector<RunnerUp> runners_up;
  /// What the model counted, such as "sectors" and "instructions"; see docs/time-model.md.
  std::map<std::string, double> counts;
};

struct LaunchInfo {
  std::string name;
  std::string scheduler;
  std::string summary;  ///< What the kernel computes, and its schedule.
  int64_t blocks = 0;
  int threads = 0;
  int cluster = 1;
  bool cooperative = false;
  int registers = 0;
  int spill_bytes = 0;
  int shared_bytes = 0;
  std::optional<Prediction> prediction;  ///< None on a CPU, or in a plan of format 1.
};

/// The decisions behind a plan, with figures for one set of arguments.
struct Explanation {
  struct Group {
    std::string step;  ///< The kernel's or callee's name.
    std::string schedule;
    std::vector<std::string> ops;
    std::vector<std::string> reads;
    std::vector<std::string> writes;
    int64_t bytes = 0;
  };

  /// A value that passes through memory between two groups.
  struct Cut {
    std::string value;
    std::string reason;
  };

  /// Which way a matrix product went.
  struct Product {
    std::string name;           ///< With its op and its sizes.
    bool is_generated = false;  ///< If not, a library computes it.
    std::string reason;
  };

  std::vector<LaunchInfo> launches;
  std::vector<Group> groups;
  std::vector<Cut> cuts;
  std::vector<std::string> guards;
  int64_t floor_bytes = 0;  ///< Each input read once, and each output written once.
  int64_t workspace_bytes = 0;
  std::string dot;                ///< The graph and its groups, for Graphviz.
  std::vector<Product> products;  ///< None in a plan of format 1.
};

/// How this process came by a plan.
struct Provenance {
  enum class Source : uint8_t { Compiler, DiskCache, File };

  Source source = Source::Compiler;
  double milliseconds = 0;           ///< From tracing to the finished plan.
  double back_end_milliseconds = 0;  ///< The part spent waiting for NVRTC or LLVM.
};

/// Compiled kernels, the conditions under which they are valid, and how to launch them. A plan
/// never changes, is cheap to copy, and may run from many threads and on many devices at once.
class Plan {
 public:
  explicit Plan(std::shared_ptr<const runtime::Executable> executable)
      : executable_(std::move(executable)) {}

  static Plan load(const std::string& path);
  void save(const std::string& path) const;

  /// Whether the file starts as a saved plan or bundle does.
  static bool is_plan_file(const std::string& path);

  /// Queues the work, into new arrays.
  std::vector<Array> operator()(Arguments arguments, const RunOptions& options = {}) const;

  /// Queues the work, into the caller's memory: laid out as `output_specs` says, and overlapping
  /// nothing else.
  void run(Arguments arguments, Views outputs, const RunOptions& options = {}) const;

  /// Whether it would run for these tensors or specs. For specs alone and no stream, the device
  /// does not count.
  bool accepts(Arguments arguments, const Stream& stream = {}) const;
  /// Why it would not; empty if it would.
  std::string objection(Arguments arguments, const Stream& stream = {}) const;

  // These take tensors or specs, and throw if the arguments break a guard.

  /// `data` is null, unless the output is an alias of an argument.
  std::vector<View> output_specs(Arguments arguments) const;
  size_t workspace_bytes(Arguments arguments) const;
  std::vector<LaunchInfo> launches(Arguments arguments) const;
  Explanation explain(Arguments arguments) const;

  const std::string& name() const;
  const Target& target() const;
  const std::vector<InputInfo>& inputs() const;
  const std::vector<std::string>& output_names() const;
  /// What was compiled, as a graph file.
  const std::string& graph_text() const;
  const Provenance& provenance() const;

  const runtime::Executable& executable() const { return *executable_; }

 private:
  std::shared_ptr<const runtime::Executable> executable_;
};

/// A call from a plan to a registered function, which queues its work on `stream`.
struct ExternalCall {
  std::span<const View> operands;
  std::span<const View> results;
  Stream stream;
};

/// Defines, or replaces, the function that graphs call by this name.
void register_external(const std::string& name, std::function<void(const ExternalCall&)> function);

}  // namespace polywell
