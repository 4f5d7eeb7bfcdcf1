#include "support/files.h"
#include "tests/compiler/scoped_settings.h"
#include "tests/runtime/arrays.h"

namespace polywell::test {
namespace {

TEST(Caches, OnlyALargeResultBypassesThemAndAtAnyAlignment) {
  constexpr int64_t kLarge = 8 << 20;
  const std::string folder = scratch_folder();
  const ScopedSettings dumping({.dump = "llvm", .dump_dir = folder, .cache = false});
  const Fusion twice = doubler();
  const Array memory(f32, {kLarge + 4}, Device::cpu());
  for (const int64_t length : {kLarge / 2, kLarge}) {
    const Array x = ramp({length}, 0, Device::cpu());
    const Floats expected = doubled(x);
    for (const int offset : {0, 4}) {
      const View y = window(memory, offset, {length}, {1});
      twice.run({x}, {y});
      EXPECT_TRUE(floats(y) == expected) << length << " at " << offset;
    }
    const std::string code = read_file(folder + "/twice_0.ll");
    EXPECT_THAT(code, HasSubstr("llvm.prefetch"));
    EXPECT_EQ(code.find("nontemporal") != std::string::npos, length == kLarge);
  }
}

}  // namespace
}  // namespace polywell::test
