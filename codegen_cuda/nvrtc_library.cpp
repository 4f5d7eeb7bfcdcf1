#include "codegen_cuda/nvrtc_library.h"

#include <dlfcn.h>
#include <glob.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "support/error.h"
#include "support/log.h"

namespace polywell::codegen_cuda {
namespace {

constexpr const char* kFileNames[] = {"libnvrtc.so.13", "libnvrtc.so.12"};

std::string file_holding(const void* address) {
  Dl_info found;
  return dladdr(address, &found) != 0 ? found.dli_fname : "";
}

std::string folder_of(const std::string& file) { return file.substr(0, file.rfind('/') + 1); }

std::vector<std::string> matching(const std::string& pattern) {
  glob_t found{};
  glob(pattern.c_str(), 0, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

/// In the order of preference. The empty one stands for the loader's path.
std::vector<std::string> search_folders() {
  std::vector<std::string> folders;
  const auto add_toolkit = [&](const std::string& root) {
    folders.push_back(root + "/lib64/");
    folders.push_back(root + "/lib/");
  };
  const auto add_wheels = [&](const std::string& site_packages) {
    folders.push_back(site_packages + "/nvidia/cu13/lib/");
    folders.push_back(site_packages + "/nvidia/cuda_nvrtc/lib/");
  };
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* root = std::getenv(variable)) add_toolkit(root);
  }
  const std::string own_folder = folder_of(file_holding(kFileNames[0]));
  if (!own_folder.empty()) {
    add_wheels(own_folder + "..");
    add_wheels(own_folder + "../..");
  }
  folders.emplace_back();
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const char* root = std::getenv(variable);
    if (root == nullptr) continue;
    add_toolkit(root);
    for (const std::string& site : matching(std::string(root) + "/lib/python3*/site-packages")) {
      add_wheels(site);
    }
  }
  add_toolkit(POLYWELL_CUDA_ROOT);
  add_toolkit("/usr/local/cuda");
  add_toolkit("/opt/cuda");
  return folders;
}

void* loaded_nvrtc() {
  for (const char* name : kFileNames) {
    if (void* handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) return handle;
  }
  return nullptr;
}

void* open_nvrtc() {
  if (const char* path = std::getenv("POLYWELL_NVRTC"); path != nullptr && *path != '\0') {
    void* handle = dlopen(path, RTLD_LAZY);
    if (handle == nullptr) fail("POLYWELL_NVRTC names a file that does not load: {}", dlerror());
    return handle;
  }
  // One that the process already uses, as PyTorch's, is the most likely to suit the driver.
  if (void* handle = loaded_nvrtc()) return handle;
  for (const std::string& folder : search_folders()) {
    for (const char* name : kFileNames) {
      if (void* handle = dlopen((folder + name).c_str(), RTLD_LAZY)) return handle;
    }
  }
  fail(
      "NVRTC was not found, and compiling for a GPU needs it. Install a CUDA 12 or 13 toolkit and "
      "set CUDA_HOME, or run `pip install nvidia-cuda-nvrtc`, or set POLYWELL_NVRTC to the path of "
      "libnvrtc.so");
}

NvrtcLibrary load_nvrtc() {
  void* handle = open_nvrtc();
  const auto symbol = [&](const char* name) {
    void* address = dlsym(handle, name);
    if (address == nullptr) fail("this is not NVRTC 12 or later: {}", dlerror());
    return address;
  };
  NvrtcLibrary library;
#define POLYWELL_RESOLVE(name) \
  library.name = reinterpret_cast<decltype(library.name)>(symbol(#name));
  POLYWELL_NVRTC_FUNCTIONS(POLYWELL_RESOLVE)
#undef POLYWELL_RESOLVE

  NvrtcInfo& info = library.info;
  info.path = file_holding(symbol("nvrtcVersion"));
  library.nvrtcVersion(&info.major, &info.minor);
  if (info.major < 12) {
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

std::vector<std::string> nvrtc_search_files() {
  if (const char* path = std::getenv("POLYWELL_NVRTC"); path != nullptr && *path != '\0') {
    return {path};
  }
  if (loaded_nvrtc() != nullptr) return {};
  std::vector<std::string> folders = search_folders();
  const char* loader_path = std::getenv("LD_LIBRARY_PATH");
  std::istringstream list(loader_path != nullptr ? loader_path : "");
  for (std::string folder; std::getline(list, folder, ':');) folders.push_back(folder + "/");
  std::vector<std::string> files{"/etc/ld.so.cache"};
  for (const std::string& folder : folders) {
    for (const char* name : kFileNames) files.push_back(folder + name);
  }
  return files;
}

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
