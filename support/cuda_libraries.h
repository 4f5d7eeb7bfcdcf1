#pragma once

// Where NVIDIA's libraries are, and which of them the machine's driver can work with.

#include <functional>
#include <string>
#include <string_view>

#include "support/hash.h"

namespace polywell {

inline constexpr int kOldestCuda = 12;
inline constexpr int kNewestCuda = 13;

struct CudaLibrary {
  std::string_view name;           ///< "nvrtc" for libnvrtc.so.13.
  std::string_view cuda12_folder;  ///< Under nvidia/, in a wheel. CUDA 13's all share cu13.
};

inline constexpr CudaLibrary kNvrtc{"nvrtc", "cuda_nvrtc"};
inline constexpr CudaLibrary kCublas{"cublas", "cublas"};

/// The newest major version of CUDA whose code the driver loads; kNewestCuda without a driver.
int cuda_of_driver();

/// Why a driver for CUDA 12 refuses a kernel, and what its user can do.
std::string remedy_for_old_driver();

/// The name of a copy for CUDA `newest` or earlier that the process has loaded, or empty.
std::string loaded_copy(const CudaLibrary& library, int newest);

/// Offers `take` each file that might be the library for CUDA `newest` or earlier, in the order of
/// docs/generated-cuda.md, until it returns true. A name alone stands for the loader's path.
void search(const CudaLibrary& library, int newest,
            const std::function<bool(const std::string& file)>& take);

/// All that `search` goes by, apart from the file system.
Fingerprint search_settings();

}  // namespace polywell
