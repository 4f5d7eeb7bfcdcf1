#include "support/cpu_threads.h"

#include "support/error.h"
#include "support/holds.h"
#include "support/library.h"

namespace polywell {
namespace {

const CpuThreads& open_threads() {
  const Library library = Library::bundled("libpolywell_threads.so");
  const auto table = library.find<const CpuThreads*()>("polywell_cpu_threads");
  if (table == nullptr) {
    fail("running on a CPU needs libpolywell_threads.so and OpenMP ({})", library.failure());
  }
  return *table();
}

}  // namespace

// GNU OpenMP hangs in the child of a fork, whose threads are gone. They may have been PyTorch's.
int CpuThreads::count() const { return is_forked_child() ? 1 : openmp_threads(); }

const CpuThreads& cpu_threads() {
  static const CpuThreads& threads = open_threads();
  return threads;
}

}  // namespace polywell
