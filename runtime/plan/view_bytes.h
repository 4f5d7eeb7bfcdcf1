#pragma once

// Which bytes a view covers.

#include <cstdint>
#include <string_view>

#include "polywell/view.h"

namespace polywell::runtime {

/// Why the view describes no tensor, such as "has a negative size"; empty if it does. All else
/// here takes sound views only.
std::string_view defect_of(const View& view);

/// From a view's lowest byte to just past its highest; empty without elements.
struct Extent {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  size_t bytes() const { return end - begin; }
};

Extent extent_of(const View& view);

/// Of the address, in bytes, up to 16.
int alignment_of(const void* data);

/// Whether it has no memory: its address is null, or only states an alignment.
inline bool is_spec(const View& view) {
  constexpr uintptr_t kFirstPage = 4096;
  return reinterpret_cast<uintptr_t>(view.data) < kFirstPage;
}

bool is_row_major(const View& view);

/// These two may say yes for a layout that is too tangled to decide quickly.
bool may_overlap(const View& a, const View& b);
bool may_overlap_itself(const View& view);

}  // namespace polywell::runtime
