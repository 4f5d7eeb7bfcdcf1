#pragma once

#include <nvrtc.h>

#include "codegen_cuda/nvrtc.h"

namespace polywell::codegen_cuda {

#define POLYWELL_NVRTC_FUNCTIONS(X) \
  X(nvrtcVersion)                   \
  X(nvrtcGetNumSupportedArchs)      \
  X(nvrtcGetSupportedArchs)         \
  X(nvrtcGetErrorString)            \
  X(nvrtcCreateProgram)             \
  X(nvrtcDestroyProgram)            \
  X(nvrtcCompileProgram)            \
  X(nvrtcGetProgramLogSize)         \
  X(nvrtcGetProgramLog)             \
  X(nvrtcGetPTXSize)                \
  X(nvrtcGetPTX)                    \
  X(nvrtcGetCUBINSize)              \
  X(nvrtcGetCUBIN)

struct NvrtcLibrary {
  NvrtcInfo info;
  // NOLINTNEXTLINE(bugprone-macro-parentheses)
#define POLYWELL_MEMBER(name) decltype(&::name) name = nullptr;
  POLYWELL_NVRTC_FUNCTIONS(POLYWELL_MEMBER)
#undef POLYWELL_MEMBER
};

/// Finds and loads NVRTC as `nvrtc_info` describes. It stays loaded.
const NvrtcLibrary& nvrtc_library();

/// NVRTC opens its built-ins by name alone, which fails unless the loader knows their folder.
void preload_builtins(const NvrtcInfo& info);

}  // namespace polywell::codegen_cuda
