// Softmax, the losses over it, and their gradients.

#include "frontend/softmax.h"
#include "frontend/op_table.h"
#include "support/error.h"

namespace polywell::frontend {
namespace {

AxisList one_axis(const Argument& dim, int rank) {
  const int axis = dim.axis(rank);
  return rank == 0 ? AxisList{} : AxisList{axis};
}

template <Val (Softmax::*kResult)() const>
Outcome define_softmax(const Arguments& a) {
  const Val x = a["input"].tensor();
  const DType dtype = a["dtype"].dtype_or(x.dtype());
  if (!is_floating(dtype)) fail("not defined for the dtype {}", name_of(dtype));
  const Softmax softmax(widen(convert(x, dtype)), one_axis(a["dim"], x.rank()));
  return convert((softmax.*kResult)(), dtype);
}

template <bool kIsLogarithm>
Outcome define_softmax_backward(const Arguments& a) {
  const Val given = a["grad_output"].float_tensor(), output = a["output"].float_tensor();
  if (!same_shape(given.shape(), output.shape())) a["output"].refuse("the shape of the gradient");
  const Val grad = widen(given), y = convert(output, grad.dtype());
  const AxisList axes = one_axis(a["dim"], y.rank());
  const Val result =
      kIsLogarithm ? grad - exp(y) * sum_over(grad, axes) : softmax_gradient(grad, y, axes);
  return convert(result, a["input_dtype"].dtype_or(given.dtype()));
}

/// A classification loss. Values per sample keep the class axis, with size 1.
class Classification {
 public:
  /// `input` stands for the argument of that name.
  Classification(const Arguments& a, Val input, double smoothing)
      : dtype_(input.dtype()),
        x_(widen(input)),
        axis_(x_.rank() > 1),
        reduction_(a["reduction"].choice({"mean", "sum", "none"})),
        smoothing_(smoothing) {
    if (x_.rank() == 0) a["input"].refuse("a tensor with an axis of classes");
    if (!(smoothing >= 0 && smoothing <= 1)) fail("label_smoothing must be from 0 to 1");
    if (a["weight"].is_given()) read_weights(a["weight"]);
    const Val target = a["target"].tensor();
    if (is_floating(target.dtype())) {
      read_probabilities(target);
    } else {
      read_labels(target, a["ignore_index"].extent());
    }
  }

  /// `x` holds log-probabilities already.
  Val negative_log_likelihood() const {
    if (!labels_) fail("the target must hold class indices");
    return finish(mask(-gather_along(x_, axis_, labels_) * label_weights_));
  }

  Val cross_entropy() const {
    const Softmax softmax(x_, {axis_});
    if (!labels_) return finish(-sum_over(softmax.logarithms() * shares_, {axis_}));
    // Picking the logit first keeps the gather away from the sweep over the row.
    const Val picked = gather_along(x_, axis_, labels_) - softmax.top - log(softmax.total);
    Val loss = -picked * label_weights_;
    if (smoothing_ > 0) {
      loss = (1 - smoothing_) * loss -
             even_share() * sum_over(weighted(softmax.logarithms()), {axis_});
    }
    return finish(mask(loss));
  }

 private:
  ir::Expr classes() const { return x_.shape()[axis_]; }
  ir::Shape sample_shape() const {
    ir::Shape shape = x_.shape();
    shape.erase(shape.begin() + axis_);
    return shape;
  }

  void read_weights(const Argument& argument) {
    const Val weights = argument.float_tensor();
    if (!same_shape(weights.shape(), {classes()})) {
      argument.refuse(fmt::format("one weight for each of {} classes", example(classes())));
    }
    weights_ = insert_axes(convert(weights, x_.dtype()), axis_range(1, x_.rank() - axis_));
  }

  void read_probabilities(Val target) {
    if (!same_shape(target.shape(), x_.shape())) {
      fail("a target of probabilities must have the input's shape {}, not {}", describe(x_.shape()),
           describe(target.shape()));
    }
    const Val given = convert(target, x_.dtype());
    shares_ = weighted(smoothing_ > 0 ? given * (1 - smoothing_) + even_share() : given);
  }

