#pragma once

// NumPy's file of one array.

#include "formats/elements.h"

namespace polywell::formats {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Versions 1 to 3, in either byte order and either axis order.
HostTensor decode_npy(std::string_view bytes);

/// bf16 and fp8, which NumPy lacks, become f32.
std::string encode_npy(const HostTensor& tensor);

}  // namespace polywell::formats
