#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include "codegen_llvm/module/module.h"
#include "polywell/error.h"

namespace polywell::codegen_llvm {
namespace {

// Kernels come vectorized and unrolled, so they need only tidying.
constexpr char kPasses[] =
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(loop-rotate,licm),loop(indvars),early-cse,adce,simplifycfg)";

template <class Handle, class Result>
auto owned(Handle* handle, Result (*dispose)(Handle*)) {
  return std::unique_ptr<Handle, Result (*)(Handle*)>(handle, dispose);
}

std::string take(char* message) {
  return message != nullptr ? owned(message, LLVMDisposeMessage).get() : "";
}

void check(LLVMErrorRef error, const std::string& action) {
  if (error == nullptr) return;
  const auto message = owned(LLVMGetErrorMessage(error), LLVMDisposeErrorMessage);
  throw Error("LLVM could not " + action + ": " + message.get());
}

struct Host {
  std::string triple = take(LLVMGetDefaultTargetTriple());
  std::string processor = take(LLVMGetHostCPUName());
  std::string features = take(LLVMGetHostCPUFeatures());

  bool has(const std::string& feature) const {
    return (features + ",").find("+" + feature + ",") != std::string::npos;
  }
};

const Host& host() {
  static const Host host;
  return host;
}

auto new_target_machine() {
  LLVMTargetRef target = nullptr;
  char* message = nullptr;
  if (LLVMGetTargetFromTriple(host().triple.c_str(), &target, &message) != 0) {
    throw Error("LLVM cannot compile for this machine: " + take(message));
  }
  return owned(LLVMCreateTargetMachine(target, host().triple.c_str(), host().processor.c_str(),
                                       host().features.c_str(), LLVMCodeGenLevelDefault,
                                       LLVMRelocPIC, LLVMCodeModelSmall),
               LLVMDisposeTargetMachine);
}

LLVMMemoryBufferRef buffer_of(const std::string& bytes) {
  return LLVMCreateMemoryBufferWithMemoryRangeCopy(bytes.data(), bytes.size(), "kernel");
}

auto parse(LLVMContextRef context, const std::string& text) {
  LLVMModuleRef parsed = nullptr;
  char* message = nullptr;
  if (LLVMParseIRInContext(context, buffer_of(text), &parsed, &message) != 0) {
    throw InternalError("LLVM cannot read a generated kernel: " + take(message));
  }
  auto module = owned(parsed, LLVMDisposeModule);
  const bool is_broken = LLVMVerifyModule(parsed, LLVMReturnStatusAction, &message) != 0;
  const std::string findings = take(message);
  if (is_broken) throw InternalError("a generated kernel is not valid LLVM IR: " + findings);
  return module;
}

}  // namespace

LlvmModule start_llvm() {
  LLVMInitializeNativeTarget();
  LLVMInitializeNativeAsmPrinter();
  unsigned major = 0;
  unsigned minor = 0;
  unsigned patch = 0;
  LLVMGetVersion(&major, &minor, &patch);
  return {
      .version = std::to_string(major) + "." + std::to_string(minor) + "." + std::to_string(patch),
      .machine = host().triple + " " + host().processor + " " + host().features,
      .vector_bytes = host().has("avx512bw") ? 64
                      : host().has("avx2")   ? 32
                                             : 16,
  };
}

std::string compile(const std::string& text, CodeForm form) {
  const auto machine = new_target_machine();
  const auto context = owned(LLVMContextCreate(), LLVMContextDispose);
  const auto layout = owned(LLVMCreateTargetDataLayout(machine.get()), LLVMDisposeTargetData);
  const auto module = parse(
      context.get(), "target datalayout = \"" + take(LLVMCopyStringRepOfTargetData(layout.get())) +
                         "\"\ntarget triple = \"" + host().triple + "\"\n" + text);

  const auto options = owned(LLVMCreatePassBuilderOptions(), LLVMDisposePassBuilderOptions);
  check(LLVMRunPasses(module.get(), kPasses, machine.get(), options.get()), "optimize a kernel");

  LLVMMemoryBufferRef code = nullptr;
  char* message = nullptr;
  if (LLVMTargetMachineEmitToMemoryBuffer(
          machine.get(), module.get(), form == CodeForm::Object ? LLVMObjectFile : LLVMAssemblyFile,
          &message, &code) != 0) {
    throw InternalError("LLVM could not compile a kernel: " + take(message));
  }
  const auto buffer = owned(code, LLVMDisposeMemoryBuffer);
  return {LLVMGetBufferStart(code), LLVMGetBufferSize(code)};
}

LoadedCode load_object(const std::string& object, const std::string& name,
                       const std::string& library) {
  // Each kernel has a JIT of its own, so that names may repeat and its memory goes with it.
  LLVMOrcLLJITRef jit = nullptr;
  check(LLVMOrcCreateLLJIT(&jit, nullptr), "start its JIT");
  LoadedCode code{
      .owner = {jit, [](LLVMOrcLLJITRef x) { LLVMConsumeError(LLVMOrcDisposeLLJIT(x)); }}};

  LLVMOrcDefinitionGeneratorRef symbols = nullptr;
  check(LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(&symbols, library.c_str(), 0, nullptr,
                                                          nullptr),
        "find the math library");
  LLVMOrcJITDylibRef linked = LLVMOrcLLJITGetMainJITDylib(jit);
  LLVMOrcJITDylibAddGenerator(linked, symbols);

  check(LLVMOrcLLJITAddObjectFile(jit, linked, buffer_of(object)), "load the kernel " + name);
  LLVMOrcExecutorAddress address = 0;
  check(LLVMOrcLLJITLookup(jit, &address, name.c_str()), "link the kernel " + name);
  code.entry = reinterpret_cast<CpuEntry>(address);
  return code;
}

}  // namespace polywell::codegen_llvm
