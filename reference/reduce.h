#pragma once

#include <functional>

#include "ir/graph/graph.h"
#include "reference/elements.h"

namespace polywell::reference {

/// Gives a tensor's elements at the row-major positions from `first` on; at most a block.
using Reader = std::function<void(int64_t first, std::span<Element> out)>;

/// Folds, in row-major order, a tensor of this dtype and these sizes.
HostTensor reduce(const ir::Reduce& reduction, DType dtype, const std::vector<int64_t>& sizes,
                  const Reader& read);

/// [B, M, K] times [B, K, N], summed in f64.
HostTensor matrix_product(const HostView& left, const HostView& right);

}  // namespace polywell::reference
