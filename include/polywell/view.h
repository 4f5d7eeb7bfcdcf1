#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "polywell/device.h"
#include "polywell/dtype.h"

namespace polywell {

/// The sizes or strides of a tensor in memory, held without allocating.
class Dims {
 public:
  static constexpr int kCapacity = 16;

  Dims() = default;
  Dims(std::span<const int64_t> values);  // NOLINT(google-explicit-constructor)
  Dims(std::initializer_list<int64_t> values) : Dims(std::span(values.begin(), values.size())) {}
  Dims(const std::vector<int64_t>& values)  // NOLINT(google-explicit-constructor)
      : Dims(std::span(values)) {}

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t operator[](size_t axis) const { return values_[axis]; }
  int64_t& operator[](size_t axis) { return values_[axis]; }
  const int64_t* data() const { return values_; }
  const int64_t* begin() const { return values_; }
  const int64_t* end() const { return values_ + size_; }
  void push_back(int64_t value);

  bool operator==(const Dims&) const = default;

 private:
  size_t size_ = 0;
  int64_t values_[kCapacity] = {};
};

/// A tensor in memory that someone else owns. `data` points at the element of index 0.
struct View {
  View() = default;
  /// Row-major.
  View(void* data, DType dtype, const Dims& sizes, Device device = {});
  /// Strides count elements, and may be zero or negative.
  View(void* data, DType dtype, const Dims& sizes, const Dims& strides, Device device = {});

  void* data = nullptr;
  DType dtype = f32;
  Device device;
  Dims sizes;
  Dims strides;

  int rank() const { return static_cast<int>(sizes.size()); }
  int64_t elements() const;

  // These see the same memory. Negative axes and positions count from the end.

  /// Every `step`th position in [begin, end) of an axis. The range must lie within the axis.
  View slice(int axis, int64_t begin, int64_t end, int64_t step = 1) const;
  /// One position of an axis, which goes away.
  View select(int axis, int64_t position) const;
};

/// "bf16[8, 64]", with the strides unless it is row-major.
std::string to_string(const View& view);

/// A view without memory, to compile for. No strides means row-major; `alignment` is in bytes.
View spec(DType dtype, const Dims& sizes, const Dims& strides = {}, int alignment = 16);

/// Copies between views of one dtype and shape, with any strides and on any devices. It first
/// synchronizes the devices, and returns when the copy is done.
void copy(const View& from, const View& to);

/// A tensor that shares ownership of its memory with its copies.
class Array {
 public:
  Array() = default;

  /// Row-major and uninitialized.
  Array(DType dtype, const Dims& sizes, Device device = {});

  /// A row-major copy.
  Array(const View& source, Device device);

  /// Keeps `owner` alive with the view. An output that aliases an argument has no owner.
  Array(const View& view, std::shared_ptr<void> owner) : view_(view), owner_(std::move(owner)) {}

  const View& view() const { return view_; }
  operator const View&() const { return view_; }  // NOLINT(google-explicit-constructor)
  const std::shared_ptr<void>& owner() const { return owner_; }

  void* data() const { return view_.data; }
  DType dtype() const { return view_.dtype; }
  const Dims& sizes() const { return view_.sizes; }
  Device device() const { return view_.device; }

  /// As for a View, and they share the ownership.
  Array slice(int axis, int64_t begin, int64_t end, int64_t step = 1) const {
    return {view_.slice(axis, begin, end, step), owner_};
  }
  Array select(int axis, int64_t position) const { return {view_.select(axis, position), owner_}; }

  /// The elements in row-major order, bit for bit. `Element` must have the dtype's size.
  template <class Element>
  std::vector<Element> to_vector() const {
    std::vector<Element> elements(view_.elements());
    read(elements.data(), sizeof(Element));
    return elements;
  }

 private:
  void read(void* destination, size_t element_bytes) const;

  View view_;
  std::shared_ptr<void> owner_;
};

/// A tensor, or a number that may change from call to call without a new compilation.
struct Argument {
  enum class Kind : uint8_t { Tensor, Float, Int };

  // NOLINTBEGIN(google-explicit-constructor)
  Argument(const View& tensor) : view(tensor) {}
  Argument(const Array& tensor) : view(tensor.view()) {}
  Argument(std::floating_point auto number) : kind(Kind::Float), real(number) {}
  Argument(std::integral auto number) : kind(Kind::Int), integer(static_cast<int64_t>(number)) {}
  // NOLINTEND(google-explicit-constructor)

  bool is_tensor() const { return kind == Kind::Tensor; }

  Kind kind = Kind::Tensor;
  View view;
  double real = 0;
  int64_t integer = 0;
};

/// A parameter that borrows a vector, a span or a braced list for the length of a call.
template <class Item>
class Borrowed : public std::span<const Item> {
 public:
  Borrowed() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  Borrowed(std::span<const Item> items) : std::span<const Item>(items) {}
  Borrowed(const std::vector<Item>& items) : std::span<const Item>(items) {}
  Borrowed(std::initializer_list<Item> items)
      : std::span<const Item>(items.begin(), items.size()) {}
  // NOLINTEND(google-explicit-constructor)
};

using Arguments = Borrowed<Argument>;
using Views = Borrowed<View>;

}  // namespace polywell
