// What the back end of torch.compile needs: calls that spend no time in Python, and two questions.

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include <utility>
#include "compiler/compile.h"
#include "python/bindings.h"
#include "python/call.h"
#include "python/interpreter.h"
#include "runtime/plan/view_bytes.h"
#include "scheduler/products/choice.h"

namespace polywell::python {
namespace {

using namespace nb::literals;

nb::tuple tuple_of(const Dims& values) {
  nb::tuple tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(values)));
  for (size_t k = 0; k < values.size(); ++k) {
    PyTuple_SetItem(tuple.ptr(), static_cast<Py_ssize_t>(k), nb::int_(values[k]).release().ptr());
  }
  return tuple;
}

/// A library's tensors on one device.
struct TensorPool {
  Exchange exchange;
  nb::object allocate;             ///< Takes tuples of sizes and strides, and one of `dtypes`.
  std::vector<nb::object> dtypes;  ///< In the order of DType.
  nb::object current_stream;       ///< Gives a handle. None on a CPU.
};

class Runner {
 public:
  Runner(const CompileOptions& options, nb::callable trace, Device device, TensorPool pool,
         bool takes_key)
      : fusion_(python_fusion(options)),
        trace_(std::move(trace)),
        device_(device),
        pool_(std::move(pool)),
        takes_key_(takes_key) {}

  nb::list run(const nb::args& arguments) {
    Call call = call_with(arguments);
    describe_if_new(call);
    const auto allocate = [this](const View& spec) {
      return call_python(pool_.allocate, tuple_of(spec.sizes), tuple_of(spec.strides),
                         pool_.dtypes[static_cast<int>(spec.dtype)]);
    };
    const uintptr_t stream =
        pool_.current_stream.is_none() ? 0 : nb::cast<uintptr_t>(call_python(pool_.current_stream));
    return call.run({pool_.exchange, allocate, stream, /*waits=*/false},
                    takes_key_ ? nb::handle(arguments[arguments.size() - 1]) : nb::none());
  }

  /// Finds or compiles the call's plan, and says whether that is new.
  bool prepare(const nb::args& arguments) { return describe_if_new(call_with(arguments)); }

  void prefer_variant(int variant, const nb::args& arguments) {
    const Call call = call_with(arguments);
    const WithoutGil unlocked;
    fusion_.prefer_variant(call.arguments(), device_, variant);
  }

  int64_t compilations() const { return fusion_.compilations(); }

  // Of the newest plan.
  std::optional<std::vector<LaunchInfo>> launches;
  std::string graph_text;

 private:
  Call call_with(const nb::args& arguments) const {
    std::vector<PyObject*> items = items_of(arguments);
    if (takes_key_) items.pop_back();
    return {fusion_, trace_, items, pool_.exchange, device_, {}};
  }

  bool describe_if_new(const Call& call) {
    const int64_t count = fusion_.compilations();
    if (std::exchange(described_, count) == count) return false;
    launches = call.launches();
    graph_text = call.plan().graph_text();
    return true;
  }

  Fusion fusion_;
  nb::callable trace_;
  Device device_;
  TensorPool pool_;
  bool takes_key_;
  int64_t described_ = 0;
};

/// False only if no written tensor reaches into the span of another at these positions.
bool may_overlap(const Exchange& exchange, const nb::tuple& values,
                 const std::vector<int>& positions, const std::vector<int>& written) {
  struct Span {
    uintptr_t begin, end;
    bool is_written;
  };
  std::vector<Span> spans;
  for (const int position : positions) {
    const std::optional<View> view = exchange.peek(values[position]);
    if (!view) return true;
    if (view->elements() == 0) continue;
    const auto [begin, end] = runtime::extent_of(*view);
    spans.push_back({begin, end, std::ranges::binary_search(written, position)});
  }
  std::ranges::sort(spans, {}, &Span::begin);
  uintptr_t reach = 0, written_reach = 0;
  for (const Span& span : spans) {
    if (span.begin < (span.is_written ? reach : written_reach)) return true;
    reach = std::max(reach, span.end);
    if (span.is_written) written_reach = reach;
  }
  return false;
}

bool would_generate(DType dtype, std::array<int64_t, 4> sizes, std::array<bool, 2> has_producer,
                    bool has_consumer, const CompileOptions& options, Device device) {
  const auto [batch, rows, columns, depth] = sizes;
  const WithoutGil unlocked;
  return compiler::would_generate(
      {batch, rows, columns, depth, dtype, dtype, has_producer, has_consumer}, options,
      device.target());
}

}  // namespace

void bind_regions(nb::module_& module) {
  nb::class_<Exchange>(module, "Exchange")
      .def(nb::init<nb::object, nb::handle>(), "share"_a, "table"_a.none())
      .def("may_overlap", may_overlap, "values"_a, "positions"_a, "written"_a,
           nb::sig("def may_overlap(self, values: tuple[typing.Any, ...], positions: list[int], "
                   "written: list[int]) -> bool"));

  nb::class_<TensorPool>(module, "TensorPool")
      .def(nb::init<Exchange, nb::object, std::vector<nb::object>, nb::object>(), "exchange"_a,
           "allocate"_a, "dtypes"_a, "current_stream"_a.none());

  nb::class_<Runner>(module, "Runner")
      .def(nb::init<const CompileOptions&, nb::callable, Device, TensorPool, bool>(), "options"_a,
           "trace"_a, "device"_a, "pool"_a, "takes_key"_a,
           nb::sig(
               "def __init__(self, options: CompileOptions, trace: collections.abc.Callable[[list["
               "Tensor]], list[Tensor]], device: Device, pool: TensorPool, takes_key: bool) -> "
               "None"))
      .def("run", &Runner::run,
           nb::sig("def run(self, *arguments: typing.Any) -> list[typing.Any]"))
      .def("prefer_variant", &Runner::prefer_variant,
           nb::sig("def prefer_variant(self, variant: int, *arguments: typing.Any) -> None"))
      .def("prepare", &Runner::prepare,
           nb::sig("def prepare(self, *arguments: typing.Any) -> bool"))
      .def_prop_ro("compilations", &Runner::compilations)
      .def_ro("launches", &Runner::launches, nb::rv_policy::copy)
      .def_ro("graph_text", &Runner::graph_text);

  module.attr("schedule_variants") = kScheduleVariants;
  module.def("would_generate", would_generate, "dtype"_a, "sizes"_a, "has_producer"_a,
             "has_consumer"_a, "options"_a, "device"_a);
}

}  // namespace polywell::python
