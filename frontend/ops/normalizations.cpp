// Layer, RMS, batch, instance and group norm, and their gradients. They are one formula, and differ
// in the axes over which statistics are taken and along which the parameters vary.

#include <algorithm>
#include <cmath>

#include "frontend/gradient/gradient.h"
#include "frontend/promotion.h"
#include "frontend/reshape.h"
#include "support/error.h"

namespace polywell::frontend {
namespace {

/// An input, seen in the shape in which a norm's axes are whole axes.
class Norm {
 public:
  /// Over the last axes, along which the parameters also vary.
  static Norm layer(const Arguments& a) {
    const Val x = a["input"].float_tensor();
    const ir::Shape shape = x.shape(), tail = a["normalized_shape"].extents();
    const int first = x.rank() - static_cast<int>(tail.size());
    if (tail.empty() || first < 0 || !same_shape({shape.begin() + first, shape.end()}, tail)) {
      fail("the input {} does not end in the normalized shape {}", describe(shape), describe(tail));
    }
    return {x, shape, axis_range(first, x.rank()), axis_range(0, first), tail};
  }

  /// Per channel, which is axis 1: over the whole batch, or within each sample.
  static Norm channels(const Arguments& a, bool spans_batch) {
    const Val x = with_channels(a);
    AxisList others = axis_range(1, x.rank());
    others[0] = 0;
    return {x, x.shape(), spans_batch ? others : axis_range(2, x.rank()), others, {x.shape()[1]}};
  }

  /// Within each sample and group of channels, as [N, G, C / G, ...].
  static Norm groups(const Arguments& a, const Argument& count) {
    const Val x = with_channels(a);
    const ir::Expr groups = count.extent(), channels = x.shape()[1];
    constexpr std::string_view kReason = "the groups divide the channels";
    if (!at_most(1, groups, kReason) || !sizes().divisible(channels, groups, kReason)) {
      fail("{} channels do not make {} equal groups", example(channels), example(groups));
    }
    ir::Shape shape = x.shape();
    shape[1] = shape[1] / sizes().resolve(groups);
    shape.insert(shape.begin() + 1, groups);
    AxisList others = axis_range(2, x.rank() + 1);
    others[0] = 0;
    return {x, shape, axis_range(2, x.rank() + 1), others, {channels}};
  }

  /// A tensor of the input's shape, as the formulas see it; and the way back.
  Val enter(const Argument& argument) const {
    const Val given = argument.float_tensor();
    if (!same_shape(given.shape(), input_.shape())) argument.refuse("the shape of the input");
    return reshape_to(convert(given, x.dtype()), x.shape());
  }
  Val leave(Val result) const {
    return convert(reshape_to(result, input_.shape()), input_.dtype());
  }

  /// A weight, a bias or a running statistic, ready to broadcast. Absent if it is None.
  Val parameter(const Argument& argument) const {
    if (!argument.is_given()) return {};
    const Val given = argument.float_tensor();
    if (!same_shape(given.shape(), parameter_shape_)) {
      argument.refuse(fmt::format("the shape {}", describe(parameter_shape_)));
    }
    return reshape_to(convert(given, x.dtype()), without(shared_axes));
  }
  Val as_parameter(Val value, const Argument& model) const {
    return convert(reshape_to(value, parameter_shape_),
                   (model.is_given() ? model.tensor() : input_).dtype());
  }

  /// A statistic that the forward pass saved, in any shape that holds one for each slice.
  Val saved(const Argument& argument) const {
    return reshape_to(convert(argument.float_tensor(), x.dtype()), without(axes));
  }

  Val inverse_deviation(Val variance, const Argument& eps) const {
    return rsqrt(variance + convert(eps.operand(), x.dtype()));
  }

  /// Applies those of the parameters "weight" and "bias" that are given.
  Val finish(Val normed, const Arguments& a) const {
    return leave(affine(normed, parameter(a["weight"]), parameter(a["bias"])));
  }

  /// Likewise, where the statistics are those of x. The norm has no bias unless it has a mean. The
  /// gradient takes two sums, where the derived one would take three in turn.
  Val finish(Val centred, Val mean, Val rstd, const Arguments& a) const {
    const Val weight = parameter(a["weight"]), bias = mean ? parameter(a["bias"]) : Val{};
    const Val normed = centred * rstd;
    return leave(with_rule(affine(normed, weight, bias), [=, *this](Val grad, Val) {
      Flows flows = {{x, input_gradient(grad, normed, mean, rstd, weight)}};
      if (weight) flows.push_back({weight, grad * normed});
      if (bias) flows.push_back({bias, grad});
      return flows;
    }));
  }

