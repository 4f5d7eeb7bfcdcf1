#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/index/expr.h"

namespace polywell::ir {

using Shape = std::vector<Expr>;

/// A position in a tensor: one expression per axis.
using Index = std::vector<Expr>;

Expr product(std::span<const Expr> factors);
std::vector<Expr> row_major_strides(std::span<const Expr> shape);
Expr dot(std::span<const Expr> index, std::span<const Expr> strides);

/// One axis variable for each extent: the index of a tensor's own elements.
Index identity_index(std::span<const Expr> shape);

/// `inner`, with `outer[k]` in place of each axis k.
Index composed(const Index& inner, std::span<const Expr> outer);

/// Between an index and its position in row-major order. The shape must not be empty of elements.
Expr flatten(std::span<const Expr> index, std::span<const Expr> shape);
Index unflatten(const Expr& position, std::span<const Expr> shape);

/// "[N, 2 * H]".
std::string to_string(std::span<const Expr> list);

}  // namespace polywell::ir
