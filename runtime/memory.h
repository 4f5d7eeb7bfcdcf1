#pragma once

#include <memory>

#include "polywell/device.h"

namespace polywell::runtime {

/// Memory that any stream may use at once. Freeing it waits for the device.
std::shared_ptr<void> allocate(size_t bytes, Device device);

/// Memory that is valid, and later freed, in the stream's order. Neither waits for the device.
std::shared_ptr<void> allocate_in_order(size_t bytes, const Stream& stream);

/// The same for the length of a scope, without touching the heap on a GPU.
class ScratchMemory {
 public:
  ScratchMemory(size_t bytes, const Stream& stream);
  ScratchMemory(const ScratchMemory&) = delete;
  ScratchMemory& operator=(const ScratchMemory&) = delete;
  ~ScratchMemory();

  void* data() const { return data_; }

 private:
  Stream stream_;
  void* data_ = nullptr;
  bool is_captured_ = false;
  std::shared_ptr<void> unpooled_;
};

}  // namespace polywell::runtime
