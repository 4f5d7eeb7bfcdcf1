#pragma once

#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "polywell/plan.h"
#include "polywell/tensor.h"

namespace polywell {

namespace compiler {
class PlanCache;
}

struct CompileOptions {
  /// Names the kernels. A graph file's default is its own name.
  std::string name;
  /// False gives each op its own kernel, as a baseline.
  bool fuse = true;
  /// Picks among the legal schedules and cuts by this seed, in place of the cost model.
  std::optional<uint64_t> schedule_seed;
  /// Below kScheduleVariants: 0 is the cost model's choice, and the others are worth timing.
  int schedule_variant = 0;
  /// Lets Nsight show the generated source.
  bool line_info = false;
};

inline constexpr int kScheduleVariants = 5;

/// Values for a graph file's sizes, where the arguments do not decide them.
using SizeValues = std::vector<std::pair<std::string, int64_t>>;

/// A tensor program that traces, compiles and caches as calls need. Copies share their cache, and
/// every method may be called from many threads at once.
class Fusion {
 public:
  using Body = std::function<std::vector<Tensor>(std::span<const Tensor>)>;

  /// `body` takes a Tensor for each argument, or one span of them all. It returns a Tensor, a tuple
  /// or vector of them, or nothing. It runs once per compilation, perhaps on several threads.
  template <class Function>
    requires(!std::same_as<Function, Fusion>)
  explicit Fusion(Function body, const CompileOptions& options = {})
      : Fusion(adapt(std::function(std::move(body))), options) {}

  static Fusion load(const std::string& path, const CompileOptions& options = {},
                     const SizeValues& sizes = {});
  /// `path` names the text in messages.
  static Fusion parse(std::string text, const CompileOptions& options = {},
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

  /// How many plans it has compiled or read from the disk cache so far.
  int64_t compilations() const;

 private:
  struct Traceable {
    Body body;
    int arguments;  ///< -1 for any number.
  };

  Fusion(Traceable function, const CompileOptions& options);

  template <class Call>
  static std::vector<Tensor> results_of(const Call& call) {
    using Result = decltype(call());
    if constexpr (std::is_void_v<Result>) {
      call();
      return {};
    } else if constexpr (requires { std::tuple_size<Result>::value; }) {
      return std::apply([](const auto&... each) { return std::vector<Tensor>{each...}; }, call());
    } else {
      return {call()};
    }
  }

  template <class Result, class... Parameters>
  static Traceable adapt(std::function<Result(Parameters...)> function) {
    if constexpr (std::is_invocable_v<decltype(function), std::span<const Tensor>>) {
      return {[function](auto tensors) { return results_of([&] { return function(tensors); }); },
              -1};
    } else {
      return spread(std::move(function), std::index_sequence_for<Parameters...>());
    }
  }

  template <class Function, size_t... kPositions>
  static Traceable spread(Function function, std::index_sequence<kPositions...>) {
    return {[function]([[maybe_unused]] std::span<const Tensor> tensors) {
              return results_of([&] { return function(tensors[kPositions]...); });
            },
            sizeof...(kPositions)};
  }

  std::shared_ptr<compiler::PlanCache> plans_;
};

}  // namespace polywell
