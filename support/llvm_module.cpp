#include "support/llvm_module.h"

#include <dlfcn.h>

#include "support/error.h"
#include "support/log.h"

namespace polywell {
namespace {

constexpr char kModuleFile[] = "libpolywell_llvm.so";

const LlvmModule& open_module() {
  Dl_info self{};
  dladdr(kModuleFile, &self);
  const std::string path = self.dli_fname != nullptr ? self.dli_fname : "";
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  std::string reasons;
  // Beside this code, as seen from a program that holds it, and on the loader's path.
  for (const std::string& place : {folder, folder + "../lib/", std::string()}) {
    void* handle = dlopen((place + kModuleFile).c_str(), RTLD_LAZY | RTLD_LOCAL);
    void* function = handle != nullptr ? dlsym(handle, "polywell_llvm_module") : nullptr;
    if (function == nullptr) {
      if (reasons.empty()) reasons = dlerror();
      continue;
    }
    const LlvmModule& module = *reinterpret_cast<const LlvmModule* (*)()>(function)();
    kCodegenLog.info("LLVM {} from {}{}", module.version, place, kModuleFile);
    return module;
  }
  fail(
      "the CPU back end is missing ({}); build Polywell with LLVM 18 or later and POLYWELL_LLVM=ON",
      reasons);
}

}  // namespace

const LlvmModule& llvm_module() {
  static const LlvmModule& module = open_module();
  return module;
}

}  // namespace polywell
