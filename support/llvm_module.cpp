#include "support/llvm_module.h"

#include "support/error.h"
#include "support/library.h"
#include "support/log.h"

namespace polywell {
namespace {

const LlvmModule& open_module() {
  const Library library = Library::bundled("libpolywell_llvm.so");
  const auto table = library ? library.find<const LlvmModule*()>("polywell_llvm_module") : nullptr;
  if (table == nullptr) {
    fail(
        "the CPU back end is missing ({}); build Polywell with LLVM 18 or later and "
        "POLYWELL_LLVM=ON",
        library.failure());
  }
  kCodegenLog.info("LLVM {} for {}", table()->version, table()->machine);
  return *table();
}

}  // namespace

const LlvmModule& llvm_module() {
  static const LlvmModule& module = open_module();
  return module;
}

}  // namespace polywell