  /// The gradients of the input, the weight and, if the norm subtracts a mean, the bias.
  std::vector<Val> gradients(const Arguments& a, Val mean, Val rstd) const {
    const Val grad = enter(a["grad_out"]), normed = (mean ? x - mean : x) * rstd;
    std::vector<Val> results = {
        leave(input_gradient(grad, normed, mean, rstd, parameter(a["weight"]))),
        parameter_gradient(grad * normed, a)};
    if (mean) results.push_back(parameter_gradient(grad, a));
    return results;
  }

  Val parameter_gradient(Val terms, const Arguments& a) const {
    return as_parameter(sum_over(terms, shared_axes), a["weight"]);
  }

  Val x;                 ///< Widened.
  AxisList axes;         ///< Those of one slice, which has one mean.
  AxisList shared_axes;  ///< Those along which the parameters repeat.

 private:
  Norm(Val input, const ir::Shape& shape, AxisList axes, AxisList shared, ir::Shape parameter_shape)
      : x(reshape_to(widen(input), shape)),
        axes(std::move(axes)),
        shared_axes(std::move(shared)),
        input_(input),
        parameter_shape_(std::move(parameter_shape)) {}

  static Val affine(Val normed, Val weight, Val bias) {
    if (weight) normed = normed * weight;
    return bias ? normed + bias : normed;
  }

  Val input_gradient(Val grad, Val normed, Val mean, Val rstd, Val weight) const {
    // A weight that is constant over the statistics' axes is applied last, so that the same two
    // sums serve all three gradients.
    const bool is_weighted_last = std::ranges::includes(shared_axes, axes);
    const Val scaled = weight && !is_weighted_last ? grad * weight : grad;
    const Val centred = mean ? scaled - mean_over(scaled, axes) : scaled;
    const Val slope = weight && is_weighted_last ? rstd * weight : rstd;
    return (centred - normed * mean_over(scaled * normed, axes)) * slope;
  }

  static Val with_channels(const Arguments& a) {
    const Val x = a["input"].float_tensor();
    if (x.rank() < 2) a["input"].refuse("a batch axis and a channel axis");
    return x;
  }

  /// The shape, with size 1 for these axes.
  ir::Shape without(const AxisList& dropped) const {
    ir::Shape shape = x.shape();
    for (const int axis : dropped) shape[axis] = 1;
    return shape;
  }

