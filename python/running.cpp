#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <optional>

#include "python/bindings.h"
#include "python/call.h"
#include "python/interpreter.h"
#include "runtime/plan/executable.h"
#include "support/error.h"

namespace polywell::python {
namespace {

using namespace nb::literals;
using Integers = std::vector<int64_t>;

/// `allocate` makes an array of a dtype, sizes and strides. `share` gives DLPack's view of one.
nb::list run(Call& call, const nb::callable& allocate, const nb::callable& share, uintptr_t stream,
             nb::handle key, bool wait) {
  const auto allocate_for = [&](const View& spec) {
    return call_python(allocate, spec.dtype, Integers(spec.sizes.begin(), spec.sizes.end()),
                       Integers(spec.strides.begin(), spec.strides.end()));
  };
  return call.run({Exchange(share), allocate_for, stream, wait}, key);
}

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
             const std::string& products, bool tf32, int schedule_variant) {
            new (self) CompileOptions{.name = name,
                                      .schedule_variant = schedule_variant,
                                      .fast_math = fast_math,
                                      .batch_invariant = batch_invariant,
                                      .products = products_named(products),
                                      .tf32 = tf32};
          },
          "name"_a, "fast_math"_a = false, "batch_invariant"_a = false, "products"_a = "fastest",
          "tf32"_a = false, "schedule_variant"_a = 0)
      .def_ro("name", &CompileOptions::name);

  nb::class_<Fusion>(module, "Fusion")
      .def(
          "__init__",
          [](Fusion* self, const CompileOptions& options) {
            new (self) Fusion(python_fusion(options));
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
      .def(
          "__init__",
          [](Call* self, const Fusion& fusion, const nb::callable& function,
             const nb::list& arguments, Device device, bool is_for_saving,
             const std::optional<std::vector<int>>& gradients) {
            new (self) Call(fusion, function, items_of(arguments), Exchange(), device,
                            {is_for_saving, gradients});
          },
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
      .def("run", run, "allocate"_a, "share"_a, "stream"_a, "key"_a.none(), "wait"_a,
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
