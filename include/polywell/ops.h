#pragma once

// The ops of a traced function. Names, broadcasting, type promotion and the treatment of NaN and
// empty tensors are PyTorch's. So is the order of arguments, except in the variances,
// `cross_entropy`, `embedding_bag`, `native_group_norm` and the norms' gradients. Negative axes
// count from the end.

#include <initializer_list>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "polywell/tensor.h"

namespace polywell {

/// One axis or several. For a reduction, none means all.
struct Axes {
  Axes() = default;
  Axes(int axis) : list{axis} {}
  Axes(std::initializer_list<int> axes) : list(axes) {}
  Axes(std::vector<int> axes) : list(std::move(axes)) {}

  std::vector<int> list;
};

/// Whether reduced axes stay, with size 1.
enum class KeepDim : bool { No, Yes };
inline constexpr KeepDim keepdim = KeepDim::Yes;

/// The padding of a convolution: an amount for each spatial axis, one for all, "same" or "valid".
struct Padding {
  Padding(std::initializer_list<Size> amounts) : amounts(amounts) {}
  Padding(Shape amounts) : amounts(std::move(amounts)) {}
  template <size_t kLength>
  Padding(const char (&name)[kLength]) : name(name) {}

  Shape amounts;
  std::string_view name;
};

using TensorPair = std::tuple<Tensor, Tensor>;
using TensorTriple = std::tuple<Tensor, Tensor, Tensor>;

// Arithmetic. Integers wrap, and an integer division by zero gives 0.

/// a + alpha * b.
Tensor add(const Operand& a, const Operand& b, const Operand& alpha = 1);
/// a - alpha * b.
Tensor sub(const Operand& a, const Operand& b, const Operand& alpha = 1);
/// a * b.
Tensor mul(const Operand& a, const Operand& b);
/// True division, unless the rounding mode is "trunc" or "floor".
Tensor div(const Operand& a, const Operand& b, std::string_view rounding_mode = {});
/// The quotient, rounded down.
Tensor floor_divide(const Operand& a, const Operand& b);
/// The remainder with the divisor's sign.
Tensor remainder(const Operand& a, const Operand& b);
/// The remainder with the dividend's sign.
Tensor fmod(const Operand& a, const Operand& b);
/// A power.
Tensor pow(const Operand& base, const Operand& exponent);
/// -x.
Tensor neg(const Operand& x);
/// The magnitude.
Tensor abs(const Operand& x);
/// -1, 0 or 1; 0 for NaN.
Tensor sign(const Operand& x);
/// The magnitude of a with the sign of b.
Tensor copysign(const Operand& a, const Operand& b);
/// x * x.
Tensor square(const Operand& x);
/// 1 / x.
Tensor reciprocal(const Operand& x);
/// The square root, and its reciprocal.
Tensor sqrt(const Operand& x);
Tensor rsqrt(const Operand& x);
/// sqrt(a * a + b * b), without overflow on the way.
Tensor hypot(const Operand& a, const Operand& b);
/// The larger or smaller; NaN if either is.
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);
/// The larger or smaller; NaN only if both are.
Tensor fmax(const Operand& a, const Operand& b);
Tensor fmin(const Operand& a, const Operand& b);
/// x within the bounds, of which one may be `{}`.
Tensor clamp(const Operand& x, const Operand& low, const Operand& high = {});
/// start + weight * (end - start).
Tensor lerp(const Operand& start, const Operand& end, const Operand& weight);
/// x + value * a * b.
Tensor addcmul(const Operand& x, const Operand& a, const Operand& b, const Operand& value = 1);
/// x + value * a / b.
Tensor addcdiv(const Operand& x, const Operand& a, const Operand& b, const Operand& value = 1);

// Rounding.

/// To the integer below, above, or towards zero.
Tensor floor(const Operand& x);
Tensor ceil(const Operand& x);
Tensor trunc(const Operand& x);
/// To the nearest, with ties to even.
Tensor round(const Operand& x, int decimals = 0);
/// x - trunc(x).
Tensor frac(const Operand& x);

// Functions of real numbers, as in <cmath>. Integers become f32.

