#pragma once

#include "formats/elements.h"

namespace polywell::tools {

using namespace formats;  // The command speaks of tensors in their terms throughout.

}  // namespace polywell::tools
