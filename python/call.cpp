#include "python/call.h"

#include <nanobind/stl/vector.h>

#include "polywell/simulation.h"
#include "python/bindings.h"
#include "python/interpreter.h"
#include "runtime/plan/call.h"
#include "support/error.h"
#include "support/interruption.h"

namespace polywell::python {
namespace {

constexpr uintptr_t kPerThreadStream = 2;  // CU_STREAM_PER_THREAD

thread_local nb::handle traced_function;

std::vector<Tensor> trace_in_python(std::span<const Tensor> arguments) {
  const WithGil gil;
  return nb::cast<std::vector<Tensor>>(
      call_python(traced_function, std::vector(arguments.begin(), arguments.end())));
}

}  // namespace

Fusion python_fusion(const CompileOptions& options) { return Fusion(trace_in_python, options); }

Call::Call(const Fusion& fusion, nb::handle function, std::span<PyObject* const> arguments,
           const Exchange& exchange, Device device, const Purpose& purpose)
    : device_(device) {
  arguments_.reserve(arguments.size());
  for (PyObject* argument : arguments) arguments_.push_back(import_argument(argument, exchange));
  {
    const WithoutGil unlocked;
    const Interruptible interruptible(handle_signals);
    traced_function = function;
    if (purpose.gradients) pair_ = fusion.differentiate(arguments_, purpose.gradients);
    const Fusion& called = pair_ ? pair_->forward : fusion;
    plan_ = purpose.is_for_saving ? called.compile(arguments_, device_.target())
                                  : called.plan(arguments_, device_);
  }
  for (const size_t k : updated()) {
    if (arrays_.is_read_only(arguments_[k].view)) {
      fail("{} is updated, but the array is read-only", plan().inputs()[k].name);
    }
  }
}

std::vector<size_t> Call::updated() const {
  std::vector<size_t> positions;
  for (size_t k = 0; k < arguments_.size(); ++k) {
    if (plan().inputs()[k].is_updated) positions.push_back(k);
  }
  return positions;
}

nb::list Call::run(const Host& host, nb::handle key) {
  // On a stream of its own, a thread is not told of another's bad index.
  const uintptr_t stream = is_simulated() && host.stream == 0 ? kPerThreadStream : host.stream;
  RunOptions options(Stream(device_, reinterpret_cast<void*>(stream)));
  if (device_.kind == Device::Kind::Cuda) begin_call_on_gpu(options.stream);

  // Bound once, for the outputs and the workspace.
  runtime::Call bound(arguments_, std::nullopt);
  bound.locate(options.stream);
  bound.bind(plan().executable());
  nb::list results;
  std::vector<View> outputs;
  outputs.reserve(plan().output_names().size());
  for (size_t k = 0; k < plan().output_names().size(); ++k) {
    const nb::object array = host.allocate(bound.output_spec(k));
    results.append(array);
    outputs.push_back(import(array, host.exchange));
  }
  nb::object workspace;
  if (const int64_t bytes = bound[bound.program().workspace_bytes]; bytes > 0 && !is_simulated()) {
    workspace = host.allocate(spec(u8, {bytes}));
    options.workspace = import(workspace, host.exchange).data;
    options.workspace_bytes = bytes;
  }
  if (!key.is_none()) options.random_in_memory = import_key(key, host.exchange);
  {
    const WithoutGil unlocked;
    std::optional<HostMapping> mapping;
    if (is_simulated()) mapping.emplace(device_, host_views_);
    plan().run(arguments_, outputs, options);
    if (host.waits || device_.kind != Device::Kind::Cuda) options.stream.synchronize();
  }
  return results;
}

Argument Call::import_argument(nb::handle argument, const Exchange& exchange) {
  if (nb::isinstance<nb::float_>(argument)) return nb::cast<double>(argument);
  if (!nb::isinstance<nb::int_>(argument)) return import(argument, exchange);
  int64_t number = 0;
  if (!nb::try_cast(nb::int_(argument), number)) fail("an argument does not fit i64");
  return number;
}

View Call::import(nb::handle array, const Exchange& exchange) {
  View view = arrays_.add(array, exchange);
  if (is_simulated() && view.device == Device::cpu()) {
    host_views_.push_back(view);
    view.device = device_;
  }
  return view;
}

const RandomKey* Call::import_key(nb::handle array, const Exchange& exchange) {
  const View view = import(array, exchange);
  if (view.device != device_ || view.dtype != i64 || view.sizes != Dims{2} ||
      view.strides[0] != 1) {
    fail("a random key must be two adjacent i64 on the device {}", device_.name());
  }
  return static_cast<const RandomKey*>(view.data);
}

}  // namespace polywell::python