Tensor exp(const Operand& x);
Tensor exp2(const Operand& x);
Tensor expm1(const Operand& x);
Tensor log(const Operand& x);
Tensor log2(const Operand& x);
Tensor log10(const Operand& x);
Tensor log1p(const Operand& x);
Tensor sin(const Operand& x);
Tensor cos(const Operand& x);
Tensor tan(const Operand& x);
Tensor asin(const Operand& x);
Tensor acos(const Operand& x);
Tensor atan(const Operand& x);
Tensor atan2(const Operand& y, const Operand& x);
Tensor sinh(const Operand& x);
Tensor cosh(const Operand& x);
Tensor tanh(const Operand& x);
Tensor asinh(const Operand& x);
Tensor acosh(const Operand& x);
Tensor atanh(const Operand& x);
Tensor erf(const Operand& x);
Tensor erfc(const Operand& x);
Tensor lgamma(const Operand& x);
/// The inverse of erf.
Tensor erfinv(const Operand& x);
/// log(exp(a) + exp(b)).
Tensor logaddexp(const Operand& a, const Operand& b);
/// x * log(y), and 0 where x is.
Tensor xlogy(const Operand& x, const Operand& y);
/// log(x / (1 - x)), with x first clamped to [eps, 1 - eps].
Tensor logit(const Operand& x, const Operand& eps = {});

// Comparisons and tests, which give bool.

Tensor eq(const Operand& a, const Operand& b);
Tensor ne(const Operand& a, const Operand& b);
Tensor lt(const Operand& a, const Operand& b);
Tensor le(const Operand& a, const Operand& b);
Tensor gt(const Operand& a, const Operand& b);
Tensor ge(const Operand& a, const Operand& b);
Tensor isnan(const Operand& x);
Tensor isinf(const Operand& x);
Tensor isposinf(const Operand& x);
Tensor isneginf(const Operand& x);
Tensor isfinite(const Operand& x);
Tensor signbit(const Operand& x);

// Logic, in which anything but zero is true, and the bits of integers and bools.

Tensor logical_not(const Operand& x);
Tensor logical_and(const Operand& a, const Operand& b);
Tensor logical_or(const Operand& a, const Operand& b);
Tensor logical_xor(const Operand& a, const Operand& b);
Tensor bitwise_not(const Operand& x);
Tensor bitwise_and(const Operand& a, const Operand& b);
Tensor bitwise_or(const Operand& a, const Operand& b);
Tensor bitwise_xor(const Operand& a, const Operand& b);
Tensor bitwise_left_shift(const Operand& a, const Operand& b);
Tensor bitwise_right_shift(const Operand& a, const Operand& b);

// Selection and conversion.

/// a where the condition holds, else b.
Tensor where(const Operand& condition, const Operand& a, const Operand& b);
/// `value` where the mask holds, else x.
Tensor masked_fill(const Operand& x, const Operand& mask, const Operand& value);
/// Replaces NaN, and the infinities: by default with the dtype's extremes.
Tensor nan_to_num(const Operand& x, const Operand& nan = 0.0, const Operand& posinf = {},
                  const Operand& neginf = {});
/// The same values in another dtype. With `saturate`, those beyond a float dtype's range, and the
/// infinities, become its largest finite values.
Tensor cast(const Operand& x, DType dtype, bool saturate = false);
/// The same bits in another dtype. If its width differs, so does the size of the last axis.
Tensor bitcast(const Operand& x, DType dtype);

// Activations, as in torch.nn.functional.

Tensor sigmoid(const Operand& x);
Tensor logsigmoid(const Operand& x);
Tensor relu(const Operand& x);
Tensor relu6(const Operand& x);
Tensor leaky_relu(const Operand& x, const Operand& negative_slope = 0.01);
Tensor elu(const Operand& x, const Operand& alpha = 1.0);
Tensor celu(const Operand& x, const Operand& alpha = 1.0);
Tensor selu(const Operand& x);
/// `approximate` is "none" or "tanh".
Tensor gelu(const Operand& x, std::string_view approximate = "none");
Tensor silu(const Operand& x);
Tensor mish(const Operand& x);
Tensor softplus(const Operand& x, const Operand& beta = 1.0, const Operand& threshold = 20.0);
Tensor softsign(const Operand& x);
Tensor hardtanh(const Operand& x, const Operand& low = -1.0, const Operand& high = 1.0);
Tensor hardsigmoid(const Operand& x);
Tensor hardswish(const Operand& x);
Tensor hardshrink(const Operand& x, const Operand& lambda = 0.5);
Tensor softshrink(const Operand& x, const Operand& lambda = 0.5);
Tensor tanhshrink(const Operand& x);
/// x where it is above the limit, else `value`.
Tensor threshold(const Operand& x, const Operand& limit, const Operand& value);
/// The first half of an axis, times the sigmoid of the second.
Tensor glu(const Operand& x, int axis = -1);

