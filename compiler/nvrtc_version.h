#pragma once

#include "compiler/cache/disk_cache.h"

namespace polywell::compiler {

/// 12010 for NVRTC 12.1. Loading NVRTC takes many times as long as a hit in the disk cache, so the
/// cache remembers the answer for as long as the files that decide it stay the same.
int nvrtc_version(const DiskCache& cache);

}  // namespace polywell::compiler
