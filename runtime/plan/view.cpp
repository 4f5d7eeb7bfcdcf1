#include "polywell/view.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "runtime/cuda/context.h"
#include "runtime/memory.h"
#include "runtime/plan/view_bytes.h"
#include "support/error.h"

namespace polywell {
namespace {

void require_sound(const View& view, std::string_view who) {
  const std::string_view defect = runtime::defect_of(view);
  if (!defect.empty()) fail("{} {}", who, defect);
}

int axis_of(const View& view, int axis, std::string_view who) {
  require_sound(view, fmt::format("{}: the view", who));
  if (axis < -view.rank() || axis >= view.rank()) {
    fail("{}: {} has no axis {}", who, to_string(view), axis);
  }
  return axis < 0 ? axis + view.rank() : axis;
}

void copy_elements(const View& from, const View& to, const char* source, char* target, int axis) {
  const int64_t bytes = size_of(from.dtype);
  if (axis == from.rank()) {
    std::memcpy(target, source, bytes);
    return;
  }
  for (int64_t i = 0; i < from.sizes[axis]; ++i) {
    copy_elements(from, to, source + i * from.strides[axis] * bytes,
                  target + i * to.strides[axis] * bytes, axis + 1);
  }
}

/// Between any two memories, of which at least one is the host's.
void copy_bytes(const void* source, Device from, void* target, Device to, size_t bytes) {
  if (from == to) {
    std::memmove(target, source, bytes);
    return;
  }
  const bool is_upload = from.kind == Device::Kind::Cpu;
  const runtime::ContextScope context(is_upload ? to : from);
  const runtime::Driver& api = context->driver;
  if (is_upload) {
    api.check(api.MemcpyHtoD(runtime::device_address(target), source, bytes), "copy to the device");
    // From pageable memory the call may return before the bytes have arrived.
    api.check(api.StreamSynchronize(nullptr), "copy to the device");
  } else {
    api.check(api.MemcpyDtoH(target, runtime::device_address(source), bytes), "copy to the host");
  }
}

/// Host memory for all the bytes of a view's extent.
class HostImage {
 public:
  explicit HostImage(const View& view)
      : view_(view),
        extent_(runtime::extent_of(view)),
        bytes_(runtime::allocate(extent_.bytes(), Device::cpu())) {}

  char* origin() const {
    return static_cast<char*>(bytes_.get()) +
           (reinterpret_cast<uintptr_t>(view_.data) - extent_.begin);
  }
  void fetch() { copy_bytes(begin(), view_.device, bytes_.get(), Device::cpu(), extent_.bytes()); }
  void store() { copy_bytes(bytes_.get(), Device::cpu(), begin(), view_.device, extent_.bytes()); }

 private:
  void* begin() const { return reinterpret_cast<void*>(extent_.begin); }

  const View& view_;
  runtime::Extent extent_;
  std::shared_ptr<void> bytes_;
};

}  // namespace

Dims::Dims(std::span<const int64_t> values) {
  for (const int64_t value : values) push_back(value);
}

void Dims::push_back(int64_t value) {
  if (size_ == kCapacity) fail("a tensor's rank may be at most {}", kCapacity);
  values_[size_++] = value;
}

View::View(void* data, DType dtype, const Dims& sizes, Device device)
    : View(data, dtype, sizes, sizes, device) {
  uint64_t dense = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    strides[axis] = static_cast<int64_t>(dense);
    dense *= std::max<int64_t>(sizes[axis], 1);
  }
}

View::View(void* data, DType dtype, const Dims& sizes, const Dims& strides, Device device)
    : data(data), dtype(dtype), device(device), sizes(sizes), strides(strides) {}

int64_t View::elements() const {
  uint64_t count = 1;
  for (const int64_t size : sizes) count *= size;
  return static_cast<int64_t>(count);
}

