#pragma once

// Small tensors of whole numbers, whose sums and products are exact in any order.

#include <gmock/gmock.h>

#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "polywell/polywell.h"
#include "tests/harness/harness.h"

namespace polywell::test {

using Floats = std::vector<float>;
using testing::AllOf;
using testing::HasSubstr;

template <class Element>
Array upload(std::vector<Element> values, DType dtype, const Dims& sizes,
             Device device = test_device()) {
  return {View(values.data(), dtype, sizes), device};
}

/// f32 elements that count up from `first`, and start again every 251.
inline Array ramp(const Dims& sizes, int first = 0, Device device = test_device()) {
  Floats values(spec(f32, sizes).elements());
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>(first + static_cast<int>(i % 251));
  return upload(values, f32, sizes, device);
}

/// A view that starts `offset` elements into the array.
inline View window(const Array& array, int64_t offset, const Dims& sizes, const Dims& strides) {
  return {static_cast<char*>(array.data()) + offset * size_of(array.dtype()), array.dtype(), sizes,
          strides, array.device()};
}

inline Floats floats(const View& view) { return Array(view, Device::cpu()).to_vector<float>(); }

inline Floats doubled(const View& view) {
  Floats values = floats(view);
  for (float& value : values) value *= 2;
  return values;
}

inline Fusion doubler() {
  return Fusion([](const Tensor& x) { return named(named(x, "x") * 2, "y"); }, {.name = "twice"});
}

/// The message of the Error that `action` throws.
inline std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const InternalError& error) {
    ADD_FAILURE() << error.what();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

inline void on_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
}

}  // namespace polywell::test
