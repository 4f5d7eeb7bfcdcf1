#include "support/cuda_libraries.h"

#include <cuda.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>

#include "support/environment.h"
#include "support/library.h"
#include "support/python_installations.h"

namespace polywell {
namespace {

std::string file_name(const CudaLibrary& library, int major) {
  return fmt::format("lib{}.so.{}", library.name, major);
}

/// Asking does not start the driver, which would take long and forbid forking.
int cuda_of(const Library& driver) {
  constexpr int kVersionOfSignature = 2020;
  auto* find = driver.find<decltype(cuGetProcAddress)>("cuGetProcAddress_v2");
  void* get_version = nullptr;
  if (find != nullptr) find("cuDriverGetVersion", &get_version, kVersionOfSignature, 0, nullptr);
  int version = 0;
  if (get_version != nullptr) {
    reinterpret_cast<decltype(&cuDriverGetVersion)>(get_version)(&version);
  }
  return version / 1000 >= kOldestCuda ? std::min(version / 1000, kNewestCuda) : kNewestCuda;
}

/// Tries nothing more once a file is taken.
struct Search {
  const CudaLibrary& library;
  int newest;
  const std::function<bool(const std::string&)>& take;
  bool is_over = false;

  void try_file(const std::string& folder, int major) {
    is_over = is_over || take(folder + file_name(library, major));
  }

  void try_folder(const std::string& folder) {
    for (int major = newest; major >= kOldestCuda; --major) try_file(folder, major);
  }

  void try_toolkit(const std::string& root) {
    try_folder(root + "/lib64/");
    try_folder(root + "/lib/");
  }

  void try_wheels(const std::string& packages) {
    for (int major = newest; major >= kOldestCuda; --major) {
      const std::string folder =
          major == 12 ? std::string(library.cuda12_folder) : fmt::format("cu{}", major);
      try_file(fmt::format("{}/nvidia/{}/lib/", packages, folder), major);
    }
  }

  /// conda's own packages lie as in a toolkit.
  void try_python(const std::string& prefix) {
    try_toolkit(prefix);
    if (is_over) return;
    for (const std::string& packages : package_folders(prefix)) try_wheels(packages);
  }
};

}  // namespace

int cuda_of_driver() {
  static const int major = [] {
    const std::string name = "libcuda.so.1";
    const int real = cuda_of(Library({&name, 1}));
    if (variable("POLYWELL_SIM_DRIVER").empty()) return real;
    return std::min(real, cuda_of(Library::bundled("libpolywell_sim.so")));
  }();
  return major;
}

std::string remedy_for_old_driver() {
  return fmt::format(
      "code from NVRTC 13 needs NVIDIA's driver 580 or later. Update the driver, or compile with "
      "NVRTC 12, which `pip install nvidia-cuda-nvrtc-cu12` brings{}",
      variable("POLYWELL_NVRTC").empty() ? "" : ", and unset POLYWELL_NVRTC");
}

std::string loaded_copy(const CudaLibrary& library, int newest) {
  for (int major = newest; major >= kOldestCuda; --major) {
    std::string name = file_name(library, major);
    if (dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr) return name;
  }
  return "";
}

void search(const CudaLibrary& library, int newest,
            const std::function<bool(const std::string& file)>& take) {
  if (const std::string name = loaded_copy(library, newest); !name.empty() && take(name)) return;
  Search places{library, newest, take};
  for (const char* name : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const std::string root = variable(name); !root.empty()) places.try_toolkit(root);
  }
  if (const std::string folder = own_folder(); !folder.empty()) {
    places.try_wheels(folder + "..");
    places.try_wheels(folder + "../..");
  }
  places.try_folder("");
  for (const char* name : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const std::string prefix = variable(name); !prefix.empty()) places.try_python(prefix);
  }
  for (const char* root : {POLYWELL_CUDA_ROOT, "/usr/local/cuda", "/opt/cuda"}) {
    places.try_toolkit(root);
  }
  if (places.is_over) return;
  for (const std::string& prefix : python_prefixes_on_path()) places.try_python(prefix);
  for (const std::string& packages : shared_package_folders()) places.try_wheels(packages);
}

Fingerprint search_settings() {
  Hasher settings;
  settings.add(own_folder()).add(POLYWELL_CUDA_ROOT);
  for (const char* name : {"CUDA_HOME", "CUDA_PATH", "LD_LIBRARY_PATH", "VIRTUAL_ENV",
                           "CONDA_PREFIX", "PATH", "PYTHONPATH", "PYTHONUSERBASE", "HOME"}) {
    settings.add(variable(name));
  }
  return settings.finish();
}

}  // namespace polywell