View View::slice(int axis, int64_t begin, int64_t end, int64_t step) const {
  axis = axis_of(*this, axis, "slice");
  if (step < 1) fail("slice: the step is {}, but must be positive", step);
  const int64_t size = sizes[axis];
  const int64_t first = begin < 0 ? begin + size : begin, last = end < 0 ? end + size : end;
  if (first < 0 || first > last || last > size) {
    fail("slice: [{}, {}) is no range of axis {} of {}", begin, end, axis, to_string(*this));
  }
  View part = *this;
  part.sizes[axis] = last > first ? (last - first - 1) / step + 1 : 0;
  if (part.sizes[axis] > 1) part.strides[axis] *= step;
  // By integers, since a spec has no memory to point into.
  part.data = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(data) +
                                      first * strides[axis] * size_of(dtype));
  return part;
}

View View::select(int axis, int64_t position) const {
  axis = axis_of(*this, axis, "select");
  if (position < -sizes[axis] || position >= sizes[axis]) {
    fail("select: axis {} of {} has no position {}", axis, to_string(*this), position);
  }
  if (position < 0) position += sizes[axis];
  View part(slice(axis, position, position + 1).data, dtype, {}, device);
  for (int other = 0; other < rank(); ++other) {
    if (other == axis) continue;
    part.sizes.push_back(sizes[other]);
    part.strides.push_back(strides[other]);
  }
  return part;
}

std::string to_string(const View& view) {
  std::string text = fmt::format("{}[{}]", name_of(view.dtype), fmt::join(view.sizes, ", "));
  if (!runtime::defect_of(view).empty() || !runtime::is_row_major(view)) {
    text += fmt::format(" with strides [{}]", fmt::join(view.strides, ", "));
  }
  return text;
}

View spec(DType dtype, const Dims& sizes, const Dims& strides, int alignment) {
  if (alignment < 1 || (alignment & (alignment - 1)) != 0) {
    fail("spec: the alignment is {}, but must be a power of two", alignment);
  }
  void* address = reinterpret_cast<void*>(static_cast<uintptr_t>(alignment % 16));
  return strides.empty() ? View(address, dtype, sizes) : View(address, dtype, sizes, strides);
}

void copy(const View& from, const View& to) {
  require_sound(from, "copy: the source");
  require_sound(to, "copy: the destination");
  if (from.dtype != to.dtype || from.sizes != to.sizes) {
    fail("copy: the source is {}, but the destination is {}", to_string(from), to_string(to));
  }
  from.device.synchronize();
  to.device.synchronize();
  const size_t bytes = from.elements() * size_of(from.dtype);
  if (bytes == 0) return;
  if (from.data == nullptr || to.data == nullptr) fail("copy: a view has no memory");

  const bool touches_host = from.device == Device::cpu() || to.device == Device::cpu();
  if (touches_host && runtime::is_row_major(from) && runtime::is_row_major(to)) {
    copy_bytes(from.data, from.device, to.data, to.device, bytes);
    return;
  }
  HostImage source(from);
  HostImage target(to);
  source.fetch();
  if (!runtime::is_row_major(to)) target.fetch();
  copy_elements(from, to, source.origin(), target.origin(), 0);
  target.store();
}

Array::Array(DType dtype, const Dims& sizes, Device device) : view_(nullptr, dtype, sizes, device) {
  require_sound(view_, "the array");
  owner_ = runtime::allocate(view_.elements() * size_of(dtype), device);
  view_.data = owner_.get();
}

Array::Array(const View& source, Device device) : Array(source.dtype, source.sizes, device) {
  copy(source, view_);
}

void Array::read(void* destination, size_t element_bytes) const {
  if (element_bytes != static_cast<size_t>(size_of(dtype()))) {
    fail("to_vector: an element of {} has {} bytes, not {}", name_of(dtype()), size_of(dtype()),
         element_bytes);
  }
  copy(view_, View(destination, dtype(), sizes()));
}

}  // namespace polywell
