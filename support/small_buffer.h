#pragma once

#include <cstddef>
#include <memory>
#include <type_traits>

namespace polywell {

/// Uninitialized scratch space that uses the heap only beyond `kInline` items.
template <class Item, size_t kInline>
class SmallBuffer {
  static_assert(std::is_trivial_v<Item>);

 public:
  explicit SmallBuffer(size_t size = 0) { reserve(size); }
  SmallBuffer(const SmallBuffer&) = delete;
  SmallBuffer& operator=(const SmallBuffer&) = delete;

  /// May discard the contents.
  void reserve(size_t size) {
    if (size <= capacity_) return;
    heap_ = std::make_unique<Item[]>(size);
    data_ = heap_.get();
    capacity_ = size;
  }

  Item* data() const { return data_; }
  Item& operator[](size_t position) const { return data_[position]; }

 private:
  alignas(16) Item inline_[kInline];
  Item* data_ = inline_;
  size_t capacity_ = kInline;
  std::unique_ptr<Item[]> heap_;
};

}  // namespace polywell
