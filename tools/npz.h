#pragma once

// NumPy's zip archive of .npy files.

#include "tools/formats.h"

namespace polywell::tools {

/// Stored or compressed.
ListedTensors list_npz(std::string_view bytes);

/// The members of the archive `old` are kept, unless a tensor takes their place.
std::string encode_npz(const NamedTensors& tensors, std::string_view old = {});

}  // namespace polywell::tools