// Views, which cost no kernel of their own.

/// The same elements in row-major order. One size may be -1.
Tensor reshape(const Operand& x, const Shape& shape);
/// Merges the axes from `first` to `last`.
Tensor flatten(const Operand& x, int first = 0, int last = -1);
/// Splits one axis into several.
Tensor unflatten(const Operand& x, int axis, const Shape& sizes);
/// Drops those of the axes, by default of all, whose size is 1.
Tensor squeeze(const Operand& x, const Axes& axes = {});
/// Inserts an axis of size 1.
Tensor unsqueeze(const Operand& x, int axis);
/// Axis k of the result is `order[k]` of x.
Tensor permute(const Operand& x, const Axes& order);
/// Swaps two axes.
Tensor transpose(const Operand& x, int a, int b);
/// Broadcasts. A size of -1 stays as it is.
Tensor expand(const Operand& x, const Shape& shape);
/// Tiles x so many times along each axis.
Tensor repeat(const Operand& x, const Shape& repeats);
/// Python's start:end:step along an axis. `{}` as the end is that of the axis.
Tensor slice(const Operand& x, int axis, const Size& start, const std::optional<Size>& end = {},
             const Size& step = 1);
/// One position of an axis, which goes away.
Tensor select(const Operand& x, int axis, const Size& index);
/// So many positions of an axis, from a start that may be a 0-dim tensor or a run-time scalar.
Tensor narrow(const Operand& x, int axis, const Operand& start, const Size& length);
/// Two axes go away, and a diagonal of them comes last. A positive offset is along the second.
Tensor diagonal(const Operand& x, const Size& offset = 0, int first = 0, int second = 1);
/// Pieces of one size, but for a shorter last one.
std::vector<Tensor> split(const Operand& x, const Size& size, int axis = 0);
/// Pieces of these sizes.
std::vector<Tensor> split_with_sizes(const Operand& x, const Shape& sizes, int axis = 0);
/// At most so many pieces, of one size but for the last.
std::vector<Tensor> chunk(const Operand& x, int chunks, int axis = 0);
/// Joins along an axis that exists.
Tensor cat(const std::vector<Tensor>& parts, int axis = 0, Location at = Location::here());
/// Joins along a new axis.
Tensor stack(const std::vector<Tensor>& parts, int axis = 0, Location at = Location::here());
/// Reverses the axes.
Tensor flip(const Operand& x, const Axes& axes);
/// Rotates along each axis; without axes, in row-major order.
Tensor roll(const Operand& x, const Shape& shifts, const Axes& axes = {});
/// Zeroes what is above, or below, a diagonal of the last two axes.
Tensor tril(const Operand& x, const Size& diagonal = 0);
Tensor triu(const Operand& x, const Size& diagonal = 0);
/// `amounts` are before and after the last axis, then the one before it, and so on; a negative one
/// crops. The mode is "constant", "reflect", "replicate" or "circular".
Tensor pad(const Operand& x, const Shape& amounts, std::string_view mode = "constant",
           const Operand& value = {});

// Indexing. An index outside its axis is an error when the graph runs.

/// Python's x[i, :, j], as `index(x, {i, {}, j})`. A negative index counts from the end.
Tensor index(const Operand& x, const std::vector<Operand>& indices);
/// The positions of an axis that a 1-dim index lists.
Tensor index_select(const Operand& x, int axis, const Operand& index);
/// For each element of the index, the one of x at that position along the axis.
Tensor gather(const Operand& x, int axis, const Operand& index);
/// A row of the table for each id.
Tensor embedding(const Operand& ids, const Operand& table);
/// The "sum", "mean" or "max" of the table's rows for each bag: a row of 2-dim ids, or the 1-dim
/// ids from one offset to the next. An empty bag gives zeros.
Tensor embedding_bag(const Operand& ids, const Operand& table, const Operand& offsets = {},
                     std::string_view mode = "mean", const Operand& per_sample_weights = {},
                     bool include_last_offset = false, const std::optional<Size>& padding_idx = {});
