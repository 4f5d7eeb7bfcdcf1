#include "simulator/driver/chip.h"

#include <cuda_occupancy.h>

#include <algorithm>

#include "simulator/fault.h"

namespace polywell::simulator {
namespace {

constexpr int kKiB = 1 << 10;
constexpr int kMiB = 1 << 20;
constexpr uint64_t kGiB = 1 << 30;

constexpr Chip kChips[] = {
    {75, "Simulated T4", 40, 1024, 16, 64 * kKiB, 4 * kMiB, 16 * kGiB, 0},
    {80, "Simulated A100", 108, 2048, 32, 164 * kKiB, 40 * kMiB, 80 * kGiB, 0},
    {86, "Simulated A10", 72, 1536, 16, 100 * kKiB, 6 * kMiB, 24 * kGiB, 0},
    {87, "Simulated Jetson AGX Orin", 16, 1536, 16, 164 * kKiB, 4 * kMiB, 64 * kGiB, 0},
    {89, "Simulated L4", 58, 1536, 24, 100 * kKiB, 48 * kMiB, 24 * kGiB, 0},
    {90, "Simulated H100", 132, 2048, 32, 228 * kKiB, 50 * kMiB, 80 * kGiB, 16},
    {100, "Simulated B200", 148, 2048, 32, 228 * kKiB, 126 * kMiB, 180 * kGiB, 16},
    {110, "Simulated Jetson AGX Thor", 20, 1536, 24, 228 * kKiB, 32 * kMiB, 128 * kGiB, 8},
    {120, "Simulated RTX 5090", 170, 1536, 24, 100 * kKiB, 96 * kMiB, 32 * kGiB, 8},
    {121, "Simulated GB10", 48, 1536, 24, 100 * kKiB, 24 * kMiB, 128 * kGiB, 8},
};

// A cluster lies within one group of SMs. Real groups vary from one GPU to the next.
constexpr int kSmsPerGroup = 16;

}  // namespace

const Chip& chip_of(int sm) {
  const Chip* chip = std::ranges::find(kChips, sm, &Chip::sm);
  if (chip == std::end(kChips)) {
    std::string known;
    for (const Chip& each : kChips)
      known += fmt::format("{}{}", known.empty() ? "" : ", ", each.sm);
    fail(CUDA_ERROR_INVALID_VALUE, "the simulator has no sm_{}; it has {}", sm, known);
  }
  return *chip;
}

std::optional<int> attribute_of(const Chip& chip, CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return chip.sm / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return chip.sm % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return chip.sm_count;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return 32;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return kMaxBlockThreads;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return 64;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return INT32_MAX;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return 65535;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return chip.threads_per_sm;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR: return chip.blocks_per_sm;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: return kRegistersPerSm;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return kDefaultSharedLimit;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return chip.max_block_shared_bytes();
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: return chip.shared_bytes_per_sm;
    case CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK: return chip.reserved_shared_bytes();
    case CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY: return 64 * kKiB;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return chip.l2_bytes;
    case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH: return chip.max_cluster_blocks != 0 ? 1 : 0;
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM: return 1;
    case CU_DEVICE_ATTRIBUTE_INTEGRATED:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS:
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE: return 0;
    default: return std::nullopt;
  }
}

int blocks_per_sm(const Chip& chip, const Footprint& footprint) {
  cudaOccDeviceProp device;
  device.computeMajor = chip.sm / 10;
  device.computeMinor = chip.sm % 10;
  device.maxThreadsPerBlock = kMaxBlockThreads;
  device.maxThreadsPerMultiprocessor = chip.threads_per_sm;
  device.regsPerBlock = device.regsPerMultiprocessor = kRegistersPerSm;
  device.warpSize = 32;
  device.sharedMemPerBlock = kDefaultSharedLimit;
  device.sharedMemPerMultiprocessor = chip.shared_bytes_per_sm;
  device.numSms = chip.sm_count;
  device.sharedMemPerBlockOptin = chip.max_block_shared_bytes();
  device.reservedSharedMemPerBlock = chip.reserved_shared_bytes();

  cudaOccFuncAttributes function;
  function.maxThreadsPerBlock = kMaxBlockThreads;
  function.numRegs = footprint.registers;
  function.sharedSizeBytes = footprint.static_shared_bytes;
  function.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  function.maxDynamicSharedSizeBytes = footprint.dynamic_shared_limit;
  function.numBlockBarriers = 1;

  const cudaOccDeviceState state;
  cudaOccResult result{};
  if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &function, &state,
                                              footprint.threads,
                                              footprint.dynamic_shared_bytes) != CUDA_OCC_SUCCESS) {
    fail(CUDA_ERROR_INVALID_VALUE, "there is no occupancy for {} threads on sm_{}",
         footprint.threads, chip.sm);
  }
  return result.activeBlocksPerMultiprocessor;
}

int resident_clusters(const Chip& chip, const Footprint& footprint, int cluster_blocks) {
  const int blocks = blocks_per_sm(chip, footprint);
  const auto in_group = [&](int sms) { return sms * blocks / cluster_blocks; };
  return chip.sm_count / kSmsPerGroup * in_group(kSmsPerGroup) +
         in_group(chip.sm_count % kSmsPerGroup);
}

}  // namespace polywell::simulator
