#pragma once

// What needs OpenMP lies in a small library of its own, built from runtime/cpu/threads and loaded
// on first use. Programs that run on a GPU neither need it nor pay for it.

#include <cstddef>
#include <cstdint>

namespace polywell {

/// Runs the blocks in [first, end) of a kernel.
using CpuEntry = void (*)(const void* parameters, void* scratch, int64_t first, int64_t end);

/// Its functions may be called from several threads at once.
struct CpuThreads {
  /// How many the caller may use: OMP_NUM_THREADS, or else its cores.
  int count() const;
  int (*openmp_threads)();
  /// Shares the blocks among the threads, each with scratch memory of its own, and waits.
  void (*run)(CpuEntry entry, const void* parameters, size_t scratch_bytes, int64_t blocks,
              int threads);
};

/// Throws an Error that says what to do if the library is missing.
const CpuThreads& cpu_threads();

}  // namespace polywell
