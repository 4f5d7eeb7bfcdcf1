#pragma once

#include <cstdint>
#include <optional>

namespace polywell::scheduler {

struct Options {
  /// False gives each op of the graph its own kernel, as a baseline.
  bool fuse = true;

  /// From 0 to kMaxCaution. Each level keeps less in registers, for when ptxas reports spills.
  int caution = 0;

  /// Picks among the legal schedules and cuts by this seed, in place of the cost model.
  std::optional<uint64_t> seed;

  /// From 0 to kVariants - 1: the cost model's choice, then nearby schedules that are worth timing.
  int variant = 0;

  /// Treats every size as one that varies, so that none is fixed for speed.
  bool is_general = false;

  /// As in CompileOptions.
  bool fast_math = false;
};

inline constexpr int kMaxCaution = 2;
inline constexpr int kVariants = 5;

/// The constants behind the heuristics. Every setting gives correct code.
struct Tuning {
  // Fusion.
  bool fuse = true;
  /// In the units of `code_size`. It keeps NVRTC's time over one kernel to about a second, and
  /// bounds the depth of the lowering's recursion.
  int max_group_code = 3600;
  /// Keeps the parameters of a launch, and its shared scratch space, within the limits.
  int max_group_tensors = 96;
  bool fuse_columns = true;
  /// The chance, in percent, of a cut that the cost model did not ask for.
  int random_cuts = 0;
  uint64_t seed = 0;

  // Schedules.
  bool is_general = false;
  int vector_bytes = 16;
  /// Of a block, unless one row needs more. Small blocks keep the tail of a launch short.
  int threads = 128;
  /// Vectors that a thread loads before it waits: 64 bytes, for 32 KB in flight from 512 threads.
  int unroll = 4;
  /// What a thread may hold of a row. As f32 that is half of the 64 registers of full occupancy.
  int row_elements = 32;
  int max_row_threads = 512;
  /// What a block would like to hold in shared memory: three such fit an H100's SM, so that one
  /// loads while another computes.
  int held_bytes = 64 * 1024;
  /// The most that rows or tiles may take, whatever the target allows.
  int shared_limit = 256 * 1024;
  /// A block that moves less than this spends its time starting and synchronizing.
  int least_block_bytes = 8 * 1024;
  bool prefetch = true;
  /// On a CPU, a result of this size would leave the last cache before anything read it.
  int uncached_bytes = 32 << 20;
};

Tuning tuning_for(const Options& options);

/// A number below `limit` that depends only on the seed and the key.
int draw(uint64_t seed, uint64_t key, int limit);

}  // namespace polywell::scheduler
