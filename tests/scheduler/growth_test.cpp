// Graphs whose code once grew faster than they did. The planning benchmark has their times.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "benchmarks/graph_families.h"
#include "compiler/pipeline/pipeline.h"
#include "frontend/graph_file.h"
#include "tests/harness/harness.h"

namespace polywell::test {
namespace {

using benchmarks::Family;
using benchmarks::kFamilies;

/// The instructions of all kernels, and of the largest.
std::pair<size_t, size_t> code_of(const std::string& text) {
  const ir::Program program =
      compiler::make_program(frontend::GraphFile::parse(text).trace().graph, ir::cuda_target(90));
  std::pair<size_t, size_t> sizes;
  for (const ir::Kernel& kernel : program.kernels) {
    sizes = {sizes.first + kernel.values.size(), std::max(sizes.second, kernel.values.size())};
  }
  return sizes;
}

TEST(Growth, CodeGrowsNoFasterThanTheGraph) {
  for (const Family& family : kFamilies) {
    const auto [small, ignored] = code_of(family.text(family.size));
    const auto [large, largest_kernel] = code_of(family.text(10 * family.size));
    EXPECT_LE(large, 15 * small) << family.name;
    EXPECT_LE(largest_kernel, 6000) << family.name;
  }
}

TEST(Growth, EachFamilyIsRight) {
  for (const Family& family : kFamilies) {
    SCOPED_TRACE(family.name);
    check_text(family.text(family.size));
  }
}

TEST(LongGrowth, EachFamilyIsRightAtTenTimesTheSize) {
  for (const Family& family : kFamilies) {
    SCOPED_TRACE(family.name);
    check_text(family.text(10 * family.size));
  }
}

TEST(Growth, ChainsWhoseIndicesOutgrow64BitsAreCut) {
  const Family chains[] = {{"transposes", 40, "size A = 6\nsize B = 10\ninput t0: f32[A, B]\n",
                            "t{1} = reshape(transpose(t{0}, 0, 1), [A, B])\n", "output t{0}"},
                           {"wide steps", 8, "size N = 1000\ninput t0: f32[N]\n",
                            "t{1} = pad(t{0}, [0, 999 * N])[::1000]\n", "output t{0}"},
                           {"halvings", 80, "input t0: f32[64]\n",
                            "t{1} = pad(t{0}, [3, 61])[::2] + 1\n", "output t{0}"}};
  for (const Family& chain : chains) {
    EXPECT_FALSE(check_text(chain.text(chain.size)).cuts.empty()) << chain.name;
  }
}

TEST(Growth, ALargeLiteralIsATableInTheKernelThatReadsIt) {
  std::vector<int> numbers(100);
  for (int k = 0; k < 100; ++k) numbers[k] = k * k % 11;
  for (const char* dtype : {"f32", "bf16", "i64", "u8", "bool"}) {
    const Outcome outcome = check_text(fmt::format(R"(input i: i64[33] = randint(0, 100, [33])
input x: f32[5, 100]
t = tensor([{}], {})
a = index_select(t, 0, i)
b = x * t
c = pad(flip(t, [0])[3:], [2, 9])
output a, b, c)",
                                                   fmt::join(numbers, ", "), dtype));
    EXPECT_TRUE(outcome.cuts.empty()) << dtype;
  }
}

}  // namespace
}  // namespace polywell::test
