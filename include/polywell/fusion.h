#pragma once

#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "polywell/plan.h"
#include "polywell/tensor.h"

namespace polywell {

namespace compiler {
class PlanCache;
}

/// Who computes a matrix product of floats.
enum class Products : uint8_t {
  Fastest,    ///< Whichever is predicted to be, counting the work that could fuse with it.
  Generated,  ///< Always a kernel of Polywell's.
  Library,    ///< cuBLAS or the host's BLAS, for each product that they take.
};

struct CompileOptions {
  /// Names the kernels. A graph file's default is its own name.
  std::string name;
  /// False gives each op its own kernel, as a baseline.
  bool fuse = true;
  /// Picks among the legal schedules and cuts by this seed, in place of the usual choice.
  std::optional<uint64_t> schedule_seed;
  /// Below kScheduleVariants: 0 is the usual choice, and the others are worth timing.
  int schedule_variant = 0;
  /// Lets Nsight show the generated source.
  bool line_info = false;
  /// Gives up eager PyTorch's bits for speed: products contract into sums, divisions go through
  /// reciprocals, and f32 functions may have a relative error of 2^-16.
  bool fast_math = false;
  /// A row's bits do not depend on how many rows the call has, at some cost where they are few.
  bool batch_invariant = false;
  Products products = Products::Fastest;
  /// Lets a GPU round the f32 factors of matrix products to tf32, for its tensor cores.
  bool tf32 = false;
};

inline constexpr int kScheduleVariants = 5;

/// Values for a graph file's sizes, where the arguments do not decide them.
using SizeValues = std::map<std::string, int64_t>;

class Bundle;
class FusionPair;

/// A tensor program that traces, compiles and caches as calls need. Copies share their cache, and
/// every method may be called from many threads at once.
class Fusion {
 public:
  /// `function` runs once per compilation, perhaps on several threads at once.
  explicit Fusion(Function function, const CompileOptions& options = {});

  static Fusion load(const std::string& path, const CompileOptions& options = {},
                     const SizeValues& sizes = {});
  /// `path` names the text in messages.
  static Fusion parse(std::string_view text, const CompileOptions& options = {},
                      const SizeValues& sizes = {}, const std::string& path = "fusion.pw");

  explicit Fusion(std::shared_ptr<compiler::PlanCache> plans) : plans_(std::move(plans)) {}

  /// Queues the work, into new arrays.
  std::vector<Array> operator()(Arguments arguments, const RunOptions& options = {}) const;

  /// Queues the work, into the caller's memory. Outputs are dense, with their axes in any order,
  /// and overlap nothing else.
  void run(Arguments arguments, Views outputs, const RunOptions& options = {}) const;

  /// The plan that such a call runs. Without tensors, the stream says for which device.
  Plan plan(Arguments arguments, const Stream& stream = {}) const;

  /// Needs no GPU and no data. `outputs`, if given, are specs of the layouts to write.
  Plan compile(Arguments specs, const Target& target, Views outputs = {}) const;
  std::future<Plan> compile_async(Arguments specs, const Target& target, Views outputs = {}) const;

  /// A forward and a backward fusion, for the gradients with respect to the arguments at these
  /// positions; by default, all tensors of floats that are not updated. `specs` need no data.
  /// Asking again is cheap, and gives the same pair wherever that accepts them.
  FusionPair differentiate(Arguments specs,
                           const std::optional<std::vector<int>>& positions = {}) const;

  /// Keeps the winner of a timing: such calls get this variant of the schedules from now on, and
  /// through the disk cache so do those of later processes.
  void prefer_variant(Arguments arguments, Device device, int variant) const;

  /// Calls that one of these plans accepts will run it, and compile nothing. Throws if they were
  /// compiled from another program.
  void seed(const Bundle& bundle) const;

  /// How many plans it has compiled or read from the disk cache so far.
  int64_t compilations() const;

 private:
  std::shared_ptr<compiler::PlanCache> plans_;
};

/// A fusion in two parts, so that other work can run between its results and its gradients. Both
/// take the sizes that the function's trace holds for, and refuse others.
class FusionPair {
 public:
  /// Takes the fusion's arguments. Gives its outputs, and after them values that it saves.
  Fusion forward;
  /// Takes `backward_arguments`. Gives the gradients, in the order in which they were asked for.
  Fusion backward;

  int outputs;  ///< How many of forward's results are the fusion's own.
  /// Those of the outputs that need a gradient: the floats that depend on what is differentiated.
  std::vector<int> differentiable_outputs;
  /// What backward takes before those gradients: these of forward's arguments, which must not have
  /// changed, and then these of its results.
  std::vector<int> saved_arguments;
  std::vector<int> saved_results;
  /// Whether backward draws some of forward's random numbers again, and so needs the same key.
  bool shares_random_key;

  /// `gradients` has one for each of `differentiable_outputs`.
  std::vector<Argument> backward_arguments(Arguments arguments, const std::vector<Array>& results,
                                           Arguments gradients) const;
};

}  // namespace polywell
