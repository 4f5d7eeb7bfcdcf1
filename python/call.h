#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "polywell/fusion.h"
#include "python/arrays.h"

namespace polywell::python {

/// A Fusion that traces the function of whichever Call it is in. One that held a Python function
/// would form a cycle that Python's collector cannot see.
Fusion python_fusion(const CompileOptions& options);

/// One call of such a fusion: its arguments, and its plan, found or compiled without the GIL. The
/// caller keeps the arrays alive.
class Call {
 public:
  struct Purpose {
    bool is_for_saving = false;
    /// With their positions, it is a call of the forward fusion of that pair.
    std::optional<std::vector<int>> gradients;
  };

  /// How a library takes part in a run.
  struct Host {
    const Exchange& exchange;
    std::function<nb::object(const View& spec)> allocate;
    uintptr_t stream;
    bool waits;  ///< For a GPU to finish.
  };

  Call(const Fusion& fusion, nb::handle function, std::span<PyObject* const> arguments,
       const Exchange& exchange, Device device, const Purpose& purpose);

  const Plan& plan() const { return *plan_; }
  Arguments arguments() const { return arguments_; }
  FusionPair pair() const { return pair_.value(); }
  Device device() const { return device_; }
  std::vector<LaunchInfo> launches() const { return plan().launches(arguments_); }
  std::vector<size_t> updated() const;

  /// `key` is None, or an array on the call's device that holds a seed and an offset.
  nb::list run(const Host& host, nb::handle key);

 private:
  bool is_simulated() const { return device_.kind == Device::Kind::Simulator; }
  Argument import_argument(nb::handle argument, const Exchange& exchange);
  View import(nb::handle array, const Exchange& exchange);
  const RandomKey* import_key(nb::handle array, const Exchange& exchange);

  Device device_;
  ImportedArrays arrays_;
  std::vector<Argument> arguments_;
  std::vector<View> host_views_;
  std::optional<FusionPair> pair_;
  std::optional<Plan> plan_;
};

/// The items of a tuple or a list, which must outlive them.
std::vector<PyObject*> items_of(const auto& sequence) {
  std::vector<PyObject*> items;
  items.reserve(sequence.size());
  for (const nb::handle item : sequence) items.push_back(item.ptr());
  return items;
}

}  // namespace polywell::python
