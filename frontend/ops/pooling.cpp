// The maximum or the mean of each window.

#include "frontend/gradient/gradient.h"
#include "frontend/limits.h"
#include "frontend/op_table.h"
#include "frontend/windows.h"
#include "support/error.h"

namespace polywell::frontend {
namespace {

using ir::Combiner;
using ir::Expr;

Windows spaced_windows(const Arguments& a, int axes, const ir::Shape& dilation) {
  const Val x = a["input"].tensor();
  const int first = first_spatial_axis(a["input"], axes);
  const ir::Shape taps = for_each_axis(a["kernel_size"], axes, 1);
  const ir::Shape stride = a["stride"].items().empty() ? taps : for_each_axis(a["stride"], axes, 1);
  const ir::Shape padding = for_each_axis(a["padding"], axes, 0);
  std::vector<Slide> slides;
  for (int k = 0; k < axes; ++k) {
    if (!at_most(2 * padding[k], taps[k], "padding is at most half a window")) {
      fail("a padding of {} is more than half the kernel size, {}", example(padding[k]),
           example(taps[k]));
    }
    const Spacing spacing{taps[k],    stride[k],  dilation[k],
                          padding[k], padding[k], a["ceil_mode"].flag()};
    slides.push_back(spacing.along(x, first + k));
  }
  return {x, slides};
}

/// So many windows that cover an axis. Unless they divide it, they overlap and differ in length.
Slide adaptive_slide(Val x, int axis, const Expr& count) {
  if (count == 0) return {.count = 0, .taps = 1};
  if (sizes().divisible(x.shape()[axis], count, "adaptive windows are of one length")) {
    const Expr length = x.shape()[axis] / sizes().resolve(count);
    return Spacing{.taps = length, .stride = length}.along(x, axis);
  }
  const Expr extent = x.shape()[axis], window = Expr::axis(axis, count);
  return {.count = count,
          .taps = extent / count + 2,
          .first = window * extent / count,
          .end = ir::ceil_div((window + 1) * extent, count),
          .after = 2};
}

Windows adaptive_windows(const Arguments& a, int axes) {
  const Val x = a["input"].tensor();
  const int first = first_spatial_axis(a["input"], axes);
  // None leaves an axis as it is.
  Value given = a["output_size"].value();
  if (auto* list = std::get_if<Value::List>(&given.data); list && std::ssize(*list) == axes) {
    for (int k = 0; k < axes; ++k) {
      if ((*list)[k].is_none()) (*list)[k] = Trace::size_of(x.shape()[first + k]);
    }
  }
  const ir::Shape counts = settle(for_each_axis({"output_size", given}, axes, 0));
  std::vector<Slide> slides;
  for (int k = 0; k < axes; ++k) {
    slides.push_back(adaptive_slide(x, first + k, counts[k]));
    slides.back().is_adaptive = true;
  }
  return {x, slides};
}

constexpr ir::Number kNowhere{i64, kMaxElements};

/// In row-major order of the last so many axes.
Val spatial_positions(Val x, int axes) {
  const ir::Shape shape = x.shape();
  const ir::Index at = ir::identity_index(shape);
  const Expr flat =
      is_empty(shape) ? 0 : ir::flatten(std::span(at).last(axes), std::span(shape).last(axes));
  return iota(flat, i64, shape);
}

/// As in PyTorch: the first of equals, but the last NaN.
Val positions_of_maxima(const Windows& windows, Val x, Val maxima, int axes) {
  const Val positions = spatial_positions(x, axes);
  return abs(windows.fold(Combiner::Min, [&](const Taps& taps) {
    const Val value = taps.read(x, ir::identity_of(Combiner::Max, x.dtype()));
    const Val position = taps.read(positions, kNowhere);
    const Val key =
        choose(value == broadcast_from(maxima, 0, taps.shape), position, constant(kNowhere));
    return is_floating(x.dtype()) ? choose(value != value, -position, key) : key;
  }));
}

Outcome maxima_of(const Windows& windows, const Argument& input, int axes, bool with_positions) {
  const DType dtype = input.tensor().dtype();
  if (dtype == boolean) input.refuse("a tensor of numbers");
  const Val x = widen(input.tensor());
  const Val maxima = windows.fold(Combiner::Max, [&](const Taps& taps) {
    return taps.read(x, ir::identity_of(Combiner::Max, x.dtype()));
  });
  // Of those that tie, only the one whose position is given has a gradient.
  const Val result = differentiated_as(maxima, [=] {
    const Val winners = positions_of_maxima(windows, x, maxima, axes);
    return windows.fold(Combiner::Sum, [&](const Taps& taps) {
      return choose(
          taps.read(spatial_positions(x, axes), kNowhere) == broadcast_from(winners, 0, taps.shape),
          taps.read(x, ir::Number::of(x.dtype(), 0)), 0);
    });
  });
  if (!with_positions) return convert(result, dtype);
  return {convert(result, dtype), positions_of_maxima(windows, x, maxima, axes)};
}

Val means_of(const Windows& windows, const Argument& input, Val divisor) {
  const Val x = widen(input.float_tensor());
  const Val sums = windows.fold(
      Combiner::Sum, [&](const Taps& taps) { return taps.read(x, ir::Number::of(x.dtype(), 0)); });
  return convert(sums / convert(divisor, x.dtype()), input.tensor().dtype());
}

template <int kAxes, bool kWithIndices = false>
Outcome define_max_pool(const Arguments& a) {
  const Windows windows = spaced_windows(a, kAxes, for_each_axis(a["dilation"], kAxes, 1));
  return maxima_of(windows, a["input"], kAxes, kWithIndices || a["return_indices"].flag());
}

template <int kAxes, bool kWithIndices = false>
Outcome define_adaptive_max_pool(const Arguments& a) {
  return maxima_of(adaptive_windows(a, kAxes), a["input"], kAxes,
                   kWithIndices || a["return_indices"].flag());
}

template <int kAxes>
Outcome define_avg_pool(const Arguments& a) {
  const Windows windows = spaced_windows(a, kAxes, ir::Shape(kAxes, 1));
  if (kAxes == 1 || !a["divisor_override"].is_given()) {
    return means_of(windows, a["input"], windows.count(a["count_include_pad"].flag()));
  }
  const Expr divisor = a["divisor_override"].extent();
  if (divisor == 0) a["divisor_override"].refuse("a number other than 0");
  return means_of(windows, a["input"], iota(divisor));
}

template <int kAxes>
Outcome define_adaptive_avg_pool(const Arguments& a) {
  const Windows windows = adaptive_windows(a, kAxes);
  return means_of(windows, a["input"], windows.count(false));
}

}  // namespace

OpRows pooling_ops() {
  return {
      {"max_pool1d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=false, "
       "return_indices=false)",
       define_max_pool<1>},
      {"max_pool2d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=false, "
       "return_indices=false)",
       define_max_pool<2>},
      {"max_pool3d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=false, "
       "return_indices=false)",
       define_max_pool<3>},
      {"max_pool1d_with_indices(input, kernel_size, stride=None, padding=0, dilation=1, "
       "ceil_mode=false)",
       define_max_pool<1, true>},
      {"max_pool2d_with_indices(input, kernel_size, stride=None, padding=0, dilation=1, "
       "ceil_mode=false)",
       define_max_pool<2, true>},
      {"max_pool3d_with_indices(input, kernel_size, stride=None, padding=0, dilation=1, "
       "ceil_mode=false)",
       define_max_pool<3, true>},
      {"avg_pool1d(input, kernel_size, stride=None, padding=0, ceil_mode=false, "
       "count_include_pad=true)",
       define_avg_pool<1>},
      {"avg_pool2d(input, kernel_size, stride=None, padding=0, ceil_mode=false, "
       "count_include_pad=true, divisor_override=None)",
       define_avg_pool<2>},
      {"avg_pool3d(input, kernel_size, stride=None, padding=0, ceil_mode=false, "
       "count_include_pad=true, divisor_override=None)",
       define_avg_pool<3>},
      {"adaptive_max_pool1d(input, output_size, return_indices=false)",
       define_adaptive_max_pool<1>},
      {"adaptive_max_pool2d(input, output_size, return_indices=false)",
       define_adaptive_max_pool<2>},
      {"adaptive_max_pool1d_with_indices(input, output_size)", define_adaptive_max_pool<1, true>},
      {"adaptive_max_pool2d_with_indices(input, output_size)", define_adaptive_max_pool<2, true>},
      {"adaptive_avg_pool1d(input, output_size)", define_adaptive_avg_pool<1>},
      {"adaptive_avg_pool2d(input, output_size)", define_adaptive_avg_pool<2>},
  };
}

}  // namespace polywell::frontend
