#pragma once

#include "frontend/builder.h"
#include "frontend/gradient/gradient.h"

namespace polywell::frontend {

/// The gradient of a softmax's input, from that of its probabilities.
inline Val softmax_gradient(Val gradient, Val p, const AxisList& axes) {
  return p * (gradient - sum_over(gradient * p, axes));
}

/// In the form from which the compiler finds the online one.
struct Softmax {
  Softmax(Val x, AxisList over)
      : axes(std::move(over)),
        top(detach(max_over(x, axes))),
        shifted(x - top),
        weights(exp(shifted)),
        total(sum_over(weights, axes)) {}

  Val probabilities() const {
    return with_gradient(weights / total, shifted, [over = axes](Val gradient, Val p) {
      return softmax_gradient(gradient, p, over);
    });
  }
  Val logarithms() const { return shifted - log(total); }

  AxisList axes;
  Val top;  ///< No result depends on it, so no gradient flows through it.
  Val shifted, weights, total;
};

}  // namespace polywell::frontend
