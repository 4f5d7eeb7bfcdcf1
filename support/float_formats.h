#pragma once

#include <cstdint>

#include "polywell/dtype.h"

namespace polywell {

/// The bits of the nearest value of a narrow float dtype, ties to even. As in PyTorch, overflow
/// gives infinity, or NaN in f8e4m3, which has none.
uint16_t encode_narrow(DType dtype, float value);

float decode_narrow(DType dtype, uint16_t bits);

}  // namespace polywell
