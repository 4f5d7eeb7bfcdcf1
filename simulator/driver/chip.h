#pragma once

#include <cuda.h>

#include <cstdint>
#include <optional>

namespace polywell::simulator {

inline constexpr int kMaxBlockThreads = 1024;
inline constexpr int kRegistersPerSm = 65536;
inline constexpr int kDefaultSharedLimit = 48 << 10;

// A model of GPU, with the limits that NVIDIA documents for it.
struct Chip {
  int sm = 0;  // 90 for sm_90.
  const char* name = nullptr;
  int sm_count = 0;
  int threads_per_sm = 0;
  int blocks_per_sm = 0;
  int shared_bytes_per_sm = 0;
  int l2_bytes = 0;
  uint64_t memory_bytes = 0;
  int max_cluster_blocks = 0;  // Zero where there are no clusters.

  int reserved_shared_bytes() const { return sm >= 80 ? 1024 : 0; }
  int max_block_shared_bytes() const { return shared_bytes_per_sm - reserved_shared_bytes(); }
};

const Chip& chip_of(int sm);

std::optional<int> attribute_of(const Chip& chip, CUdevice_attribute attribute);

// What one block of a kernel takes of an SM.
struct Footprint {
  int threads = 0;
  int registers = 0;  // For each thread.
  int static_shared_bytes = 0;
  uint64_t dynamic_shared_bytes = 0;
  int dynamic_shared_limit = 0;
};

int blocks_per_sm(const Chip& chip, const Footprint& footprint);
int resident_clusters(const Chip& chip, const Footprint& footprint, int cluster_blocks);

}  // namespace polywell::simulator