  Val input_;
  ir::Shape parameter_shape_;
};

/// The result, the mean and the inverse deviation.
std::vector<Val> normalize(const Norm& norm, const Moments& moments, const Arguments& a) {
  const Val rstd = norm.inverse_deviation(moments.variance(), a["eps"]);
  return {norm.finish(moments.centred, moments.mean, rstd, a), moments.mean, rstd};
}

std::vector<Val> normalize(const Norm& norm, const Arguments& a) {
  return normalize(norm, Moments(norm.x, norm.axes), a);
}

std::vector<Val> with_flat_statistics(std::vector<Val> results, const Norm& norm) {
  for (Val& statistic : std::span(results).subspan(1)) statistic = drop_axes(statistic, norm.axes);
  return results;
}

std::vector<Val> normalize_by_rms(const Arguments& a) {
  const Norm norm = Norm::layer(a);
  const Value epsilon = std::ldexp(1.0, 1 - significant_bits(norm.x.dtype()));
  const Val rstd =
      norm.inverse_deviation(mean_over(norm.x * norm.x, norm.axes),
                             a["eps"].is_given() ? a["eps"] : Argument("eps", epsilon));
  return {norm.finish(norm.x, {}, rstd, a), rstd};
}

void update_running(const Norm& norm, const Argument& running, Val statistic,
                    const Argument& momentum) {
  if (!running.is_given()) return;
  const Val share = convert(momentum.operand(), f64);
  const DType compute = norm.x.dtype();
  // Instance norm has one statistic for each sample.
  if (statistic.shape()[0] != 1) statistic = mean_over(statistic, {0});
  const Val blended =
      norm.parameter(running) * convert(1 - share, compute) + statistic * convert(share, compute);
  Trace::current().update(running.handle(), norm.as_parameter(blended, running));
}

Val running_statistic(const Norm& norm, const Argument& running) {
  if (!running.is_given()) running.refuse("a tensor, outside training");
  return norm.parameter(running);
}

/// Batch or instance norm. Outside training, the statistics that it returns are the running ones.
std::vector<Val> normalize_channels(const Norm& norm, const Arguments& a, bool is_training) {
  if (!is_training) {
    const Val mean = running_statistic(norm, a["running_mean"]);
    const Val rstd = norm.inverse_deviation(running_statistic(norm, a["running_var"]), a["eps"]);
    return {norm.finish((norm.x - mean) * rstd, a), mean, rstd};
  }
  const Moments moments(norm.x, norm.axes);
  if (moments.count == 1) {
    fail("training needs more than one value for each channel, but the input is {}",
         describe(norm.x.shape()));
  }
  // The statistics of an empty batch are NaN, and PyTorch leaves the running ones alone.
  if (!is_empty(norm.x.shape())) {
    update_running(norm, a["running_mean"], moments.mean, a["momentum"]);
    update_running(norm, a["running_var"], moments.variance(1), a["momentum"]);
  }
  return normalize(norm, moments, a);
}

Outcome define_native_batch_norm(const Arguments& a) {
  const Norm norm = Norm::channels(a, true);
  return with_flat_statistics(normalize_channels(norm, a, a["training"].flag()), norm);
}

Outcome define_native_group_norm(const Arguments& a) {
  const Norm norm = Norm::groups(a, a["group"]);
  return with_flat_statistics(normalize(norm, a), norm);
}

std::vector<Val> gradients_from_saved(const Norm& norm, const Arguments& a) {
  const Val mean = norm.saved(a["mean"]);
  return norm.gradients(a, mean, norm.saved(a["rstd"]));
}

Outcome define_rms_norm_backward(const Arguments& a) {
  const Norm norm = Norm::layer(a);
  return norm.gradients(a, {}, norm.saved(a["rstd"]));
}

Outcome define_batch_norm_backward(const Arguments& a) {
  const Norm norm = Norm::channels(a, true);
  if (a["train"].flag()) {
    const Val mean = norm.saved(a["save_mean"]);
    return norm.gradients(a, mean, norm.saved(a["save_invstd"]));
  }
  const Val centred = norm.x - running_statistic(norm, a["running_mean"]);
  const Val rstd = norm.inverse_deviation(running_statistic(norm, a["running_var"]), a["eps"]);
  const Val grad = norm.enter(a["grad_out"]), weight = norm.parameter(a["weight"]);
  return {norm.leave(grad * (weight ? rstd * weight : rstd)),
          norm.parameter_gradient(grad * (centred * rstd), a), norm.parameter_gradient(grad, a)};
}

Outcome define_instance_norm_backward(const Arguments& a) {
  const Norm norm = Norm::channels(a, false);
  const Moments moments(norm.x, norm.axes);
  return norm.gradients(a, moments.mean, norm.inverse_deviation(moments.variance(), a["eps"]));
}

}  // namespace

// ATen's `output_mask`, and its N, C and HxW, are accepted and not needed: results that nothing
// uses cost nothing, and the sizes are the input's.
OpRows normalization_ops() {
  return {
      {"layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-05)",
       [](const Arguments& a) { return normalize(Norm::layer(a), a)[0]; }},
      {"rms_norm(input, normalized_shape, weight=None, eps=None)",
       [](const Arguments& a) { return normalize_by_rms(a)[0]; }},
      {"batch_norm(input, running_mean, running_var, weight=None, bias=None, training=false, "
       "momentum=0.1, eps=1e-05)",
       [](const Arguments& a) {
         return normalize_channels(Norm::channels(a, true), a, a["training"].flag())[0];
       }},
      {"instance_norm(input, running_mean=None, running_var=None, weight=None, bias=None, "
       "use_input_stats=true, momentum=0.1, eps=1e-05)",
       [](const Arguments& a) {
         return normalize_channels(Norm::channels(a, false), a, a["use_input_stats"].flag())[0];
       }},
      {"group_norm(input, num_groups, weight=None, bias=None, eps=1e-05)",
       [](const Arguments& a) { return normalize(Norm::groups(a, a["num_groups"]), a)[0]; }},

      {"native_layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-05)",
       [](const Arguments& a) { return normalize(Norm::layer(a), a); }},
      {"_fused_rms_norm|native_rms_norm(input, normalized_shape, weight=None, eps=None)",
       normalize_by_rms},
      {"native_batch_norm(input, weight, bias, running_mean, running_var, training, momentum=0.1, "
       "eps=1e-05)",
       define_native_batch_norm},
      {"native_group_norm(input, weight, bias, N, C, HxW, group, eps=1e-05)",
       define_native_group_norm},

      {"native_layer_norm_backward|layer_norm_backward(grad_out, input, normalized_shape, mean, "
       "rstd, weight=None, bias=None, output_mask=None)",
       [](const Arguments& a) { return gradients_from_saved(Norm::layer(a), a); }},
      {"_fused_rms_norm_backward|rms_norm_backward(grad_out, input, normalized_shape, rstd, "
       "weight=None, output_mask=None)",
       define_rms_norm_backward},
      {"native_batch_norm_backward|batch_norm_backward(grad_out, input, weight, running_mean, "
       "running_var, save_mean, save_invstd, train=true, eps=1e-05, output_mask=None)",
       define_batch_norm_backward},
      {"native_group_norm_backward|group_norm_backward(grad_out, input, mean, rstd, weight, N, C, "
       "HxW, group, output_mask=None)",
       [](const Arguments& a) { return gradients_from_saved(Norm::groups(a, a["group"]), a); }},
      {"instance_norm_backward(grad_out, input, weight=None, eps=1e-05)",
       define_instance_norm_backward},
  };
}

}  // namespace polywell::frontend