  void read_labels(Val target, const ir::Expr& ignored) {
    if (target.dtype() == boolean || !same_shape(target.shape(), sample_shape())) {
      fail("for the input {}, expected a target of integers {}, got {}{}", describe(x_.shape()),
           describe(sample_shape()), name_of(target.dtype()), describe(target.shape()));
    }
    const Val labels = insert_axes(convert(target, i64), {axis_});
    counts_ = labels != iota(ignored);
    labels_ = choose(counts_, labels, 0);
    label_weights_ = weights_ ? gather_along(broadcast(weights_, x_.shape()), axis_, labels_)
                              : constant(x_.dtype(), 1, labels.shape());
  }

  Val weighted(Val per_class) const { return weights_ ? per_class * weights_ : per_class; }
  Val mask(Val x) const { return choose(counts_, x, 0); }
  Val even_share() const { return convert(smoothing_ / convert(iota(classes()), f64), x_.dtype()); }
  static Val total(Val x) {
    const AxisList axes = axis_range(0, x.rank());
    return drop_axes(sum_over(x, axes), axes);
  }
  Val divisor() const {
    if (labels_) return total(mask(label_weights_));
    return convert(iota(ir::product(sample_shape())), x_.dtype());
  }

  Val finish(Val losses) const {
    if (reduction_ == "none") return convert(drop_axes(losses, {axis_}), dtype_);
    return convert(reduction_ == "sum" ? total(losses) : total(losses) / divisor(), dtype_);
  }

  DType dtype_;
  Val x_;
  int axis_;
  std::string_view reduction_;
  double smoothing_;
  Val weights_;
  Val shares_;  ///< Of each class in a sample's loss, where the target holds probabilities.
  Val labels_, label_weights_, counts_;  ///< Where it holds indices; `counts_` is "not ignored".
};

/// PyTorch keeps these two only for old callers; here they hold the later parameters' positions.
void refuse_legacy_parameters(const Arguments& a) {
  if (a["size_average"].is_given() || a["reduce"].is_given()) {
    fail("'size_average' and 'reduce' are not supported; use 'reduction'");
  }
}

Outcome define_cross_entropy(const Arguments& a) {
  refuse_legacy_parameters(a);
  return Classification(a, a["input"].float_tensor(), a["label_smoothing"].real()).cross_entropy();
}

Outcome define_nll_loss(const Arguments& a) {
  refuse_legacy_parameters(a);
  return Classification(a, a["input"].float_tensor(), 0).negative_log_likelihood();
}

Outcome define_cross_entropy_backward(const Arguments& a) {
  const Val input = a["input"].float_tensor(), gradient = a["grad_output"].float_tensor();
  const auto loss_of = [&](Val x) {
    const Val loss = Classification(a, x, a["label_smoothing"].real()).cross_entropy();
    if (!same_shape(gradient.shape(), loss.shape()))
      a["grad_output"].refuse("the shape of the loss");
    return loss;
  };
  return convert(gradient_through(loss_of, widen(input), gradient), input.dtype());
}

}  // namespace

OpRows softmax_ops() {
  return {
      {"softmax(input, dim, dtype=None)", define_softmax<&Softmax::probabilities>},
      {"log_softmax(input, dim, dtype=None)", define_softmax<&Softmax::logarithms>},
      {"_softmax_backward_data|softmax_backward(grad_output, output, dim, input_dtype=None)",
       define_softmax_backward<false>},
      {"_log_softmax_backward_data|log_softmax_backward(grad_output, output, dim, "
       "input_dtype=None)",
       define_softmax_backward<true>},
      {"cross_entropy(input, target, weight=None, size_average=None, ignore_index=-100, "
       "reduce=None, reduction='mean', label_smoothing=0.0)",
       define_cross_entropy},
      {"nll_loss(input, target, weight=None, size_average=None, ignore_index=-100, reduce=None, "
       "reduction='mean')",
       define_nll_loss},
      {"cross_entropy_backward(grad_output, input, target, weight=None, ignore_index=-100, "
       "reduction='mean', label_smoothing=0.0)",
       define_cross_entropy_backward},
  };
}

}  // namespace polywell::frontend
