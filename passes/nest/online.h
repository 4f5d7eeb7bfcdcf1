#pragma once

#include "ir/nest/loop_nest.h"

namespace polywell::passes {

/// Frees sums over `row` from waiting for an earlier reduction, so that a row needs one sweep and
/// one exchange where it needed two. For any c that is constant along the row,
///
///     sum(exp(x - c))   is   s * exp(m - c)          with (m, s) from kExpSum of x
///     sum((x - c)^2)    is   q + n * (t / n - c)^2   with (t, q, n) from kMoments of x
///
/// and m and t also serve as the maximum and the sum of x. That covers softmax, logsumexp and
/// variance however they were written. With `fast`, the monoids use a GPU's Precision::Fast. Its
/// reciprocal is within an ulp; the error of its exp grows with the distance from the maximum, and
/// the terms shrink far faster.
ir::LoopNest use_online_forms(const ir::LoopNest& nest, ir::AxisSet row, bool fast);

}  // namespace polywell::passes