/// As `gather`, but the other axes broadcast. Without an axis, both are flattened.
Tensor take_along_dim(const Operand& x, const Operand& indices, std::optional<int> axis = {});
/// A new last axis of i64, which is 1 at each label.
Tensor one_hot(const Operand& labels, const Size& num_classes);
/// For each element of x, how many of a sorted row are below it, or with `right` not above it.
Tensor searchsorted(const Operand& sorted_sequence, const Operand& x, bool out_int32 = false,
                    bool right = false);
Tensor bucketize(const Operand& x, const Operand& boundaries, bool out_int32 = false,
                 bool right = false);

// Indexed writes. Each gives x with a part replaced, and of duplicates the last wins. To update x
// with the result writes only that part.

/// Python's x[i, :, j] = values. With `accumulate` they are added, duplicates and all.
Tensor index_put(const Operand& x, const std::vector<Operand>& indices, const Operand& values,
                 bool accumulate = false);
/// Replaces, adds to or fills the positions of an axis that a 1-dim index lists.
Tensor index_copy(const Operand& x, int axis, const Operand& index, const Operand& source);
Tensor index_add(const Operand& x, int axis, const Operand& index, const Operand& source,
                 const Operand& alpha = 1);
Tensor index_fill(const Operand& x, int axis, const Operand& index, const Operand& value);
/// Each element of the source, which may be a number, goes where the index says along the axis.
Tensor scatter(const Operand& x, int axis, const Operand& index, const Operand& source);
Tensor scatter_add(const Operand& x, int axis, const Operand& index, const Operand& source);
/// `reduce` is "sum", "prod", "mean", "amax" or "amin".
Tensor scatter_reduce(const Operand& x, int axis, const Operand& index, const Operand& source,
                      std::string_view reduce, bool include_self = true);
/// Replaces what `slice` or `select` shows.
Tensor slice_scatter(const Operand& x, const Operand& source, int axis = 0,
                     const std::optional<Size>& start = {}, const std::optional<Size>& end = {},
                     const Size& step = 1);
Tensor select_scatter(const Operand& x, const Operand& source, int axis, const Operand& index);

// Factories.

/// One value throughout. The default dtype is bool, i64 or f32, by the value.
Tensor full(const Shape& shape, const Operand& value, std::optional<DType> dtype = {});
Tensor zeros(const Shape& shape, DType dtype = f32, Location at = Location::here());
Tensor ones(const Shape& shape, DType dtype = f32, Location at = Location::here());
/// From 0 or `start`, up to but without `end`. The default dtype is i64 or f32, by the values.
Tensor arange(const Operand& end, std::optional<DType> dtype = {});
Tensor arange(const Operand& start, const Operand& end, const Operand& step = 1,
              std::optional<DType> dtype = {});
/// Ones on the diagonal.
Tensor eye(const Size& rows, const Size& columns, DType dtype = f32,
           Location at = Location::here());
/// A 1-dim constant.
Tensor tensor(const std::vector<Operand>& values, std::optional<DType> dtype = {},
              Location at = Location::here());

// Random numbers, drawn anew by each op in each call.

/// Uniform in [0, 1).
Tensor rand(const Shape& shape, DType dtype = f32, Location at = Location::here());
/// Standard normal.
Tensor randn(const Shape& shape, DType dtype = f32, Location at = Location::here());
/// Uniform in [low, high).
Tensor randint(const Operand& low, const Operand& high, const Shape& shape, DType dtype = i64);
/// Positions along the last axis, each drawn in proportion to its weight in x.
Tensor multinomial(const Operand& x, const Size& num_samples, bool replacement = false);
/// Zeroes each element with probability p, and scales the others by 1 / (1 - p).
Tensor dropout(const Operand& x, const Operand& p = 0.5, bool training = true);

// Reductions.

