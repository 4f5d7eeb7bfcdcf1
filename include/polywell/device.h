#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace polywell {

/// A machine to compile for. A limit of 0 stands for that of the architecture's best-known GPU.
struct Target {
  /// "sm_90" and the like, or "cpu" for this machine's processor.
  explicit Target(std::string_view name);

  int sm = 0;  ///< 90 for sm_90, and 0 for a CPU.
  int processors = 0;
  int threads_per_sm = 0;
  int shared_per_sm = 0;
  int shared_per_block = 0;
  int parameter_bytes = 0;
  bool cooperative = true;
  bool clusters = true;

  std::string name() const;
  bool operator==(const Target&) const = default;
};

/// Where memory lives and kernels run.
struct Device {
  enum class Kind : uint8_t { Cpu, Cuda, Simulator };

  Kind kind = Kind::Cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {Kind::Cuda, index}; }

  /// The simulated GPU of this architecture: the same one each time.
  static Device simulator(std::string_view architecture = "sm_90");

  /// One more simulated GPU. Zero stands for the chip's own number.
  static Device add_simulator(std::string_view architecture, int processors = 0,
                              uint64_t memory_bytes = 0);

  /// "cpu", "cuda", "cuda:1", "sim", "sim:1", or "auto": a GPU if there is one, else the simulator.
  /// `architecture` picks the simulator's chip; a GPU of another one is an error.
  static Device named(std::string_view name, std::string_view architecture = {});

  /// The number of real GPUs; 0 without a driver.
  static int cuda_count();

  /// "cpu", "cuda:0" or "sim:0".
  std::string name() const;

  /// The chip, its size and its driver, for people. Throws if the device cannot be used.
  std::string description() const;

  Target target() const;

  /// Waits for all work, then throws if a kernel met an index outside its axis.
  void synchronize() const;

  bool operator==(const Device&) const = default;
};

/// A queue of work on a device. On a CPU, work is done before the call returns.
class Stream {
 public:
  /// The default stream of whichever device a call's tensors are on.
  Stream() = default;

  /// Borrows a CUstream or cudaStream_t, which must outlive the arrays that calls on it return.
  /// Null is the device's default stream.
  Stream(Device device, void* handle = nullptr)  // NOLINT(google-explicit-constructor)
      : device_(device), has_device_(true), handle_(handle) {}

  /// A new stream, which lives as long as its copies.
  static Stream create(Device device);

  bool has_device() const { return has_device_; }
  Device device() const { return device_; }
  void* handle() const { return handle_; }

  /// Waits for the stream's work, then throws if it met an index outside its axis.
  void synchronize() const;

  /// Queues a copy within the device's memory.
  void copy(const void* from, void* to, size_t bytes) const;

  /// The milliseconds that the work queued by `enqueue` takes: between two events on a GPU, and by
  /// the clock on a CPU. The simulator does not model time, and gives NaN.
  double time(const std::function<void()>& enqueue) const;

 private:
  Device device_;
  bool has_device_ = false;
  void* handle_ = nullptr;
  std::shared_ptr<void> owner_;
};

}  // namespace polywell
