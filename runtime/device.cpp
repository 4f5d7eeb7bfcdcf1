#include "polywell/device.h"

#include <charconv>
#include <cmath>
#include <cstring>
#include <thread>

#include "runtime/cuda/context.h"
#include "support/error.h"
#include "support/log.h"
#include "support/scope_exit.h"
#include "support/stopwatch.h"

namespace polywell {
namespace {

using runtime::ContextScope;
using runtime::Driver;
using runtime::Gpu;

/// The number that follows `prefix` and ends the text.
std::optional<int> number_after(std::string_view text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return std::nullopt;
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin() + prefix.size(), text.end(), number);
  return error == std::errc() && end == text.end() && number >= 0 ? std::optional(number)
                                                                  : std::nullopt;
}

Device device_of(const Stream& stream) {
  if (!stream.has_device()) fail("this stream has no device yet: make it with Stream(device)");
  return stream.device();
}

}  // namespace

Target::Target(std::string_view name) {
  constexpr int kOldest = 75;
  if (name == "cpu") return;
  sm = number_after(name, "sm_").value_or(0);
  if (sm < kOldest || sm > 999) {
    fail("unknown architecture '{}': expected cpu, or sm_75 or later, such as sm_90", name);
  }
}

std::string Target::name() const { return sm == 0 ? "cpu" : fmt::format("sm_{}", sm); }

Device Device::simulator(std::string_view architecture) {
  const ForkHold hold;
  static std::mutex mutex;
  static auto& by_architecture = *new std::map<int, Device>{{90, {Kind::Simulator, 0}}};
  const int sm = Target(architecture).sm;
  const std::scoped_lock lock(mutex);
  if (!by_architecture.contains(sm)) by_architecture.emplace(sm, add_simulator(architecture));
  return by_architecture[sm];
}

Device Device::add_simulator(std::string_view architecture, int processors, uint64_t memory_bytes) {
  const ForkHold hold;
  const Driver& api = runtime::driver(Kind::Simulator);
  Device device{Kind::Simulator};
  const int result =
      api.simulator.add_device(Target(architecture).sm, processors, memory_bytes, &device.index);
  api.check(static_cast<CUresult>(result), fmt::format("simulate {}", architecture));
  return device;
}

Device Device::named(std::string_view name, std::string_view architecture) {
  const auto simulated = [&] {
    return architecture.empty() ? simulator() : simulator(architecture);
  };
  const auto fits = [&](Device device) {
    return architecture.empty() || device.target().sm == Target(architecture).sm;
  };
  if (name == "sim") return simulated();
  if (name == "auto") return cuda_count() > 0 && fits(cuda()) ? cuda() : simulated();

  Device device;
  if (const auto index = name == "cuda" ? 0 : number_after(name, "cuda:")) {
    device = Gpu::of(cuda(*index)).device;
  } else if (const auto ordinal = number_after(name, "sim:")) {
    device = Gpu::of({Kind::Simulator, *ordinal}).device;
  } else if (name != "cpu") {
    fail("unknown device '{}': expected auto, cuda, cuda:N, sim or cpu", name);
  }
  if (!fits(device)) {
    fail("the device {} cannot run code for {}: it is {}", device.name(), architecture,
         device.description());
  }
  return device;
}

int Device::cuda_count() {
  const ForkHold hold;
  static const int count = [] {
    try {
      const Driver& api = runtime::driver(Kind::Cuda);
      int found = 0;
      api.check(api.DeviceGetCount(&found), "count the GPUs");
      return found;
    } catch (const Error& error) {
      kRuntimeLog.info("{}", error.what());
      return 0;
    }
  }();
  return count;
}

std::string Device::name() const {
  if (kind == Kind::Cpu) return "cpu";
  return fmt::format("{}:{}", kind == Kind::Cuda ? "cuda" : "sim", index);
}

std::string Device::description() const {
  if (kind == Kind::Cpu) return fmt::format("CPU, {} threads", std::thread::hardware_concurrency());
  const ForkHold hold;
  const Gpu& gpu = Gpu::of(*this);
  size_t bytes = 0;
  gpu.driver.check(gpu.driver.DeviceTotalMem(&bytes, gpu.handle), "read the GPU's memory size");
  return fmt::format("{}, {}, {} SMs, {} MiB, driver for CUDA {}.{}", gpu.chip, gpu.target.name(),
                     gpu.target.processors, bytes >> 20, gpu.driver.version / 1000,
                     gpu.driver.version % 1000 / 10);
}

Target Device::target() const { return kind == Kind::Cpu ? Target("cpu") : Gpu::of(*this).target; }

void Device::synchronize() const {
  if (kind == Kind::Cpu) return;
  const ContextScope context(*this);
  context->drain();
  context->error_flags.report_all();
}

Stream Stream::create(Device device) {
  Stream stream(device);
  if (device.kind == Device::Kind::Cpu) return stream;
  const ContextScope context(device);
  const Driver& api = context->driver;
  CUstream handle = nullptr;
  api.check(api.StreamCreate(&handle, CU_STREAM_NON_BLOCKING), "create a stream");
  stream.handle_ = handle;
  stream.owner_ = std::shared_ptr<CUstream_st>(handle, [&api](CUstream own) {
    const ForkHold hold;
    api.StreamDestroy(own);
  });
  return stream;
}

void Stream::synchronize() const {
  if (device_of(*this).kind == Device::Kind::Cpu) return;
  const ContextScope context(device_);
  CUstream handle = runtime::handle_of(*this);
  if (context->is_capturing(handle)) fail("cannot synchronize a stream while it is being captured");
  const runtime::OutsideCapture relaxed(context->driver);
  context->driver.check(context->driver.StreamSynchronize(handle), "finish the stream's work");
  context->error_flags.report(context->stream_id(handle));
}

void Stream::copy(const void* from, void* to, size_t bytes) const {
  if (bytes == 0) return;
  if (device_of(*this).kind == Device::Kind::Cpu) {
    std::memcpy(to, from, bytes);
    return;
  }
  const ContextScope context(device_);
  const Driver& api = context->driver;
  api.check(api.MemcpyDtoDAsync(runtime::device_address(to), runtime::device_address(from), bytes,
                                runtime::handle_of(*this)),
            "copy on the device");
}

double Stream::time(const std::function<void()>& enqueue) const {
  if (device_of(*this).kind == Device::Kind::Cpu) {
    const Stopwatch stopwatch;
    enqueue();
    return stopwatch.milliseconds();
  }
  const ContextScope context(device_);
  const Driver& api = context->driver;
  CUevent events[2] = {};
  const ScopeExit destroyer([&] {
    for (CUevent event : events) {
      if (event != nullptr) api.EventDestroy(event);
    }
  });
  for (CUevent& event : events) {
    api.check(api.EventCreate(&event, CU_EVENT_DEFAULT), "create an event");
  }
  api.check(api.EventRecord(events[0], runtime::handle_of(*this)), "record an event");
  enqueue();
  api.check(api.EventRecord(events[1], runtime::handle_of(*this)), "record an event");
  synchronize();
  float milliseconds = 0;
  api.check(api.EventElapsedTime(&milliseconds, events[0], events[1]), "read the events");
  return device_.kind == Device::Kind::Simulator ? std::nan("") : milliseconds;
}

}  // namespace polywell