/// Integers and bools give i64.
Tensor sum(const Operand& x, const Axes& axes = {}, KeepDim keep = KeepDim::No);
Tensor prod(const Operand& x, const Axes& axes = {}, KeepDim keep = KeepDim::No);
/// NaN over no elements.
Tensor mean(const Operand& x, const Axes& axes = {}, KeepDim keep = KeepDim::No);
/// The extreme element; NaN wins.
Tensor amax(const Operand& x, const Axes& axes = {}, KeepDim keep = KeepDim::No);
Tensor amin(const Operand& x, const Axes& axes = {}, KeepDim keep = KeepDim::No);
/// Its first position, counted in row-major order among the axes.
Tensor argmax(const Operand& x, const Axes& axes = {}, KeepDim keep = KeepDim::No);
Tensor argmin(const Operand& x, const Axes& axes = {}, KeepDim keep = KeepDim::No);
/// Whether any, or every, element is not zero.
Tensor any(const Operand& x, const Axes& axes = {}, KeepDim keep = KeepDim::No);
Tensor all(const Operand& x, const Axes& axes = {}, KeepDim keep = KeepDim::No);
/// log(sum(exp(x))), without overflow.
Tensor logsumexp(const Operand& x, const Axes& axes, KeepDim keep = KeepDim::No);
/// The sum of squared deviations, divided by the count less the correction.
Tensor var(const Operand& x, const Axes& axes = {}, double correction = 1,
           KeepDim keep = KeepDim::No);
/// Its square root: PyTorch's `std`, a name that C++ has taken.
Tensor stddev(const Operand& x, const Axes& axes = {}, double correction = 1,
              KeepDim keep = KeepDim::No);
/// The variance and the mean.
TensorPair var_mean(const Operand& x, const Axes& axes = {}, double correction = 1,
                    KeepDim keep = KeepDim::No);

// Scans: for each element, the result over all up to it along an axis.

/// Integers and bools give i64.
Tensor cumsum(const Operand& x, int axis, std::optional<DType> dtype = {});
Tensor cumprod(const Operand& x, int axis, std::optional<DType> dtype = {});
/// The extreme so far, and its last position; NaN wins.
TensorPair cummax(const Operand& x, int axis);
TensorPair cummin(const Operand& x, int axis);
/// log(cumsum(exp(x))), without overflow.
Tensor logcumsumexp(const Operand& x, int axis);
/// h[t] = a[t] * h[t - 1] + b[t], from h = 0.
Tensor linear_scan(const Operand& a, const Operand& b, int axis);

// Order along an axis. Equal elements keep theirs, and NaN is the largest.

/// The values, and the positions that they had.
TensorPair sort(const Operand& x, int axis = -1, bool descending = false);
Tensor argsort(const Operand& x, int axis = -1, bool descending = false);
/// The first k of a sort.
TensorPair topk(const Operand& x, const Size& k, int axis = -1, bool largest = true);

// Windows, as in torch.nn.functional. The spatial axes come last, after the channels and perhaps a
// batch. A list of one size, such as `{3}`, stands for all of them.

/// The largest of each window; NaN wins. No stride means the kernel's size.
Tensor max_pool1d(const Operand& x, const Shape& kernel_size, const Shape& stride = {},
                  const Shape& padding = {0}, const Shape& dilation = {1}, bool ceil_mode = false);
Tensor max_pool2d(const Operand& x, const Shape& kernel_size, const Shape& stride = {},
                  const Shape& padding = {0}, const Shape& dilation = {1}, bool ceil_mode = false);
Tensor max_pool3d(const Operand& x, const Shape& kernel_size, const Shape& stride = {},
                  const Shape& padding = {0}, const Shape& dilation = {1}, bool ceil_mode = false);
/// Also its row-major position among the spatial axes.
TensorPair max_pool1d_with_indices(const Operand& x, const Shape& kernel_size,
                                   const Shape& stride = {}, const Shape& padding = {0},
                                   const Shape& dilation = {1}, bool ceil_mode = false);
TensorPair max_pool2d_with_indices(const Operand& x, const Shape& kernel_size,
                                   const Shape& stride = {}, const Shape& padding = {0},
                                   const Shape& dilation = {1}, bool ceil_mode = false);
TensorPair max_pool3d_with_indices(const Operand& x, const Shape& kernel_size,
                                   const Shape& stride = {}, const Shape& padding = {0},
                                   const Shape& dilation = {1}, bool ceil_mode = false);
