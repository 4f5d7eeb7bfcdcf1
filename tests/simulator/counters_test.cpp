#include "tests/simulator/gpu.h"

namespace polywell::simulator {
namespace {

constexpr char kKernels[] = R"(
KERNEL gather(const float* in, float* out, int stride, int offset) {
  out[threadIdx.x] = in[threadIdx.x * stride + offset];
}

KERNEL add_vectors(const float4* in, float* out) {
  const int i = blockIdx.x * 64 + threadIdx.x;
  const float4 a = in[i], b = in[i + 32];
  out[blockIdx.x * 32 + threadIdx.x] = a.x + a.y + a.z + a.w + b.x + b.y + b.z + b.w;
}

template <typename T>
__device__ void scatter(int stride) {
  extern __shared__ int4 tile[];
  ((T*)tile)[threadIdx.x * stride] = {};
}
KERNEL scatter_1(int stride) { scatter<char>(stride); }
KERNEL scatter_4(int stride) { scatter<int>(stride); }
KERNEL scatter_16(int stride) { scatter<int4>(stride); }

KERNEL grid_barrier(int* count) {
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    atomicAdd(count, 1);
    while (*(volatile int*)count < gridDim.x) {}
    atomicAdd(count + 1, 1);
  }
  __syncthreads();
})";

class Counters : public testing::Test {
 protected:
  Counters() { polywell_sim_reset_counters(1); }

  template <typename... Args>
  PolywellSimLaunchCounters count(const char* kernel, const LaunchShape& shape, Args... arguments) {
    EXPECT_EQ(gpu_.run(gpu_.load(ptx_of(kKernels), kernel), shape, arguments...), CUDA_SUCCESS)
        << polywell_sim_last_fault();
    PolywellSimLaunchCounters counters{};
    EXPECT_EQ(
        polywell_sim_launch_counters(polywell_sim_launch_count() - 1, &counters, sizeof(counters)),
        0);
    return counters;
  }

  static PolywellSimBufferCounters buffer(const char* name) {
    PolywellSimBufferCounters counters{};
    EXPECT_EQ(polywell_sim_buffer_counters(name, &counters, sizeof(counters)), 0);
    return counters;
  }

  Gpu gpu_;
};

TEST_F(Counters, SectorsFollowStrideAndAlignment) {
  const struct {
    int stride;
    int offset;
    uint64_t sectors;
  } kCases[] = {{1, 0, 4}, {1, 1, 5}, {0, 3, 1}, {2, 0, 8}, {9, 0, 32}, {-1, 31, 4}};
  const CUdeviceptr in = gpu_.zeros(512);
  for (const auto& [stride, offset, sectors] : kCases) {
    const auto counters = count("gather", {}, in, gpu_.zeros(32), stride, offset);
    EXPECT_EQ(counters.read.sectors_requested, sectors) << stride;
    EXPECT_EQ(counters.read.sectors_distinct, sectors) << stride;
    EXPECT_EQ(counters.read.bytes, 128);
    EXPECT_EQ(counters.written.sectors_distinct, 4);
  }
}

// Large enough to be spread over host threads.
TEST_F(Counters, VectorsAndBytesInFlightAreCountedOverAllBlocks) {
  constexpr uint64_t kBlocks = 50000;
  polywell_sim_set_checks(0);
  const auto counters = count("add_vectors", {.blocks = kBlocks}, gpu_.allocate(kBlocks * 1024),
                              gpu_.allocate(kBlocks * 128));
  EXPECT_STREQ(counters.kernel, "add_vectors");
  EXPECT_EQ(counters.read.vector_bytes, kBlocks * 1024);
  EXPECT_EQ(counters.read.sectors_distinct, kBlocks * 32);
  EXPECT_EQ(counters.written.bytes, kBlocks * 128);
  EXPECT_EQ(counters.written.vector_bytes, 0);
  EXPECT_EQ(counters.bytes_in_flight_per_warp, 1024);
  EXPECT_EQ(counters.warp_instructions,
            kBlocks * count("add_vectors", {}, gpu_.zeros(256), gpu_.zeros(32)).warp_instructions);
}

TEST_F(Counters, ABufferSumsRequestsOverLaunchesButCountsEachSectorOnce) {
  const CUdeviceptr in = gpu_.zeros(64);
  ASSERT_CU(polywell_sim_name_buffer("whole", in, 256));
  ASSERT_CU(polywell_sim_name_buffer("part", in + 96, 64));
  count("gather", {}, in, gpu_.zeros(32), 1, 0);
  count("gather", {}, in, gpu_.zeros(32), 1, 16);
  EXPECT_EQ(buffer("whole").read.sectors_requested, 8);
  EXPECT_EQ(buffer("whole").read.sectors_distinct, 6);
  EXPECT_EQ(buffer("whole").written.bytes, 0);
  EXPECT_EQ(buffer("part").read.sectors_requested, 3);
  EXPECT_EQ(buffer("part").read.sectors_distinct, 2);
}

TEST_F(Counters, BankConflictsAreTheWavefrontsBeyondTheFewest) {
  const struct {
    const char* kernel;
    int stride;
    uint64_t conflicts;
  } kCases[] = {{"scatter_4", 1, 0},   {"scatter_4", 0, 0},  {"scatter_4", 2, 1},
                {"scatter_4", 32, 31}, {"scatter_4", 33, 0}, {"scatter_1", 2, 0},
                {"scatter_1", 8, 1},   {"scatter_16", 1, 0}, {"scatter_16", 3, 0},
                {"scatter_16", 8, 28}};
  for (const auto& [kernel, stride, conflicts] : kCases) {
    EXPECT_EQ(count(kernel, {.shared_bytes = 8192}, stride).bank_conflicts, conflicts)
        << kernel << " with stride " << stride;
  }
}

TEST_F(Counters, BarriersAndArrivalsAreCountedAndPollingApart) {
  const auto counters =
      count("grid_barrier", {.blocks = 10, .threads = 64, .is_cooperative = true}, gpu_.zeros(2));
  EXPECT_EQ(counters.block_barriers, 20);
  EXPECT_EQ(counters.global_atomics, 20);
  EXPECT_EQ(counters.grid_arrivals, 10);
  EXPECT_GT(counters.polling_instructions, 0);
}

}  // namespace
}  // namespace polywell::simulator
