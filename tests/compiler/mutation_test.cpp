// The suite can fail: each of these takes one safeguard out of correct code, and sees it caught.

#include <regex>

#include "runtime/plan/executable.h"
#include "support/files.h"
#include "tests/compiler/scoped_settings.h"
#include "tests/runtime/arrays.h"

namespace polywell::test {
namespace {

/// What goes wrong on a simulated GPU of its own, since a fault spoils one for good.
std::string fault_of(const Fusion& fusion, const Dims& sizes) {
  const Device device = Device::add_simulator("sm_90");
  return refusal([&] {
    fusion({ramp(sizes, 0, device)});
    device.synchronize();
  });
}

struct Mutation {
  std::string name;
  std::string expression;
  Dims sizes;
  std::string safeguard;  ///< A pattern in the generated CUDA.
  std::string replacement;
  std::string fault;
};

void PrintTo(const Mutation& mutation, std::ostream* out) { *out << mutation.name; }

const Mutation kMutations[] = {
    {"Barrier", "softmax(x, 1)", {3, 4096}, R"(__syncthreads\(\);)", "", "shared memory"},
    {"Mask", "x * 2", {3, 1000}, R"((const bool mask\w*) = [^;]*;)", "$1 = true;", "out of bounds"},
    {"Fence", "sum(x)", {3, 40000}, R"(atom\.acq_rel)", "atom.relaxed", "race on global memory"},
    {"WaitForCopies", "softmax(x, 1)", {3, 131072}, R"(wait_for_copies<0>\(\);)", "", "cp.async"},
};

class Without : public testing::TestWithParam<Mutation> {};

TEST_P(Without, AKernelFaults) {
  const Mutation& mutation = GetParam();
  const auto fusion = [&] {
    return Fusion::parse("size N = 2\nsize H = 2\ninput x: f32[N, H]\ny = " + mutation.expression +
                         "\noutput y\n");
  };
  const std::string folder = scratch_folder();
  std::string path;
  {
    const ScopedSettings dumping({.dump = "cuda", .dump_dir = folder, .cache = false});
    const Fusion intact = fusion();
    ASSERT_EQ(fault_of(intact, mutation.sizes), "no error");
    const View x = spec(f32, mutation.sizes);
    path = folder + "/" + intact.compile({x}, Target("sm_90")).launches({x}).at(0).name + ".cu";
  }
  replace_file(path, std::regex_replace(read_file(path), std::regex(mutation.safeguard),
                                        mutation.replacement));
  const ScopedSettings overriding({.override_dir = folder, .cache = false});
  EXPECT_THAT(fault_of(fusion(), mutation.sizes), HasSubstr(mutation.fault));
}

INSTANTIATE_TEST_SUITE_P(Safeguards, Without, testing::ValuesIn(kMutations),
                         testing::PrintToStringParamName());

TEST(WithoutAnAlignmentGuard, AKernelFaults) {
  const Device device = Device::add_simulator("sm_90");
  const Array memory = ramp({65}, 0, device);
  const View shifted = window(memory, 1, {64}, {1});
  const Plan intact = doubler().compile({spec(f32, {64})}, Target("sm_90"));
  EXPECT_THAT(refusal([&] { intact({shifted}); }), HasSubstr("but the plan needs 16"));

  runtime::PlanData data = intact.executable().data();
  data.programs[0].parameters[0].alignment = 4;
  const Plan unguarded(std::make_shared<runtime::Executable>(std::move(data), Provenance()));
  EXPECT_THAT(refusal([&] { floats(unguarded({shifted})[0]); }), HasSubstr("misaligned"));
}

}  // namespace
}  // namespace polywell::test