/// The mean of each window.
Tensor avg_pool1d(const Operand& x, const Shape& kernel_size, const Shape& stride = {},
                  const Shape& padding = {0}, bool ceil_mode = false,
                  bool count_include_pad = true);
Tensor avg_pool2d(const Operand& x, const Shape& kernel_size, const Shape& stride = {},
                  const Shape& padding = {0}, bool ceil_mode = false, bool count_include_pad = true,
                  const std::optional<Size>& divisor_override = {});
Tensor avg_pool3d(const Operand& x, const Shape& kernel_size, const Shape& stride = {},
                  const Shape& padding = {0}, bool ceil_mode = false, bool count_include_pad = true,
                  const std::optional<Size>& divisor_override = {});
/// Likewise, with windows that cover the input and give a result of this size.
Tensor adaptive_max_pool1d(const Operand& x, const Shape& output_size);
Tensor adaptive_max_pool2d(const Operand& x, const Shape& output_size);
TensorPair adaptive_max_pool1d_with_indices(const Operand& x, const Shape& output_size);
TensorPair adaptive_max_pool2d_with_indices(const Operand& x, const Shape& output_size);
Tensor adaptive_avg_pool1d(const Operand& x, const Shape& output_size);
Tensor adaptive_avg_pool2d(const Operand& x, const Shape& output_size);
/// The weight is [output channels, input channels / groups, kernel...].
Tensor conv1d(const Operand& x, const Operand& weight, const Operand& bias = {},
              const Shape& stride = {1}, const Padding& padding = {0}, const Shape& dilation = {1},
              const Size& groups = 1);
Tensor conv2d(const Operand& x, const Operand& weight, const Operand& bias = {},
              const Shape& stride = {1}, const Padding& padding = {0}, const Shape& dilation = {1},
              const Size& groups = 1);
/// Each window of an image as a column.
Tensor unfold(const Operand& x, const Shape& kernel_size, const Shape& dilation = {1},
              const Shape& padding = {0}, const Shape& stride = {1});
/// PyTorch's Tensor.unfold: windows along one axis, whose elements make a new last axis.
Tensor unfold_copy(const Operand& x, int axis, const Size& size, const Size& step);
/// Resamples to a size, or if that is `{}` by scale factors. The mode is "nearest",
/// "nearest-exact", "linear", "bilinear" or "trilinear".
Tensor interpolate(const Operand& x, const Shape& size,
                   const std::vector<double>& scale_factor = {}, std::string_view mode = "nearest",
                   std::optional<bool> align_corners = {});

// Normalizations and losses, as in torch.nn.functional. Each keeps at least f32 inside.

Tensor softmax(const Operand& x, int axis);
Tensor log_softmax(const Operand& x, int axis);
/// Over the last axes, whose sizes are `shape`.
Tensor layer_norm(const Operand& x, const Shape& shape, const Operand& weight = {},
                  const Operand& bias = {}, const Operand& eps = 1e-5);
Tensor rms_norm(const Operand& x, const Shape& shape, const Operand& weight = {},
                const Operand& eps = {});
/// Channels are axis 1. Training updates the running statistics, which must then be arguments.
Tensor batch_norm(const Operand& x, const Operand& running_mean, const Operand& running_var,
                  const Operand& weight = {}, const Operand& bias = {}, bool training = false,
                  const Operand& momentum = 0.1, const Operand& eps = 1e-5);
Tensor instance_norm(const Operand& x, const Operand& running_mean = {},
                     const Operand& running_var = {}, const Operand& weight = {},
                     const Operand& bias = {}, bool use_input_stats = true,
                     const Operand& momentum = 0.1, const Operand& eps = 1e-5);
Tensor group_norm(const Operand& x, const Size& groups, const Operand& weight = {},
                  const Operand& bias = {}, const Operand& eps = 1e-5);
/// The target holds class indices or probabilities. The reduction is "mean", "sum" or "none".
Tensor cross_entropy(const Operand& logits, const Operand& target, const Operand& weight = {},
                     std::string_view reduction = "mean", int64_t ignore_index = -100,
                     double label_smoothing = 0);

// These also return what their gradients need: the mean, if there is one, and 1 / sqrt(var + eps).

TensorTriple native_layer_norm(const Operand& x, const Shape& shape, const Operand& weight = {},
                               const Operand& bias = {}, const Operand& eps = 1e-5);
