#include "compiler/cache/plan_cache.h"
#include "support/files.h"
#include "tests/compiler/scoped_settings.h"
#include "tests/runtime/arrays.h"

namespace polywell::test {
namespace {

std::string kernel_of(const Fusion& fusion) {
  return fusion.compile({spec(f32, {4})}, Target("sm_90")).launches({spec(f32, {4})}).at(0).name;
}

std::string stderr_of(const std::function<void()>& action) {
  testing::internal::CaptureStderr();
  action();
  return testing::internal::GetCapturedStderr();
}

TEST(Dump, WritesEveryStageOnAMissAndOnAHit) {
  const std::string cache = scratch_folder();
  for (int run = 0; run < 2; ++run) {
    const std::string folder = scratch_folder() + "/new/";
    const ScopedSettings scope({.dump = "all", .dump_dir = folder, .cache_dir = cache});
    std::string kernel;
    const std::string warnings = stderr_of([&] { kernel = kernel_of(doubler()); });
    const std::pair<std::string, std::string> files[] = {
        {"twice.traced.pw", "output y"}, {"twice.graph", "mul"},
        {"twice.groups", "writes: y"},   {"twice.schedule", kernel},
        {"twice.launch", "1 blocks"},    {kernel + ".kernel_ir", "store"},
        {kernel + ".cu", "arrays.h"},    {kernel + ".ptx", ".entry"},
        {kernel + ".cubin", "ELF"}};
    for (const auto& [name, words] : files)
      EXPECT_THAT(read_file(folder + name), HasSubstr(words)) << name;
    EXPECT_NE(file_exists(folder + kernel + ".sass"),
              warnings.find("nvdisasm") != std::string::npos);
    EXPECT_EQ(cache_status().plans, 1);
  }
}

TEST(Dump, KeepsNamesAsText) {
  const std::string folder = scratch_folder();
  const ScopedSettings scope({.dump = "launch", .dump_dir = folder + "/dump"});
  const Fusion fusion([](const Tensor& x) { return x * 2; }, {.name = "../a\"b\\"});
  const Plan plan = fusion.compile({spec(f32, {4})}, Target("sm_90"));
  EXPECT_TRUE(file_exists(folder + "/dump/___a_b_.launch"));
  EXPECT_THAT(plan.explain({spec(f32, {4})}).dot, testing::StartsWith(R"(digraph "../a\"b\\" {)"));
}

TEST(Dump, HasLineInformationOnRequest) {
  const std::string folder = scratch_folder();
  const ScopedSettings scope({.dump = "ptx", .dump_dir = folder});
  for (const bool line_info : {false, true}) {
    const std::string kernel =
        kernel_of(Fusion([](const Tensor& x) { return x * 2; }, {.line_info = line_info}));
    EXPECT_EQ(read_file(folder + "/" + kernel + ".ptx").find(kernel + ".cu") != std::string::npos,
              line_info);
  }
}

TEST(Override, ReplacesAKernelAndStaysOutOfTheCache) {
  const auto times = [](int factor) {
    return Fusion([factor](const Tensor& x) { return x * factor; });
  };
  const std::string cache = scratch_folder();
  const Array x = ramp({4}, 0, Device::simulator());
  const auto run = [&](const Settings& temporary, int factor) {
    const ScopedSettings scope(temporary);
    return floats(times(factor)({x})[0])[1];
  };
  EXPECT_EQ(run({.cache_dir = cache}, 5), 5);
  for (const char* stage : {"cuda", "ptx"}) {
    const std::string edited = scratch_folder();
    run({.dump = stage, .dump_dir = edited, .cache_dir = cache}, 3);
    EXPECT_THAT(
        stderr_of([&] { EXPECT_EQ(run({.override_dir = edited, .cache_dir = cache}, 5), 3); }),
        HasSubstr("in place of the generated kernel"));
    EXPECT_EQ(run({.cache_dir = cache}, 5), 5);
  }
  const std::string broken = scratch_folder();
  replace_file(broken + "/" + kernel_of(times(5)) + ".cu", "not_cuda_at_all;");
  EXPECT_THAT(refusal([&] { run({.override_dir = broken}, 5); }), HasSubstr("not_cuda_at_all"));
}

TEST(Log, LevelsChangePerComponentAtRunTime) {
  const auto log_with = [](const char* levels) {
    set_log_levels(levels);
    return stderr_of([] { kernel_of(doubler()); });
  };
  EXPECT_THAT(log_with("compile=info"), HasSubstr("[compile] twice for sm_90"));
  EXPECT_THAT(log_with("compile=off, debug"),
              AllOf(HasSubstr("[cache]"), testing::Not(HasSubstr("[compile]"))));
  EXPECT_EQ(log_with(""), "");
}

TEST(Reproducer, IsAGraphFileThatAnInternalErrorNames) {
  const std::string folder = scratch_folder();
  const ScopedSettings scope({.dump_dir = folder});
  const auto faulty_tracer = [](std::span<const Argument>) {
    const frontend::Parameter x{.sizes = {4}};
    frontend::TracedGraph traced = frontend::trace([](const Tensor& t) { return t * 2; }, {&x, 1});
    traced.graph.nodes[traced.graph.outputs[0].node].operands.pop_back();
    return traced;
  };
  const Fusion fusion(
      std::make_shared<compiler::PlanCache>(compiler::Source{faulty_tracer, {.name = "odd"}}));
  const std::string path = folder + "/odd_reproducer.pw";
  EXPECT_THAT([&] { kernel_of(fusion); }, testing::ThrowsMessage<InternalError>(HasSubstr(path)));
  EXPECT_EQ(floats(Fusion::load(path)({ramp({4})})[0]), (Floats{0, 2, 4, 6}));
}

}  // namespace
}  // namespace polywell::test
