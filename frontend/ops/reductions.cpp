// Reductions over any set of axes.

#include <algorithm>
#include <limits>

#include "frontend/gradient/gradient.h"
#include "frontend/promotion.h"
#include "support/error.h"

namespace polywell::frontend {
namespace {

using ir::Combiner;

/// The parameters that all reductions share.
struct Reduction {
  Reduction(Val input, const Argument& dim, bool keeps)
      : x(input), axes(dim.axes(x.rank())), keeps_axes(keeps) {
    if (axes.empty()) axes = axis_range(0, x.rank());
    std::ranges::sort(axes);
  }
  explicit Reduction(const Arguments& a)
      : Reduction(a["input"].tensor(), a["dim"], a["keepdim"].flag()) {}

  Val finish(Val result, DType dtype) const {
    return convert(keeps_axes ? result : drop_axes(result, axes), dtype);
  }

  Val x;
  AxisList axes;
  bool keeps_axes;
};

template <Combiner kCombiner>
Outcome define_accumulation(const Arguments& a) {
  const Reduction over(a);
  const DType dtype = a["dtype"].dtype_or(is_floating(over.x.dtype()) ? over.x.dtype() : i64);
  const Val x = widen(convert(over.x, dtype));
  if (dtype != boolean) return over.finish(reduce(kCombiner, x, over.axes), dtype);
  const Combiner logical = kCombiner == Combiner::Sum ? Combiner::Max : Combiner::Min;
  return over.finish(reduce(logical, x, over.axes), dtype);
}

Outcome define_mean(const Arguments& a) {
  const Reduction over(a);
  const DType dtype = a["dtype"].dtype_or(over.x.dtype());
  if (!is_floating(dtype)) fail("not defined for the dtype {}; cast to a float", name_of(dtype));
  return over.finish(mean_over(convert(over.x, compute_dtype(dtype)), over.axes), dtype);
}

Val extreme(Combiner combiner, const Reduction& over) {
  if (count_over(over.x, over.axes) == 0) {
    fail("an empty axis of the shape {} has no extreme element", describe(over.x.shape()));
  }
  const bool finds_position = combiner == Combiner::ArgMax || combiner == Combiner::ArgMin;
  const Val x = finds_position && over.x.dtype() == boolean ? convert(over.x, u8) : widen(over.x);
  return over.finish(reduce(combiner, x, over.axes), finds_position ? i64 : over.x.dtype());
}

template <Combiner kCombiner>
Outcome define_extreme(const Arguments& a) {
  return extreme(kCombiner, Reduction(a));
}

/// torch.max: of all elements, with its positions along an axis, or of two tensors.
template <Combiner kValue, Combiner kPosition, ir::ScalarOp kPairwise>
Outcome define_extreme_with_position(const Arguments& a) {
  const Argument dim = a["dim"];
  if (dim.value().as<Tensor>() != nullptr) {
    const Promoted x(Rule::Select, {a["input"].operand(), dim.operand()});
    return x.finish(map(kPairwise, x[0], x[1]));
  }
  if (dim.is_list()) dim.refuse("one axis");
  const Reduction over(a);
  const Val value = extreme(kValue, over);
  if (!dim.is_given()) {
    // Unlike in amax, NaN counts as a tie with itself.
    return with_gradient(value, over.x, [over](Val gradient, Val result) {
      const Val x = widen(over.x), wins = convert((x == widen(result)) | (x != x), x.dtype());
      return widen(gradient) / sum_over(wins, over.axes) * wins;
    });
  }
  const Val position = extreme(kPosition, over);
  if (over.axes.empty()) return {value, position};
  const auto at_position = [=] {
    const Val kept = over.keeps_axes ? position : insert_axes(position, over.axes);
    return over.finish(gather_along(over.x, over.axes[0], kept, ir::Bounds::Trusted),
                       value.dtype());
  };
  return {differentiated_as(value, at_position), position};
}

template <Combiner kCombiner>
Outcome define_quantifier(const Arguments& a) {
  Reduction over(a);
  // Unlike the other reductions, these take an empty list to mean no axes.
  if (a["dim"].is_list() && a["dim"].items().empty()) over.axes.clear();
  return over.finish(reduce(kCombiner, convert(over.x, boolean), over.axes),
                     over.x.dtype() == u8 ? u8 : boolean);
}

Outcome define_logsumexp(const Arguments& a) {
  const Reduction over(a);
  const DType dtype = is_floating(over.x.dtype()) ? over.x.dtype() : f32;
  const Val x = convert(over.x, compute_dtype(dtype));
  const Val top = detach(max_over(x, over.axes));
  const Val shift = choose(abs(top) == std::numeric_limits<double>::infinity(), 0, top);
  return over.finish(log(sum_over(exp(x - shift), over.axes)) + shift, dtype);
}

/// Where all elements are equal its gradient is 0, and not 0 / 0.
Val deviation_from(Val variance) {
  return with_gradient(sqrt(variance), variance,
                       [](Val gradient, Val y) { return choose(y == 0, 0, gradient / (2 * y)); });
}

/// The variance or the standard deviation, and the mean.
std::vector<Val> spread_and_mean(const Arguments& a, bool takes_root) {
  // var(input, unbiased) leaves out the axes.
  const Value none;
  const bool is_shifted = a["dim"].value().as<bool>() != nullptr;
  const Argument unbiased = a[is_shifted ? "dim" : "unbiased"];
  if (unbiased.is_given() && a["correction"].is_given()) {
    fail("'unbiased' and 'correction' cannot both be given");
  }
  double correction = a["correction"].is_given() ? a["correction"].real() : 1;
  if (unbiased.is_given()) correction = unbiased.flag();

  const Reduction over(a["input"].float_tensor(), is_shifted ? Argument("dim", none) : a["dim"],
                       a["keepdim"].flag());
  const Moments moments(widen(over.x), over.axes);
  const Val variance = moments.variance(correction);
  return {over.finish(takes_root ? deviation_from(variance) : variance, over.x.dtype()),
          over.finish(moments.mean, over.x.dtype())};
}

}  // namespace

OpRows reduction_ops() {
  using enum Combiner;
  return {
      {"sum(input, dim=None, keepdim=false, dtype=None)", define_accumulation<Sum>},
      {"prod(input, dim=None, keepdim=false, dtype=None)", define_accumulation<Product>},
      {"mean(input, dim=None, keepdim=false, dtype=None)", define_mean},
      {"amax(input, dim=None, keepdim=false)", define_extreme<Max>},
      {"amin(input, dim=None, keepdim=false)", define_extreme<Min>},
      {"argmax(input, dim=None, keepdim=false)", define_extreme<ArgMax>},
      {"argmin(input, dim=None, keepdim=false)", define_extreme<ArgMin>},
      {"max(input, dim=None, keepdim=false)",
       define_extreme_with_position<Max, ArgMax, ir::ScalarOp::Max>},
      {"min(input, dim=None, keepdim=false)",
       define_extreme_with_position<Min, ArgMin, ir::ScalarOp::Min>},
      {"any(input, dim=None, keepdim=false)", define_quantifier<Max>},
      {"all(input, dim=None, keepdim=false)", define_quantifier<Min>},
      {"logsumexp(input, dim, keepdim=false)", define_logsumexp},
      {"var(input, dim=None, unbiased=None, keepdim=false, correction=None)",
       [](const Arguments& a) { return spread_and_mean(a, false)[0]; }},
      {"std(input, dim=None, unbiased=None, keepdim=false, correction=None)",
       [](const Arguments& a) { return spread_and_mean(a, true)[0]; }},
      {"var_mean(input, dim=None, unbiased=None, keepdim=false, correction=None)",
       [](const Arguments& a) { return spread_and_mean(a, false); }},
      {"std_mean(input, dim=None, unbiased=None, keepdim=false, correction=None)",
       [](const Arguments& a) { return spread_and_mean(a, true); }},
  };
}

}  // namespace polywell::frontend