TensorPair native_rms_norm(const Operand& x, const Shape& shape, const Operand& weight = {},
                           const Operand& eps = {});
TensorTriple native_batch_norm(const Operand& x, const Operand& weight, const Operand& bias,
                               const Operand& running_mean, const Operand& running_var,
                               bool training, const Operand& momentum = 0.1,
                               const Operand& eps = 1e-5);
TensorTriple native_group_norm(const Operand& x, const Size& groups, const Operand& weight = {},
                               const Operand& bias = {}, const Operand& eps = 1e-5);

// Gradients, given `grad`, that of the result. The norms give those of x, the weight and the bias;
// what is not used costs nothing.

Tensor gelu_backward(const Operand& grad, const Operand& x, std::string_view approximate = "none");
Tensor silu_backward(const Operand& grad, const Operand& x);
Tensor sigmoid_backward(const Operand& grad, const Operand& result);
Tensor tanh_backward(const Operand& grad, const Operand& result);
Tensor threshold_backward(const Operand& grad, const Operand& x, const Operand& limit);
Tensor softmax_backward(const Operand& grad, const Operand& result, int axis);
Tensor log_softmax_backward(const Operand& grad, const Operand& result, int axis);
TensorTriple layer_norm_backward(const Operand& grad, const Operand& x, const Shape& shape,
                                 const Operand& mean, const Operand& rstd,
                                 const Operand& weight = {});
TensorPair rms_norm_backward(const Operand& grad, const Operand& x, const Shape& shape,
                             const Operand& rstd, const Operand& weight = {});
/// In training mode.
TensorTriple batch_norm_backward(const Operand& grad, const Operand& x, const Operand& mean,
                                 const Operand& rstd, const Operand& weight = {});
TensorTriple group_norm_backward(const Operand& grad, const Operand& x, const Size& groups,
                                 const Operand& mean, const Operand& rstd,
                                 const Operand& weight = {});
TensorTriple instance_norm_backward(const Operand& grad, const Operand& x,
                                    const Operand& weight = {}, const Operand& eps = 1e-5);
Tensor cross_entropy_backward(const Operand& grad, const Operand& logits, const Operand& target,
                              const Operand& weight = {}, std::string_view reduction = "mean",
                              int64_t ignore_index = -100, double label_smoothing = 0);

// Products. Floats are summed in at least f32 and integers in at least i32, and the result is
// rounded once. `out_dtype` may be wider than the operands', and for fp8 it must be.

/// A matrix product, with broadcast batch axes.
Tensor matmul(const Operand& a, const Operand& b, std::optional<DType> out_dtype = {});
Tensor mm(const Operand& a, const Operand& b, std::optional<DType> out_dtype = {});
Tensor bmm(const Operand& a, const Operand& b, std::optional<DType> out_dtype = {});
Tensor mv(const Operand& x, const Operand& vec, std::optional<DType> out_dtype = {});
Tensor dot(const Operand& a, const Operand& b, std::optional<DType> out_dtype = {});
Tensor outer(const Operand& a, const Operand& b);
/// x times the transposed weight, plus the bias.
Tensor linear(const Operand& x, const Operand& weight, const Operand& bias = {},
              std::optional<DType> out_dtype = {});
/// beta * x + alpha * the product of two matrices, or of two batches of them.
Tensor addmm(const Operand& x, const Operand& mat1, const Operand& mat2,
             std::optional<DType> out_dtype = {}, const Operand& beta = 1,
             const Operand& alpha = 1);
Tensor baddbmm(const Operand& x, const Operand& batch1, const Operand& batch2,
               std::optional<DType> out_dtype = {}, const Operand& beta = 1,
               const Operand& alpha = 1);
/// Sums over so many last axes of `a` and first axes of `b`, or over the given pairs of axes.
Tensor tensordot(const Operand& a, const Operand& b, int dims = 2,
                 std::optional<DType> out_dtype = {});
Tensor tensordot(const Operand& a, const Operand& b, const Axes& of_a, const Axes& of_b,
                 std::optional<DType> out_dtype = {});
/// Such as einsum("bij,bjk->bik", {a, b}). Operands are contracted from left to right.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands,
              std::optional<DType> out_dtype = {}, Location at = Location::here());
