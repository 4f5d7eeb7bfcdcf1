#pragma once

#include <functional>
#include <optional>

#include "polywell/fusion.h"
#include "tools/reports.h"

namespace polywell::tools {

/// Times work on one device. On a GPU every repeat starts with a cold L2 cache, and is queued while
/// the GPU is still busy evicting it, so that no host time is measured.
class Timer {
 public:
  /// More than twice the largest L2 cache, which is the B200's 126 MB.
  static constexpr int64_t kEvictionBytes = int64_t{256} << 20;

  Timer(Device device, int repeats, int64_t eviction_bytes = kEvictionBytes);

  const Stream& stream() const { return stream_; }

  /// `enqueue` puts its work on `stream()`. The simulator runs it all, and its times are NaN.
  Timing time(const std::function<void()>& enqueue) const;

  Timing time_plan(const Plan& plan, Arguments arguments) const;

  /// A plain copy that reads and writes so many bytes together.
  Timing time_copy(int64_t bytes) const;

 private:
  /// How many evictions last as long as the host takes to queue the work, with time to spare.
  int evictions_to_cover(double host_milliseconds) const;

  Stream stream_;
  int repeats_;
  std::function<void()> evict_cache_;
};

Timing summarize(std::vector<double> milliseconds);

}  // namespace polywell::tools
