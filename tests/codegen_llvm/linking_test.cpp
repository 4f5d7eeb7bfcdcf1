// What a saved plan for the CPU goes through without LLVM.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "polywell/error.h"
#include "runtime/cpu/linker.h"
#include "runtime/cpu/processor.h"

namespace polywell::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::string calling(const std::string& function) {
  return llvm_module().compile(
      "@half = private constant double 0.5\ndeclare double @" + function +
          "(double)\ndefine void @kernel(ptr %x, ptr %s, i64 %a, i64 %b) {\n"
          "%h = load volatile double, ptr @half\n%y = call double @" +
          function + "(double %h)\nstore double %y, ptr %x\nret void\n}",
      CodeForm::Object);
}

TEST(Linking, FindsConstantsAndTheFunctionsOfBothLibraries) {
  for (const auto& [function, expected] :
       {std::pair("erf", 0.5204998778), {"polywell_erfinv", 0.4769362762}}) {
    double y = 0;
    runtime::link_kernel(calling(function), "kernel").entry(&y, nullptr, 0, 1);
    EXPECT_NEAR(y, expected, 1e-9) << function;
  }
}

TEST(Linking, NamesWhatIsWrongWithAnObject) {
  const auto fails = [](const std::string& object, const std::string& name, const char* words) {
    EXPECT_THAT([&] { runtime::link_kernel(object, name); },
                ThrowsMessage<Error>(HasSubstr(words)));
  };
  const std::string good = calling("erf");
  fails(calling("no_such_function"), "kernel", "calls no_such_function");
  fails(good, "other", "no function of that name");
  fails(good.substr(0, good.size() / 2), "kernel", "truncated");
  fails(std::string(200, 'x'), "kernel", "no object file");
}

TEST(Linking, TheProcessorAgreesWithLlvmOnEveryFeature) {
  const std::string& machine = llvm_module().machine;
  EXPECT_EQ(runtime::objection_to_machine(machine), "");
  int lacking = 0;
  for (const char* feature :
       {"avx512f", "avx512bf16", "avxvnni", "xop", "fma4", "sse4a", "future"}) {
    if ((machine + ",").find("+" + std::string(feature) + ",") != std::string::npos) continue;
    ++lacking;
    EXPECT_THAT(runtime::objection_to_machine(machine + ",+" + feature), HasSubstr(feature));
  }
  EXPECT_GT(lacking, 1);
  EXPECT_THAT(runtime::objection_to_machine("aarch64-linux-gnu generic +neon"),
              HasSubstr("aarch64"));
}

}  // namespace
}  // namespace polywell::test
