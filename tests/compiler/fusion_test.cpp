#include <atomic>
#include <latch>

#include "compiler/cache/plan_cache.h"
#include "runtime/plan/executable.h"
#include "tests/compiler/scoped_settings.h"
#include "tests/runtime/arrays.h"

namespace polywell::test {
namespace {

TEST(Fusion, ServesTenThousandRowCountsWithFewVariants) {
  const Fusion fusion = Fusion::load("benchmarks/workloads/layer_norm.pw");
  const Target target("sm_90");
  for (int64_t rows = 1; rows <= 10000 && fusion.compilations() <= 6; ++rows) {
    fusion.compile({spec(bf16, {rows, 4096}), spec(bf16, {4096}), spec(bf16, {4096})}, target);
  }
  EXPECT_LE(fusion.compilations(), 6);
}

TEST(Fusion, ComputesScalarsOnTheHostWithoutCompiling) {
  const Fusion fusion([](const Tensor& x, const Tensor& a, const Tensor& n) {
    return x * sqrt(a * a) + (pow(a, a) - -a / 0.5) + (n * n - -n);
  });
  const Array x = ramp({2}, 1);
  EXPECT_EQ(floats(fusion({x, 2.0, 1})[0]), (Floats{12, 14}));
  EXPECT_EQ(floats(fusion({x, 3.0, -4})[0]), (Floats{48, 51}));
  EXPECT_EQ(fusion.compilations(), 1);
}

TEST(Fusion, PromotesAnIntegerAndAFloatDifferently) {
  const Fusion scale([](const Tensor& x, const Tensor& factor) { return x * factor; });
  const Array x = upload<int32_t>({1, 2}, i32, {2});
  EXPECT_EQ(floats(scale({x, 0.5})[0]), (Floats{0.5, 1}));
  EXPECT_EQ(scale({x, 3})[0].to_vector<int32_t>(), (std::vector{3, 6}));
}

TEST(Fusion, NeverReusesAKernelForALayoutItDidNotAssume) {
  const Array memory = ramp({256});
  const Fusion twice = doubler();
  const View views[] = {window(memory, 0, {4, 8}, {8, 1}),    window(memory, 1, {4, 8}, {8, 1}),
                        window(memory, 0, {4, 8}, {12, 1}),   window(memory, 0, {4, 8}, {9, 1}),
                        window(memory, 0, {4, 8}, {1, 4}),    window(memory, 0, {4, 8}, {24, 3}),
                        window(memory, 31, {4, 8}, {-8, -1}), window(memory, 100, {4, 8}, {-20, 1}),
                        window(memory, 0, {4, 8}, {1, 1}),    window(memory, 0, {3, 1}, {1, 1}),
                        window(memory, 5, {3, 3}, {0, 0}),    window(memory, 0, {3, 3}, {3, 1}),
                        window(memory, 3, {0, 8}, {7, 7})};
  for (int round = 0; round < 2; ++round) {
    const int64_t before = twice.compilations();
    for (const View& x : views) EXPECT_EQ(floats(twice({x})[0]), doubled(x)) << to_string(x);
    EXPECT_EQ(twice.compilations() == before, round == 1);
  }
}

TEST(Fusion, CompilesAnewForABetterLayoutThatThePlanStillRuns) {
  const Array memory = ramp({64});
  const View best = window(memory, 0, {4, 8}, {8, 1});
  for (const View& first :
       {window(memory, 1, {4, 8}, {8, 1}), window(memory, 0, {4, 8}, {12, 1})}) {
    const Fusion twice = doubler();
    EXPECT_EQ(floats(twice.plan({first})({best})[0]), doubled(best));
    twice({best});
    EXPECT_EQ(twice.compilations(), 2);
  }
}

TEST(Fusion, WritesOutputsInTheCallersLayout) {
  const Fusion twice = doubler();
  const Array x = ramp({4, 8});
  const Array room = ramp({64});
  for (const View& y : {window(room, 0, {4, 8}, {1, 4}), window(room, 1, {4, 8}, {8, 1})}) {
    twice.run({x}, {y});
    EXPECT_EQ(floats(y), doubled(x));
    EXPECT_EQ(to_string(twice({x})[0]), "f32[4, 8]");
  }
  EXPECT_THAT(refusal([&] { twice.run({x}, {window(room, 0, {4, 8}, {16, 2})}); }),
              HasSubstr("no gaps"));
  EXPECT_THAT(refusal([&] { twice.run({x}, {room}); }),
              HasSubstr("output 0 (y) of twice has the wrong rank"));
}

TEST(Fusion, AliasesOnlyOutputsThatTheCallerDoesNotSupply) {
  const Fusion turn([](const Tensor& x) { return allow_alias(transpose(x, 0, 1)); });
  const Array x = ramp({2, 3});
  const Array y(f32, {3, 2}, test_device());
  EXPECT_EQ(turn({x})[0].data(), x.data());
  turn.run({x}, {y});
  EXPECT_EQ(floats(y), (Floats{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(floats(turn({x})[0]), floats(y));
  EXPECT_EQ(turn({x})[0].data(), x.data());
}

TEST(Fusion, SolvesSizesThatArgumentsShowOnlyInCombination) {
  const Fusion rows = Fusion::parse(R"(
size G = 2
size K = 3
input x: f32[G * K + 1]
input g: f32[G]
y = reshape(slice(x, 0, 1, G * K + 1), [G, K]) + unsqueeze(g, 1)
output y
)");
  const Plan plan = rows.plan({ramp({16}), ramp({3})});
  EXPECT_EQ(plan.output_specs({spec(f32, {36}), spec(f32, {5})})[0].sizes, (Dims{5, 7}));
  EXPECT_THAT(refusal([&] { plan.output_specs({spec(f32, {37}), spec(f32, {5})}); }),
              HasSubstr("less 1, is 36, but must be a multiple of 5"));

  const Fusion groups = Fusion::parse(
      "size G = 2\nsize K = 3\ninput x: f32[G * K]\ny = reshape(x, [G, K]) * 2\noutput y\n", {},
      {{"K", 3}});
  EXPECT_EQ(groups({ramp({6})})[0].sizes(), (Dims{2, 3}));
  EXPECT_EQ(groups({ramp({12})})[0].sizes(), (Dims{4, 3}));
}

TEST(Fusion, TakesADerivedSizeThatComesToOne) {
  const Fusion fusion = Fusion::parse(
      "size N = 5\ninput a: f32[N]\ninput b: f32[N - 1]\ny = slice(a, 0, 1, N) + b\noutput y\n");
  EXPECT_EQ(floats(fusion({ramp({2}), ramp({1}, 10)})[0]), (Floats{11}));
  EXPECT_EQ(floats(fusion({ramp({3}), ramp({2}, 10)})[0]), (Floats{11, 13}));
}

TEST(Fusion, ReadsASmallViewWhoseOffsetsPassTwoToThe31) {
  constexpr int64_t kFar = (int64_t{1} << 31) + 16;
  const Array memory(u8, {kFar + 2}, test_device());
  const Fusion twice = doubler();
  copy(upload<uint8_t>({1, 2}, u8, {2}), window(memory, 0, {2}, {1}));
  for (const int64_t stride : {int64_t{48}, kFar}) {
    copy(upload<uint8_t>({3, stride == kFar}, u8, {2}), window(memory, stride, {2}, {1}));
    EXPECT_THAT(twice({window(memory, 0, {2, 2}, {stride, 1})})[0].to_vector<uint8_t>(),
                testing::ElementsAre(2, 4, 6, stride == kFar ? 2 : 0));
  }
}

TEST(LongFusion, CountsMoreThanTwoToThe31Elements) {
  const Fusion total([](const Tensor& x) { return sum(x); });
  const Array row = upload(std::vector<uint8_t>(1 << 16, 1), u8, {1 << 16});
  for (const int64_t rows : {64, (1 << 15) + 1}) {
    EXPECT_EQ(total({window(row, 0, {rows, 1 << 16}, {0, 1})})[0].to_vector<int64_t>()[0],
              rows << 16);
  }
}

TEST(LongFusion, TakesMoreArgumentsThanOneLaunchHolds) {
  constexpr int kCount = 520;
  const Fusion total([](const std::vector<Tensor>& tensors) {
    Tensor result = tensors[0];
    for (size_t i = 1; i < tensors.size(); ++i) result = result + tensors[i];
    return result;
  });
  const Array memory = ramp({8}, 0, Device::simulator());
  const std::vector<Argument> arguments(kCount, memory);
  const Plan plan = total.compile(arguments, Target("sm_90"));
  for (const runtime::Kernel& kernel : plan.executable().data().programs[0].kernels) {
    EXPECT_LE(kernel.parameter_bytes, 4096);
  }
  EXPECT_EQ(floats(plan(arguments)[0])[7], 7 * kCount);
}

TEST(Fusion, StepsAListOfTensorsOfAnySizesInFewLaunches) {
  constexpr int kCount = 200;
  const Fusion step([](const std::vector<Tensor>& tensors) {
    for (int k = 0; k < kCount; ++k) update(tensors[k], tensors[k] * 2 + tensors[kCount + k]);
  });
  for (const int growth : {37, 41}) {
    std::vector<Array> arrays;
    for (int k = 0; k < 2 * kCount; ++k) arrays.push_back(ramp({2 + k % kCount * growth}, k));
    const std::vector<Argument> arguments(arrays.begin(), arrays.end());
    step(arguments);
    EXPECT_LE(step.plan(arguments).launches(arguments).size(), 3);
    for (int k = 0; k < kCount; ++k) {
      const Floats values = floats(arrays[k]);
      EXPECT_EQ(values.back(), 3 * ((values.size() - 1) % 251 + k) + kCount) << k;
    }
  }
  EXPECT_EQ(step.compilations(), 1);
}

TEST(Fusion, NamesAWrongArgument) {
  const Fusion fusion =
      Fusion::parse("size N = 4\ninput x: f32[N]\ninput k: int = 1\ny = x * k\noutput y\n");
  const View x = spec(f32, {4});
  const std::pair<std::vector<Argument>, const char*> cases[] = {
      {{x}, "takes 2 arguments, but got 1"},
      {{spec(f16, {4}), 1},
       "argument 0 (x) of fusion has the wrong dtype: it is f16[4], but must be f32[4]"},
      {{spec(f32, {4, 4}), 1}, "[4, 4]"},
      {{1, 1}, "argument 0 (x) of fusion must be a tensor"},
      {{x, x}, "argument 1 (k) of fusion must be a number"},
      {{x, 0.5}, "must be an integer"},
      {{spec(f32, {4}, {}, 2), 1}, "aligned to 2 bytes, but an element of f32 needs 4"}};
  for (const auto& [arguments, words] : cases) {
    EXPECT_THAT(refusal([&, &given = arguments] { fusion.compile(given, Target("sm_90")); }),
                HasSubstr(words));
  }
}

TEST(Fusion, SharesWorkspaceBetweenValuesThatNeverMeet) {
  const Fusion chain(
      [](Tensor x) {
        for (int step = 0; step < 4; ++step) x = abs(x - 1);
        return x;
      },
      {.fuse = false});
  const Array x = ramp({1024});
  const Plan plan = chain.plan({x});
  EXPECT_EQ(plan.launches({x}).size(), 8);
  EXPECT_EQ(plan.workspace_bytes({x}), 2 * 4096);
  EXPECT_EQ(floats(plan({x})[0])[100], 96);
}

TEST(Fusion, KeepsABoundedNumberOfPlans) {
  const ScopedSettings uncached({.cache = false});
  // Each length is a plan of its own, and none needs a kernel.
  const Fusion pinned(
      [](const Tensor& x) { return allow_alias(slice(x, 0, 0, x.size(0).value())); });
  const auto compiles = [&](int64_t length) {
    const int64_t before = pinned.compilations();
    pinned.compile({spec(f32, {length})}, Target("sm_90"));
    return pinned.compilations() > before;
  };
  for (int64_t length = 2; length < 4 + static_cast<int64_t>(compiler::PlanCache::kCapacity);
       ++length) {
    EXPECT_TRUE(compiles(length));
    EXPECT_FALSE(compiles(2));
  }
  EXPECT_TRUE(compiles(3));
}

TEST(Threads, ShareOneCompilation) {
  std::atomic<int> traces = 0;
  const Fusion fusion([&](const Tensor& x) {
    ++traces;
    return x * 5;
  });
  on_threads(8, [&](int) { EXPECT_EQ(floats(fusion({ramp({2}, 1)})[0]), (Floats{5, 10})); });
  EXPECT_EQ(traces, 1);
}

TEST(Threads, DoNotWaitForAnotherPlan) {
  std::latch started(1);
  std::latch released(1);
  const Fusion fusion([&](const Tensor& x) {
    if (x.dtype() == f16) {
      started.count_down();
      released.wait();
    }
    return x * 2;
  });
  std::future<Plan> held = fusion.compile_async({spec(f16, {4})}, Target("sm_90"));
  started.wait();
  EXPECT_EQ(floats(fusion({ramp({2}, 1)})[0]), (Floats{2, 4}));
  released.count_down();
  EXPECT_EQ(held.get().inputs()[0].example.view.dtype, f16);
}

TEST(Threads, AllHearOfAFailure) {
  const Fusion fusion([](const Tensor& x) { return sum(x, 7); });
  on_threads(4, [&](int) { EXPECT_THAT(refusal([&] { fusion({ramp({2})}); }), HasSubstr("sum")); });
  EXPECT_EQ(fusion.compilations(), 0);
}

TEST(Fusion, IsWarmAfterCompilingForTheDevice) {
  const Fusion twice = doubler();
  twice.compile_async({spec(f32, {8})}, test_device().target()).get();
  twice({ramp({8})});
  EXPECT_EQ(twice.compilations(), 1);
}

}  // namespace
}  // namespace polywell::test
