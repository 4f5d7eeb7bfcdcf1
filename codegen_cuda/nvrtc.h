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
  /// The choice stands until one of these appears, goes or changes.
  std::vector<std::string> consulted_files;
};

/// Loads the file POLYWELL_NVRTC if that is set, else the first NVRTC that is found whose code the
/// driver loads, else any. If there is none, throws an Error that says how to get it.
const NvrtcInfo& nvrtc_info();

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
