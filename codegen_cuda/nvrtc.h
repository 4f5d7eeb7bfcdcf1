#pragma once

// NVRTC, loaded on first use. Everything here may be called from several threads at once.

#include <string>
#include <string_view>
#include <vector>

namespace polywell::codegen_cuda {

struct NvrtcInfo {
  std::string path;
  int major = 0;
  int minor = 0;
  std::vector<int> architectures;  ///< Ascending; 90 for sm_90.
};

/// Loads NVRTC 12 or 13: the file POLYWELL_NVRTC if that is set, else the first that is found in
/// the process, CUDA_HOME, the loader's path, NVIDIA's wheels or the usual places of a toolkit.
/// If there is none, throws an Error that says how to get it.
const NvrtcInfo& nvrtc_info();

/// The files that decide which NVRTC `nvrtc_info` would load; none if the process has one already.
std::vector<std::string> nvrtc_search_files();

/// What ptxas reports of a kernel.
struct Resources {
  int registers = 0;
  int spill_bytes = 0;  ///< Stored and loaded.
  int static_shared_bytes = 0;
  int local_bytes = 0;
};

struct Binary {
  std::string ptx;
  /// Empty if the GPU is newer than NVRTC, so that its driver has to compile the PTX. `resources`
  /// are then those of the newest architecture that NVRTC knows.
  std::string cubin;
  Resources resources;
};

struct CompileOptions {
  int sm = 0;
  bool line_info = false;  ///< Lets Nsight show the source.
  std::string directory;   ///< Where line information says that KERNEL.cu lies.
};

/// Compiles `source`, which defines the kernel `name`. Throws an Error with NVRTC's messages if it
/// does not compile, or if NVRTC no longer supports the architecture.
Binary compile(std::string_view source, std::string_view name, const CompileOptions& options);

}  // namespace polywell::codegen_cuda