/// Each operand is [..., heads, length, depth]. A mask of bools is true where a key counts, and one
/// of floats is added to the scores.
Tensor scaled_dot_product_attention(const Operand& query, const Operand& key, const Operand& value,
                                    const Operand& attn_mask = {}, const Operand& dropout_p = 0.0,
                                    bool is_causal = false, const Operand& scale = {},
                                    bool enable_gqa = false);

// Gradients.

/// The gradient of `output` with respect to each of the inputs, which may be any float values.
/// `grad_output` weighs the output's elements, and may be left out where there is only one. An
/// input that the output does not depend on gets zeros. The results can be differentiated again.
std::vector<Tensor> grad(const Operand& output, const std::vector<Tensor>& inputs,
                         const Operand& grad_output = {});
/// The same values, through which no gradient flows.
Tensor detach(const Operand& x);

// Calls between kernels.

/// Calls a registered function, which gives one result for each shape and dtype. Operands are made
/// row-major, unless it takes any non-negative strides.
std::vector<Tensor> external(std::string_view name, const std::vector<Tensor>& operands,
                             const std::vector<Shape>& shapes, const std::vector<DType>& dtypes,
                             bool takes_strides = false, Location at = Location::here());

// Results.

/// Overwrites an argument, converting and broadcasting the value to fit. `argument` goes on meaning
/// the old contents. The result means the new ones, and returning it returns the argument itself.
Tensor update(const Operand& argument, const Operand& value);
std::vector<Tensor> update(const std::vector<Tensor>& arguments, const std::vector<Tensor>& values,
                           Location at = Location::here());
/// When the result is returned, its axes lie in memory in this order, outermost first.
Tensor with_memory_order(const Operand& x, const Axes& order);
/// When the result is returned and is only a view of an argument, it need not be copied.
Tensor allow_alias(const Operand& x);

namespace detail {
void require_same_length(std::initializer_list<size_t> lengths);
}

/// Applies a function at each position of equally long lists, whose tensors may differ in size.
template <class Body, class... Lists>
auto foreach (const Body& body, const std::vector<Tensor>& first, const Lists&... rest) {
  detail::require_same_length({first.size(), rest.size()...});
  using Result = decltype(body(first[0], rest[0]...));
  if constexpr (std::is_void_v<Result>) {
    for (size_t k = 0; k < first.size(); ++k) body(first[k], rest[k]...);
  } else {
    std::vector<Result> results;
    for (size_t k = 0; k < first.size(); ++k) results.push_back(body(first[k], rest[k]...));
    return results;
  }
}

inline Tensor operator+(const Operand& a, const Operand& b) { return add(a, b); }
inline Tensor operator-(const Operand& a, const Operand& b) { return sub(a, b); }
inline Tensor operator*(const Operand& a, const Operand& b) { return mul(a, b); }
inline Tensor operator/(const Operand& a, const Operand& b) { return div(a, b); }
inline Tensor operator%(const Operand& a, const Operand& b) { return remainder(a, b); }
inline Tensor operator-(const Operand& x) { return neg(x); }
inline Tensor operator==(const Operand& a, const Operand& b) { return eq(a, b); }
inline Tensor operator!=(const Operand& a, const Operand& b) { return ne(a, b); }
inline Tensor operator<(const Operand& a, const Operand& b) { return lt(a, b); }
inline Tensor operator<=(const Operand& a, const Operand& b) { return le(a, b); }
inline Tensor operator>(const Operand& a, const Operand& b) { return gt(a, b); }
inline Tensor operator>=(const Operand& a, const Operand& b) { return ge(a, b); }
inline Tensor operator!(const Operand& x) { return logical_not(x); }
inline Tensor operator~(const Operand& x) { return bitwise_not(x); }
inline Tensor operator&(const Operand& a, const Operand& b) { return bitwise_and(a, b); }
inline Tensor operator|(const Operand& a, const Operand& b) { return bitwise_or(a, b); }
inline Tensor operator^(const Operand& a, const Operand& b) { return bitwise_xor(a, b); }
inline Tensor operator<<(const Operand& a, const Operand& b) { return bitwise_left_shift(a, b); }
inline Tensor operator>>(const Operand& a, const Operand& b) { return bitwise_right_shift(a, b); }

}  // namespace polywell
