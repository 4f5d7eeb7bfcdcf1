#include "codegen_cuda/nvrtc.h"
#include "tests/tools/command.h"
#include "tools/workload.h"

namespace polywell::tools {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kSumGraph = "input x: f32[64, 1024]\ny = sum(x, 1)\noutput y\n";

TEST_F(Command, RunTakesSizesFromFilesAndWritesOutputsAndUpdates) {
  EXPECT_THAT(output_of("run scale.pw --input x=x.npy --input count=41 --input scale=-1e1 --check "
                        "--output out"),
              HasSubstr("y: bf16[3, 2] = [-10, -20, -30, -40, ...]\n  matches the reference"));
  EXPECT_EQ(read("out/y.npy", "y").dtype, f32);
  EXPECT_THAT(read("out/y.npy", "y").values(), ElementsAre(-10, -20, -30, -40, -50, -60));
  EXPECT_THAT(read("out/count.npy", "count").values(), ElementsAre(42));
}

TEST_F(Command, RunReadsAndWritesSafetensors) {
  output_of("run scale.pw --size N=1 --input x=1.5 --input count=0 --output a.safetensors");
  EXPECT_EQ(read("a.safetensors", "y").dtype, bf16);
  EXPECT_THAT(read("a.safetensors", "y").values(), ElementsAre(3, 3));
  output_of("run scale.pw --input a.safetensors --output b.safetensors");
  EXPECT_THAT(read("b.safetensors", "count").values(), ElementsAre(2));
}

TEST_F(Command, RunRepeatsItselfUnderOneSeed) {
  const auto values = [&](const std::string& seed) {
    output_of("run scale.pw --output out --seed " + seed);
    return read("out/y.npy", "y").values();
  };
  EXPECT_EQ(values("1"), values("1"));
  EXPECT_NE(values("1"), values("2"));
}

TEST_F(Command, RunReportsKernelsCountersAndTheCache) {
  write("sum.pw", kSumGraph);
  const Parsed report = json_of("run sum.pw --device sim");
  EXPECT_EQ(report["device"], "sim");
  EXPECT_EQ(report["cache"], "miss");
  EXPECT_GT(report["compile_ms"].get<double>(), 0);
  ASSERT_EQ(report["kernels"].size(), 1);
  EXPECT_GT(report["kernels"][0]["registers"].get<int>(), 0);
  EXPECT_EQ(report["counters"]["footprint_bytes"], 64 * 1025 * 4);
  EXPECT_EQ(report["counters"]["largest_input_reads"], 1.0);

  EXPECT_EQ(json_of("run sum.pw --device sim")["cache"], "disk");
  EXPECT_EQ(json_of("cache")["plans"], 1);
  EXPECT_EQ(json_of("cache clear")["plans"], 0);
}

TEST_F(Command, AFailedCheckIsStatusOne) {
  write("sum.pw", kSumGraph);
  const Finished finished = invoke("run sum.pw --check --tolerance 0");
  EXPECT_EQ(finished.status, 1);
  EXPECT_THAT(finished.err, HasSubstr("y differs from the reference"));
}

TEST_F(Command, ASavedPlanRemembersItsSizesAndChip) {
  EXPECT_EQ(json_of("compile scale.pw --arch sm_80 --size N=5 -o scale.plan")["target"], "sm_80");
  const Parsed report = json_of("run scale.plan --device sim --check");
  EXPECT_THAT(report["description"].get<std::string>(), HasSubstr("A100"));
  EXPECT_EQ(report["results"][1]["shape"], Parsed({5, 2}));
  EXPECT_EQ(report["results"][1]["check"]["passed"], true);
}

TEST_F(Command, ASavedPlanKeepsItsExamplesAndTheSizesThatNoInputShows) {
  write("steps.pw",
        "size K = (1 +\r\n 1)\r\ninput x: f32[2] = 3\r\ninput k: float = 0.5\r\n"
        "y = x * k + K\r\noutput y\r\n");
  output_of("compile steps.pw --arch sm_90 --size K=10 -o steps.plan");
  output_of("run steps.plan --check --output out");
  EXPECT_THAT(read("out/y.npy", "y").values(), testing::ElementsAre(11.5, 11.5));
  EXPECT_THAT(invoke("run steps.plan --no-fuse").err, HasSubstr("already compiled"));
}

TEST_F(Command, ReleasedGraphFilesAndPlansStillRun) {
  for (const std::string file :
       {"format_1.pw", "format_1.plan", "format_2.plan", "format_3.plan"}) {
    output_of("run '" + test::source_file("tests/released/" + file) +
              "' --device sim --size N=3 --output out");
    EXPECT_THAT(read("out/y.npy", "y").values(), testing::ElementsAre(156, 92, 28)) << file;
    EXPECT_THAT(read("out/calls.npy", "calls").values(), testing::ElementsAre(5)) << file;
  }
}

TEST_F(Command, ExplainShowsWhatFusionSaves) {
  write("chain.pw", "input x: f32[256]\nt = exp(x)\ny = t + 1\noutput y\n");
  EXPECT_THAT(output_of("explain chain.pw"), HasSubstr("2048 B, 1.00 times the floor"));
  const Parsed unfused = json_of("explain chain.pw --no-fuse");
  EXPECT_EQ(unfused["kernels"].size(), 2);
  EXPECT_EQ(unfused["cuts"].size(), 1);
  EXPECT_THAT(output_of("explain chain.pw --dot"), testing::StartsWith("digraph"));
}

TEST_F(Command, ExplainSaysWhoComputesAProductAlsoOfASavedPlan) {
  write("layer.pw", "input x: f32[16, 32]\ninput w: f32[24, 32]\ny = linear(x, w)\noutput y\n");
  for (const std::string way : {"generated", "library"}) {
    output_of("compile layer.pw --arch sm_90 -o layer.plan --products " + way);
    const Parsed products = json_of("explain layer.plan")["products"];
    ASSERT_EQ(products.size(), 1);
    EXPECT_EQ(products[0]["is_generated"], way == "generated");
    EXPECT_THAT(output_of("explain layer.plan"), HasSubstr(": " + way + "; "));
  }
  EXPECT_THAT(invoke("run layer.plan --tf32").err, HasSubstr("already compiled"));
  EXPECT_EQ(invoke("explain layer.pw --products cublas").status, 2);
}

TEST_F(Command, ASlackNoteWidensOnlyTheToleranceOfInexactResults) {
  const std::string graph = "input x: f32[4]\ny = exp(x)\nz = -x\noutput y, z\n";
  const auto workload = tools::Workload::parse("# slack: 0.05\n" + graph, "slack.pw");
  const ir::Graph traced = workload.graph();
  const reference::Tolerance inexact = workload.tolerance_of(traced, traced.outputs[0].node);
  EXPECT_EQ(inexact.of_typical, 0.05);
  EXPECT_EQ(inexact.relative, reference::tolerance_of(f32).relative);
  EXPECT_EQ(workload.tolerance_of(traced, traced.outputs[1].node).of_typical, 0);
  write("slack.pw", "# slack: some\n" + graph);
  EXPECT_THAT(invoke("run slack.pw --check").err, HasSubstr("a number from 0 to 1"));
}

TEST_F(Command, BenchOnTheSimulatorCountsAndNeverTimes) {
  write("chain.pw", "size H = 8\ninput x: f32[H]\ny = exp(x) + 1\noutput y\n");
  const Parsed report = json_of("bench . --device sim --sweep H=256,512 --unfused");
  ASSERT_EQ(report["graphs"].size(), 3);
  const Parsed& wider = report["graphs"][1];
  EXPECT_EQ(wider["sizes"]["H"], 512);
  EXPECT_EQ(wider["counters"]["footprint_bytes"], 4096);
  EXPECT_EQ(wider["unfused"]["counters"]["footprint_bytes"], 8192);
  EXPECT_FALSE(wider.contains("median_ms"));
}

#if POLYWELL_LLVM
TEST_F(Command, BenchOnACpuTimesTunesAndPlots) {
  write("sum.pw", kSumGraph);
  const Parsed row =
      json_of("bench sum.pw --device cpu --repeats 3 --tune --plot p.svg")["graphs"][0];
  EXPECT_NEAR(row["gb_per_s"].get<double>() * row["median_ms"].get<double>() * 1e6, 64 * 1025 * 4,
              1);
  EXPECT_GT(row["copy_gb_per_s"].get<double>(), 0);
  EXPECT_TRUE(row.contains("tuned_variant"));
  EXPECT_THAT(read_file(folder_ + "/p.svg"), HasSubstr(">sum<"));
}
#endif

TEST_F(Command, OpsAndDoctorReport) {
  EXPECT_THAT(output_of("ops"), HasSubstr("softmax(input, dim"));
  EXPECT_EQ(json_of("doctor")["sim"]["ok"], true);
}

TEST_F(Command, DoctorSaysWhetherNvrtcSuitsTheDriver) {
  const codegen_cuda::NvrtcInfo& nvrtc = codegen_cuda::nvrtc_info();
  const Parsed found = Parsed::parse(
      invoke("doctor --json", "POLYWELL_SIM_DRIVER=12.8 POLYWELL_NVRTC=" + nvrtc.path).out);
  for (const char* subject : {"nvrtc", "sim"}) {
    EXPECT_EQ(found[subject]["ok"], nvrtc.major == 12);
    EXPECT_EQ(found[subject]["detail"].dump().find("nvidia-cuda-nvrtc-cu12") == std::string::npos,
              nvrtc.major == 12);
  }
}

TEST_F(Command, MistakesGetAStatusAndACause) {
  write("cut.npy", read_file(folder_ + "/x.npy").substr(0, 130));
  write("ints.npy", encode_npy(HostTensor::zeros(i64, {3, 2})));
  const std::tuple<const char*, int, const char*> cases[] = {
      {"", 2, "subcommand"},
      {"rnu scale.pw", 2, "rnu"},
      {"run", 2, "FILE"},
      {"run scale.pw --device tpu", 2, "expected auto, cuda"},
      {"run scale.pw --size N", 2, "NAME=N"},
      {"run scale.pw --size N=-1", 2, "NAME=N"},
      {"run scale.pw --size N=1e3", 2, "NAME=N"},
      {"explain scale.pw --dot --json", 2, "excludes"},
      {"compile scale.pw", 2, "--output"},
      {"compile scale.pw -o ./scale.pw", 1, "would overwrite scale.pw"},
      {"run absent.pw", 1, "absent.pw: No such file"},
      {"run .", 1, "Is a directory"},
      {"run scale.pw --size M=3", 1, "M"},
      {"run scale.pw --size N=4 --input x=x.npy", 1, "[3, 2]"},
      {"run scale.pw --input z=1", 1, "its inputs are: x, count, scale"},
      {"run scale.pw --input x=cut.npy", 1, "cut.npy: truncated"},
      {"run scale.pw --input x=ints.npy", 1, "declared as bf16, but was given as i64"},
      {"run scale.pw --input count=0.5", 1, "0.5 is not one"},
      {"run scale.pw --input count=4294967296", 1, "do not fit i32"},
      {"run scale.pw --input x=1 --input x=2", 1, "given twice"},
      {"run scale.pw --output scale.pw", 1, "cannot write scale.pw/"},
      {"run scale.pw --output x.npy", 1, "one tensor, but the results are: count, y"},
      {"bench scale.pw --sweep Q=1", 1, "no graph has a size named Q"},
  };
  for (const auto& [words, status, cause] : cases) {
    const Finished finished = invoke(words);
    EXPECT_EQ(finished.status, status) << words;
    EXPECT_THAT(finished.err, HasSubstr(cause)) << words;
    EXPECT_EQ(finished.out, "") << words;
  }
}

TEST_F(Command, SeveralArchitecturesAndSizesMakeOneBundle) {
  const Parsed report = json_of(
      "compile scale.pw --arch sm_80 --arch sm_90,cpu --size N=1 --size N=4,8 -o scale.plan");
  EXPECT_THAT(report["plans"].size(), testing::AllOf(testing::Ge(6), testing::Le(9)));
  for (const char* flags : {"--device cpu --size N=1", "--device sim --arch sm_86 --size N=12",
                            "--device sim --size N=1"}) {
    const Parsed run = json_of(std::string("run scale.plan --check ") + flags);
    EXPECT_EQ(run["results"][1]["check"]["passed"], true) << flags;
  }
  EXPECT_EQ(json_of("explain scale.plan --arch sm_89 --size N=8")["target"], "sm_80");
}

TEST_F(Command, ABundleCannotGoBySizesThatNoInputShows) {
  write("steps.pw", "size K = 2\ninput x: f32[2]\ny = x + K\noutput y\n");
  const Finished finished = invoke("compile steps.pw --arch sm_90 --size K=2,3 -o steps.plan");
  EXPECT_EQ(finished.status, 1);
  EXPECT_THAT(finished.err, HasSubstr("do not show the size K"));
}

}  // namespace
}  // namespace polywell::tools
