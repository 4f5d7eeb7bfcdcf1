#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <optional>

#include "polywell/fusion.h"
#include "polywell/simulation.h"
#include "python/bindings.h"
#include "python/interpreter.h"
#include "runtime/plan/executable.h"
#include "support/error.h"
#include "support/interruption.h"

namespace polywell::python {
namespace {

using namespace nb::literals;
using Integers = std::vector<int64_t>;

constexpr uintptr_t kPerThreadStream = 2;  // CU_STREAM_PER_THREAD

/// DLPack's type codes, in the order of DType.
constexpr uint8_t kTypeCodes[] = {6, 1, 0, 0, 0, 0, 10, 12, 2, 4, 2, 2};

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  return {kTypeCodes[static_cast<int>(dtype)], static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

/// Arrays from any library that speaks DLPack, kept alive as long as their views are in use.
class ImportedArrays {
 public:
  View add(nb::handle object) {
    nb::ndarray<> writable;
    nb::ndarray<nb::ro> array;
    if (nb::try_cast(object, writable, /*convert=*/false)) {
      array = nb::ndarray<nb::ro>(writable);
    } else if (nb::try_cast(object, array, /*convert=*/false)) {
      read_only_.push_back(array.data());
    } else {
      fail("a {} is neither a number nor an array that DLPack can share without a copy",
           nb::inst_name(object).c_str());
    }
    return view_of(arrays_.emplace_back(std::move(array)));
  }

  bool is_read_only(const View& view) const {
    return std::ranges::count(read_only_, view.data) > 0;
  }

 private:
  static View view_of(const nb::ndarray<nb::ro>& array) {
    const auto* dtype = std::ranges::find(kAllDTypes, array.dtype(), dlpack_dtype);
    if (dtype == std::end(kAllDTypes)) {
      fail("arrays of DLPack's type code {} with {} bits are not supported", array.dtype().code,
           array.dtype().bits);
    }
    Device device;
    switch (array.device_type()) {
      case nb::device::cpu::value:
      case nb::device::cuda_host::value: break;
      case nb::device::cuda::value:
      case nb::device::cuda_managed::value: device = Device::cuda(array.device_id()); break;
      default: fail("an array is on neither a CPU nor a CUDA device");
    }
    View view(const_cast<void*>(array.data()), *dtype, std::span(array.shape_ptr(), array.ndim()),
              device);
    if (array.stride_ptr()) view.strides = std::span(array.stride_ptr(), array.ndim());
    return view;
  }

  std::vector<nb::ndarray<nb::ro>> arrays_;
  std::vector<const void*> read_only_;
};

/// The Python function that this thread's call would trace. A Fusion that held it would form a
/// cycle that Python's collector cannot see.
thread_local const nb::callable* traced_function = nullptr;

std::vector<Tensor> trace_in_python(std::span<const Tensor> arguments) {
  const WithGil gil;
  return nb::cast<std::vector<Tensor>>(
      call_python(*traced_function, std::vector(arguments.begin(), arguments.end())));
}

/// One call of a fusion: its plan, found or compiled without the GIL, and its arguments. Given the
/// positions of `gradients`, it is a call of the forward fusion of that pair.
class Call {
 public:
  Call(const Fusion& fusion, const nb::callable& function, const nb::list& arguments, Device device,
       bool is_for_saving, const std::optional<std::vector<int>>& gradients)
      : device_(device) {
    for (const nb::handle argument : arguments) {
      if (nb::isinstance<nb::float_>(argument)) {
        arguments_.emplace_back(nb::cast<double>(argument));
      } else if (int64_t number = 0; nb::isinstance<nb::int_>(argument)) {
        if (!nb::try_cast(nb::int_(argument), number)) fail("an argument does not fit i64");
        arguments_.emplace_back(number);
      } else {
        arguments_.emplace_back(import(argument));
      }
    }
    {
      const WithoutGil unlocked;
      const Interruptible interruptible(handle_signals);
      traced_function = &function;
      if (gradients) pair_ = fusion.differentiate(arguments_, gradients);
      const Fusion& called = pair_ ? pair_->forward : fusion;
      plan_ = is_for_saving ? called.compile(arguments_, device_.target())
                            : called.plan(arguments_, device_);
    }
    for (const size_t k : updated()) {
      if (arrays_.is_read_only(arguments_[k].view)) {
        fail("{} is updated, but the array is read-only", plan().inputs()[k].name);
      }
    }
  }

  const Plan& plan() const { return *plan_; }
  FusionPair pair() const { return pair_.value(); }
  Device device() const { return device_; }
  std::vector<LaunchInfo> launches() const { return plan().launches(arguments_); }

  std::vector<size_t> updated() const {
    std::vector<size_t> positions;
    for (size_t k = 0; k < arguments_.size(); ++k) {
      if (plan().inputs()[k].is_updated) positions.push_back(k);
    }
    return positions;
  }

  /// `allocate` makes an array of a dtype, sizes and strides. `share` gives DLPack's view of one.
  /// `key` is None, or an array on the call's device that holds a seed and an offset.
  nb::list run(const nb::callable& allocate, const nb::callable& share, uintptr_t stream,
               nb::handle key, bool wait) {
    // On a stream of its own, a thread is not told of another's bad index.
    if (is_simulated() && stream == 0) stream = kPerThreadStream;
    RunOptions options(Stream(device_, reinterpret_cast<void*>(stream)));
    if (device_.kind == Device::Kind::Cuda) begin_call_on_gpu(options.stream);
    nb::list results;
    std::vector<View> outputs;
    for (const View& spec : plan().output_specs(arguments_)) {
      const nb::object array =
          call_python(allocate, spec.dtype, Integers(spec.sizes.begin(), spec.sizes.end()),
                      Integers(spec.strides.begin(), spec.strides.end()));
      results.append(array);
      outputs.push_back(import(call_python(share, array)));
    }
    if (!key.is_none()) options.random_in_memory = import_key(call_python(share, key));
    const auto scratch = static_cast<int64_t>(plan().workspace_bytes(arguments_));
    if (scratch > 0 && !is_simulated()) {
      const nb::object array = call_python(allocate, u8, Integers{scratch}, Integers{1});
      options.workspace = import(call_python(share, array)).data;
      options.workspace_bytes = scratch;
    }
    {
      const WithoutGil unlocked;
      std::optional<HostMapping> mapping;
      if (is_simulated()) mapping.emplace(device_, host_views_);
      plan().run(arguments_, outputs, options);
      if (wait || device_.kind != Device::Kind::Cuda) options.stream.synchronize();
    }
    return results;
  }

 private:
  bool is_simulated() const { return device_.kind == Device::Kind::Simulator; }

  View import(nb::handle array) {
    View view = arrays_.add(array);
    if (is_simulated() && view.device == Device::cpu()) {
      host_views_.push_back(view);
      view.device = device_;
    }
    return view;
  }

  const RandomKey* import_key(nb::handle array) {
    const View view = import(array);
    if (view.device != device_ || view.dtype != i64 || view.sizes != Dims{2} ||
        view.strides[0] != 1) {
      fail("a random key must be two adjacent i64 on the device {}", device_.name());
    }
    return static_cast<const RandomKey*>(view.data);
  }

  Device device_;
  ImportedArrays arrays_;
  std::vector<Argument> arguments_;
  std::vector<View> host_views_;
  std::optional<FusionPair> pair_;
  std::optional<Plan> plan_;
};

nb::ndarray<nb::array_api> empty(DType dtype, const Integers& sizes, const Integers& strides,
                                 Device device) {
  auto array = std::make_unique<Array>(dtype, sizes, device);
  void* data = array->data();
  const nb::capsule owner(array.release(),
                          [](void* held) noexcept { delete static_cast<Array*>(held); });
  const std::vector<size_t> shape(sizes.begin(), sizes.end());
  const bool on_gpu = device.kind == Device::Kind::Cuda;
  return {data,
          shape.size(),
          shape.data(),
          owner,
          strides.data(),
          dlpack_dtype(dtype),
          on_gpu ? nb::device::cuda::value : nb::device::cpu::value,
          device.index};
}

Products products_named(const std::string& name) {
  if (name == "fastest") return Products::Fastest;
  if (name == "generated") return Products::Generated;
  if (name == "library") return Products::Library;
  fail("expected 'fastest', 'generated' or 'library' for 'products', got '{}'", name);
}

}  // namespace

void bind_running(nb::module_& module) {
  nb::class_<Device>(module, "Device")
      .def_static("named", Device::named, "name"_a, "architecture"_a = "")
      .def_prop_ro("name", &Device::name);

  nb::class_<LaunchInfo>(module, "Launch", "One kernel launch of a call.")
      .def_ro("name", &LaunchInfo::name)
      .def_ro("scheduler", &LaunchInfo::scheduler)
      .def_ro("summary", &LaunchInfo::summary)
      .def_ro("blocks", &LaunchInfo::blocks)
      .def_ro("threads", &LaunchInfo::threads)
      .def_ro("registers", &LaunchInfo::registers)
      .def_ro("spill_bytes", &LaunchInfo::spill_bytes)
      .def_ro("shared_bytes", &LaunchInfo::shared_bytes)
      .def_prop_ro(
          "predicted_us",
          [](const LaunchInfo& launch) {
            return launch.prediction ? std::optional(launch.prediction->microseconds)
                                     : std::nullopt;
          },
          "From the time model, and never a measurement. None on a CPU.");

  nb::class_<CompileOptions>(module, "CompileOptions")
      .def(
          "__init__",
          [](CompileOptions* self, const std::string& name, bool fast_math, bool batch_invariant,
             const std::string& products, bool tf32) {
            new (self) CompileOptions{.name = name,
                                      .fast_math = fast_math,
                                      .batch_invariant = batch_invariant,
                                      .products = products_named(products),
                                      .tf32 = tf32};
          },
          "name"_a, "fast_math"_a = false, "batch_invariant"_a = false, "products"_a = "fastest",
          "tf32"_a = false)
      .def_ro("name", &CompileOptions::name);

  nb::class_<Fusion>(module, "Fusion")
      .def(
          "__init__",
          [](Fusion* self, const CompileOptions& options) {
            new (self) Fusion(trace_in_python, options);
          },
          "options"_a)
      .def_prop_ro("compilations", &Fusion::compilations);

  nb::class_<FusionPair>(module, "FusionPair")
      .def_ro("backward", &FusionPair::backward)
      .def_ro("outputs", &FusionPair::outputs)
      .def_ro("differentiable_outputs", &FusionPair::differentiable_outputs)
      .def_ro("saved_arguments", &FusionPair::saved_arguments)
      .def_ro("saved_results", &FusionPair::saved_results)
      .def_ro("shares_random_key", &FusionPair::shares_random_key);

  nb::class_<Call>(module, "Call")
      .def(nb::init<const Fusion&, const nb::callable&, const nb::list&, Device, bool,
                    const std::optional<std::vector<int>>&>(),
           "fusion"_a, "function"_a, "arguments"_a, "device"_a, "is_for_saving"_a = false,
           "gradients"_a = nb::none(),
           nb::sig("def __init__(self, fusion: Fusion, function: collections.abc.Callable[[list["
                   "Tensor]], list[Tensor]], arguments: list[typing.Any], device: Device, "
                   "is_for_saving: bool = False, gradients: list[int] | None = None) -> None"))
      .def_prop_ro("pair", &Call::pair)
      .def_prop_ro("device", &Call::device)
      .def_prop_ro("draws",
                   [](const Call& call) {
                     return call.plan().executable().data().programs.front().draws_random;
                   })
      .def_prop_ro("graph_text", [](const Call& call) { return call.plan().graph_text(); })
      .def("updated", &Call::updated)
      .def("launches", &Call::launches)
      .def("save", [](const Call& call, const std::string& path) { call.plan().save(path); })
      .def("run", &Call::run, "allocate"_a, "share"_a, "stream"_a, "key"_a.none(), "wait"_a,
           nb::sig("def run(self, "
                   "allocate: collections.abc.Callable[[DType, list[int], list[int]], object], "
                   "share: collections.abc.Callable[[typing.Any], object], stream: int, "
                   "key: object | None, wait: bool) -> list[typing.Any]"));

  module.def("empty", empty,
             nb::sig("def empty(dtype: DType, sizes: list[int], strides: list[int], "
                     "device: Device, /) -> object"));
  module.def("manual_seed", manual_seed, "seed"_a, "Restarts Polywell's random numbers.");
}

}  // namespace polywell::python
