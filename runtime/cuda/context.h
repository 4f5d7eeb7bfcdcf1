#pragma once

// GPUs and their contexts. Both live until the process ends, as the driver's own state does.

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "runtime/cuda/driver.h"
#include "runtime/cuda/error_flags.h"
#include "support/holds.h"

namespace polywell::runtime {

class Context;

struct Gpu {
  /// Throws if there is no such device.
  static Gpu& of(Device device);

  const Driver& driver;
  Device device;
  CUdevice handle;
  std::string chip;
  Target target;
};

/// What Polywell keeps in one CUcontext. Use it only while a ContextScope makes it current.
class Context {
 public:
  explicit Context(const Gpu& gpu) : gpu(gpu), driver(gpu.driver) {}

  const Gpu& gpu;
  const Driver& driver;
  ErrorFlags error_flags{driver};

  bool is_capturing(CUstream stream) const;

  /// Whether this is the legacy stream, and using it would spoil a blocking stream's capture.
  bool is_barred_by_capture(CUstream stream) const;

  /// Unlike a handle, it is never reused, and it tells apart the per-thread default streams.
  uint64_t stream_id(CUstream stream) const;

  /// Zeroed memory for so many slots, which kernels leave ready for the next launch. Each stream
  /// has its own, and so has each captured call, since a graph may be replayed on any stream.
  void* semaphores(CUstream stream, bool capturing, uint32_t slots);

  /// Device memory that holds a copy of these bytes on return, and is never freed.
  void* permanent_copy(const void* contents, size_t bytes);

  /// The pool for stream-ordered allocations, or null where the device has none.
  CUmemoryPool pool();

  /// A kernel of runtime/cuda/builtin_kernels.h.
  CUfunction builtin(const char* name);

  /// Unloads a module once its launches are known to be over. Needs no current context.
  void retire(CUmodule module);

  /// Likewise frees device memory.
  void retire_memory(void* data);

  /// Waits for all work, and then disposes of what was retired.
  void drain();

  /// Whether so many modules are retired that their memory is worth a wait.
  bool has_many_retired() const { return has_many_retired_.load(std::memory_order_relaxed); }

 private:
  struct Semaphores {
    void* memory = nullptr;
    uint32_t slots = 0;
  };

  void* copy_to_arena(const void* contents, size_t bytes);

  std::mutex mutex_;
  std::map<uint64_t, Semaphores> semaphores_;
  CUdeviceptr arena_ = 0;
  size_t arena_left_ = 0;
  CUstream setup_stream_ = nullptr;
  std::optional<CUmemoryPool> pool_;
  CUmodule builtins_ = nullptr;
  std::vector<CUmodule> retired_;
  std::vector<void*> retired_memory_;
  std::atomic<bool> has_many_retired_ = false;
};

/// Keeps the caller's context if it is on this device, and else makes the primary one current.
class ContextScope {
 public:
  explicit ContextScope(Device device);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

  Context& operator*() const { return *context_; }
  Context* operator->() const { return context_; }

 private:
  ForkHold hold_;
  Context* context_;
  bool pushed_ = false;
};

/// Allows this thread the calls that any stream's capture forbids, for work that no graph records.
class OutsideCapture {
 public:
  explicit OutsideCapture(const Driver& driver) : driver_(driver) { exchange(); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;
  ~OutsideCapture() { exchange(); }

 private:
  void exchange() { driver_.ThreadExchangeStreamCaptureMode(&mode_); }

  const Driver& driver_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace polywell::runtime
