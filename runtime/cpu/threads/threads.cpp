// The threads are OpenMP's. PyTorch's are too, so a process that has both has one pool.

#include <atomic>
#include <cstdlib>

#include <memory>
#include <string>
#include "polywell/error.h"
#include "support/cpu_threads.h"

// omp.h comes with the compiler, and other tools that read this file may lack it.
extern "C" int omp_get_max_threads();

namespace polywell {
namespace {

constexpr size_t kCacheLine = 64;

/// The calling thread's scratch memory, or null if there is none to be had.
void* thread_scratch(size_t bytes) {
  thread_local std::unique_ptr<void, decltype(&std::free)> memory(nullptr, std::free);
  thread_local size_t capacity = 0;
  if (memory == nullptr || bytes > capacity) {
    capacity = (bytes / kCacheLine + 1) * kCacheLine;
    memory.reset(std::aligned_alloc(kCacheLine, capacity));
  }
  return memory.get();
}

void run_blocks(CpuEntry entry, const void* parameters, size_t scratch_bytes, int64_t blocks,
                int threads) {
  std::atomic<bool> lacks_memory = false;
  const auto run_share = [&](int64_t share) {
    if (void* scratch = thread_scratch(scratch_bytes)) {
      entry(parameters, scratch, blocks * share / threads, blocks * (share + 1) / threads);
    } else {
      lacks_memory = true;
    }
  };
  if (threads == 1) {
    run_share(0);
  } else {
    // The team is always whole, since GNU OpenMP ends the threads that a smaller one leaves out.
#pragma omp parallel for schedule(static, 1)
    for (int share = 0; share < threads; ++share) run_share(share);
  }
  if (lacks_memory) {
    throw Error("out of memory for a kernel's " + std::to_string(scratch_bytes) +
                " bytes of scratch");
  }
}

constexpr CpuThreads kThreads{omp_get_max_threads, run_blocks};

}  // namespace
}  // namespace polywell

extern "C" const polywell::CpuThreads* polywell_cpu_threads() { return &polywell::kThreads; }
