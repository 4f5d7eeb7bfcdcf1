#include "codegen_cuda/nvrtc_library.h"

#include <dlfcn.h>

#include <algorithm>

#include "support/cuda_libraries.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/library.h"
#include "support/log.h"

namespace polywell::codegen_cuda {
namespace {

/// Adds every file that had a say to `consulted`.
void* open_nvrtc(std::vector<std::string>& consulted) {
  void* handle = nullptr;
  const auto open = [&](const std::string& file) {
    if (folder_of(file).empty()) {
      consulted.emplace_back("/etc/ld.so.cache");
      for (const std::string& folder : folders_in("LD_LIBRARY_PATH")) {
        consulted.push_back(fmt::format("{}/{}", folder, file));
      }
    } else {
      consulted.push_back(file);
    }
    handle = dlopen(file.c_str(), RTLD_LAZY);
    return handle != nullptr;
  };
  if (const std::string path = variable("POLYWELL_NVRTC"); !path.empty()) {
    if (!open(path)) fail("POLYWELL_NVRTC names a file that does not load: {}", dlerror());
    return handle;
  }
  // One that is too new for the driver still serves the simulator, and plans for other machines.
  for (int newest = cuda_of_driver(); newest <= kNewestCuda; ++newest) {
    search(kNvrtc, newest, open);
    if (handle != nullptr) return handle;
  }
  fail(
      "NVRTC was not found, and compiling for a GPU needs it. Run `pip install "
      "nvidia-cuda-nvrtc{}`, or install a CUDA {} toolkit and set CUDA_HOME, or set POLYWELL_NVRTC "
      "to the path of libnvrtc.so",
      cuda_of_driver() == 12 ? "-cu12" : "", cuda_of_driver());
}

NvrtcLibrary load_nvrtc() {
  NvrtcLibrary library;
  NvrtcInfo& info = library.info;
  void* handle = open_nvrtc(info.consulted_files);
  const auto symbol = [&](const char* name) {
    void* address = dlsym(handle, name);
    if (address == nullptr) fail("this is not NVRTC 12 or later: {}", dlerror());
    return address;
  };
#define POLYWELL_RESOLVE(name) \
  library.name = reinterpret_cast<decltype(library.name)>(symbol(#name));
  POLYWELL_NVRTC_FUNCTIONS(POLYWELL_RESOLVE)
#undef POLYWELL_RESOLVE

  info.path = file_holding(symbol("nvrtcVersion"));
  info.consulted_files.push_back(info.path);
  library.nvrtcVersion(&info.major, &info.minor);
  if (info.major < kOldestCuda) {
    fail("{} is NVRTC {}.{}; Polywell needs 12 or later", info.path, info.major, info.minor);
  }
  int count = 0;
  library.nvrtcGetNumSupportedArchs(&count);
  info.architectures.resize(count);
  library.nvrtcGetSupportedArchs(info.architectures.data());
  std::ranges::sort(info.architectures);
  kCodegenLog.info("NVRTC {}.{} from {}", info.major, info.minor, info.path);
  return library;
}

}  // namespace

const NvrtcLibrary& nvrtc_library() {
  static const NvrtcLibrary library = load_nvrtc();
  return library;
}

void preload_builtins(const NvrtcInfo& info) {
  const std::string path =
      fmt::format("{}libnvrtc-builtins.so.{}.{}", folder_of(info.path), info.major, info.minor);
  // If it is not there, NVRTC may still find it, and says so if it does not.
  dlopen(path.c_str(), RTLD_LAZY);
}

}  // namespace polywell::codegen_cuda
