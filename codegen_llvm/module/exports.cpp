// The library's only visible symbol.

#include "codegen_llvm/module/module.h"

extern "C" {

const polywell::LlvmModule* polywell_llvm_module() {
  using namespace polywell::codegen_llvm;
  static const polywell::LlvmModule module = [] {
    polywell::LlvmModule started = start_llvm();
    started.compile = compile;
    started.load = load_object;
    return started;
  }();
  return &module;
}
}
