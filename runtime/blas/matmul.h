#pragma once

#include "polywell/plan.h"

namespace polywell::runtime {

/// The external function "polywell.matmul": strided [B, M, K] x [B, K, N] -> row-major [B, M, N].
void matmul(const ExternalCall& call);

}  // namespace polywell::runtime
