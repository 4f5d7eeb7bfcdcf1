#include <nanobind/stl/optional.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <thread>
#include <vector>

#include "polywell/error.h"
#include "python/bindings.h"
#include "python/interpreter.h"
#include "runtime/cuda/pending_work.h"
#include "support/holds.h"

namespace polywell::python {
namespace {

/// Guarded by the GIL. A forked child cannot use its parent's.
struct UsedGpus {
  pid_t process = 0;
  std::vector<Device> devices;
};

std::vector<Device>& used_gpus() {
  static auto& used = *new UsedGpus;
  if (is_forked_child() && used.process != getpid()) used = {getpid(), {}};
  return used.devices;
}

/// Visits every device, even if one throws. It releases the GIL, so give it a list of its own.
void for_each_device(const std::vector<Device>& devices, const auto& visit) {
  const WithoutGil unlocked;
  std::string errors;
  for (const Device device : devices) {
    try {
      visit(device);
    } catch (const Error& error) {
      errors += (errors.empty() ? "" : "\n") + std::string(error.what());
    }
  }
  if (!errors.empty()) throw Error(errors);
}

void synchronize(std::optional<Device> device) {
  for_each_device(device ? std::vector{*device} : used_gpus(), std::mem_fn(&Device::synchronize));
}

/// A failed program may leave a kernel that never ends, such as a collective whose peer is gone.
void report_last_calls() {
  constexpr auto kLongestWait = std::chrono::seconds(2);
  for_each_device(std::vector(used_gpus()), [&](Device device) {
    if (!runtime::checks_indices(device)) return;
    std::packaged_task<void()> task([device] { device.synchronize(); });
    std::future<void> outcome = task.get_future();
    std::thread(std::move(task)).detach();
    if (outcome.wait_for(kLongestWait) == std::future_status::ready) return outcome.get();
    runtime::report_finished_work(device);
  });
}

Stream stream_at(Device device, uintptr_t handle) {
  return {device, reinterpret_cast<void*>(handle)};
}

}  // namespace

void begin_call_on_gpu(const Stream& stream) {
  std::vector<Device>& used = used_gpus();
  if (std::ranges::find(used, stream.device()) == used.end()) used.push_back(stream.device());
  runtime::report_finished_work(stream);
}

void bind_synchronizing(nb::module_& module) {
  module.def("synchronize", synchronize, nb::arg("device").none());
  module.def("report_last_calls", report_last_calls);
  module.def("is_capturing", [](Device device, uintptr_t stream) {
    return runtime::is_capturing(stream_at(device, stream));
  });
  module.def("synchronize_stream", [](Device device, uintptr_t stream) {
    const WithoutGil unlocked;
    stream_at(device, stream).synchronize();
  });
}

}  // namespace polywell::python
