#include "scheduler/tuning.h"

#include <algorithm>

#include "support/hash.h"

namespace polywell::scheduler {
namespace {

/// Small budgets make small tensors take the paths of large ones.
void randomize(Tuning& tuning, uint64_t seed) {
  uint64_t key = 0;
  const auto one_of = [&](std::initializer_list<int> choices) {
    return choices.begin()[draw(seed, key++, static_cast<int>(choices.size()))];
  };
  tuning.seed = seed;
  tuning.random_cuts = one_of({0, 0, 10, 40});
  tuning.max_group_code = one_of({tuning.max_group_code, 600});
  tuning.vector_bytes = one_of({16, 16, 8, 4});
  tuning.threads = one_of({32, 64, 128, 256});
  tuning.unroll = one_of({1, 2, 4});
  tuning.row_elements = one_of({1, 8, 32});
  tuning.max_row_threads = one_of({32, 64, 512});
  tuning.held_bytes = one_of({1024, 4096, tuning.held_bytes});
  tuning.least_block_bytes = one_of({16, 256, tuning.least_block_bytes});
  tuning.pipelines = one_of({0, 1}) != 0;
  tuning.uncached_bytes = one_of({256, tuning.uncached_bytes});
  tuning.is_general |= one_of({0, 0, 1}) != 0;
  tuning.random_stages = one_of({0, 1}) != 0;
  tuning.sorted_row = one_of({16, 64, tuning.sorted_row});
  tuning.tally_elements = one_of({4, tuning.tally_elements});
  tuning.compared_pairs = one_of({0, tuning.compared_pairs});
  tuning.probes = one_of({3, tuning.probes});
  tuning.random_choices = true;
  tuning.search_budget = 0;
}

/// Without a time model to rank the candidates, the variants are the neighbours of the usual one.
void vary_for_cpu(Tuning& tuning, int variant) {
  switch (variant) {
    case 1: tuning.unroll /= 2; break;
    case 2:
      tuning.unroll *= 2;
      tuning.row_elements *= 2;
      break;
    case 3: tuning.vector_bytes /= 2; break;
    case 4: tuning.held_bytes /= 2; break;
    default: break;
  }
}

}  // namespace

int draw(uint64_t seed, uint64_t key, int limit) {
  return static_cast<int>(Hasher().add(seed).add(key).finish().low % limit);
}

Tuning tuning_for(const Options& options, bool is_cpu) {
  Tuning tuning{.fuse = options.fuse,
                .tf32 = options.tf32 && !is_cpu,
                .generates_products = options.generates_products,
                .variant = options.variant,
                .caution = options.caution,
                .is_general = options.is_general,
                .batch_invariant = options.batch_invariant};
  if (is_cpu) {
    tuning.sorted_row = kSortedRowOnCpu;
    tuning.probes = 1;
    tuning.compared_pairs = 1 << 16;
  }
  if (options.seed) randomize(tuning, *options.seed);
  tuning.store_repeated_rows = is_cpu && !options.batch_invariant;
  if (is_cpu) vary_for_cpu(tuning, options.variant);
  // The other candidates take no more care of registers than the one that spilled.
  if (options.caution > 0) tuning.search_budget = 0;
  tuning.random_choices &= options.caution == 0;
  tuning.unroll = std::max(tuning.unroll >> options.caution, 1);
  tuning.row_elements = std::max(tuning.row_elements >> options.caution, 1);
  tuning.max_row_threads = std::max(tuning.max_row_threads >> (options.caution / 2), 32);
  tuning.pipelines &= options.caution == 0;
  tuning.random_stages &= options.caution == 0;
  tuning.fuse_columns = options.caution < kMaxCaution;
  if (options.caution == kMaxCaution) tuning.max_group_tensors /= 4;
  if (options.batch_invariant) {
    // A thread's part of a row cannot shrink to make room for more code.
    tuning.max_group_code /= 4;
  }
  return tuning;
}

}  // namespace polywell::scheduler
