#pragma once

#include <cstddef>
#include <string>

namespace polywell::runtime {

/// The Fortran interface, which every BLAS has. It ends with the lengths of the two strings.
template <class Real>
using HostGemm = void(const char*, const char*, const int* m, const int* n, const int* k,
                      const Real* alpha, const Real* a, const int* lda, const Real* b,
                      const int* ldb, const Real* beta, Real* c, const int* ldc, size_t, size_t);

struct HostBlas {
  HostGemm<float>* sgemm;
  HostGemm<double>* dgemm;
  std::string path;
  std::string kind;  ///< With its version and core, where it tells them.
  bool is_tuned;
  /// Those of an OpenBLAS with a pool of its own, and else null.
  int (*get_threads)();
  void (*set_threads)(int);
};

/// Loads the system's BLAS on first use, or throws an Error that says how to get one.
const HostBlas& host_blas();

/// While any of these lives, a BLAS that has `set_threads` works on its callers' threads alone.
class SerialBlas {
 public:
  SerialBlas();
  ~SerialBlas();
  SerialBlas(const SerialBlas&) = delete;
  SerialBlas& operator=(const SerialBlas&) = delete;
};

}  // namespace polywell::runtime
