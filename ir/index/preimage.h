#pragma once

// The inverse of an index map: which elements of a view read a given element j of its source.
//
//     view           index             elements that read j
//     x[1::2]        2 * i + 1         i = j / 2, where j is odd
//     repeat         i % n             i = j + n * t, for each t
//     windows of 3   i + t             i = j - t, for each t, where that is a window
//     reflection     max(i - 2, 2 - i) i = j + 2; and i = 2 - j, where j > 0
//
// A t is a *choice*, and the reflection has two *cases*.

#include <vector>

#include "ir/index/shape.h"
#include "ir/index/sizes.h"

namespace polywell::ir {

/// One case. Its expressions are over the source's axes, and after them one axis for each choice.
struct Preimage {
  Shape choices;
  Index element;            ///< Of the view.
  std::vector<Expr> valid;  ///< It is one only where all of these are >= 0.
};

/// Among them they give once each element of the view that meets `valid`. Neither shape is empty of
/// elements. What cannot be solved for becomes a choice, so any map has an answer.
std::vector<Preimage> preimages(const Shape& view, const Index& index,
                                const std::vector<Expr>& valid, const Shape& source, Sizes& sizes);

}  // namespace polywell::ir
