#pragma once

#include <cstdint>

#include "polywell/device.h"
#include "polywell/dtype.h"

namespace polywell::runtime {

class Context;

/// A batch of C = op(A) op(B) as BLAS takes it: column-major, with C m by n. Narrow
/// floats accumulate in f32.
struct Gemm {
  struct Matrix {
    const void* data;
    bool is_transposed;
    int leading;
    int64_t batch_stride;
  };

  DType dtype;
  DType result_dtype;  ///< The same, or f32 for narrow floats.
  bool allows_tf32;
  int batch;
  int m;
  int n;
  int k;
  Matrix a;
  Matrix b;
  void* c;
  int c_leading = m;
  int64_t c_batch_stride = int64_t{m} * n;
};

/// Through cuBLAS, which is loaded on first use. The context is current.
void queue_on_cublas(const Gemm& gemm, const Context& context, const Stream& stream);

/// Loads cuBLAS, or throws an Error that says how to get it.
std::string cublas_path();

/// Through the system's BLAS, likewise. Once `host_blas` has returned, it finds no fault.
void compute_on_host(const Gemm& gemm);
/// Likewise, between the kernels of a CPU's plan.
void compute_on_cpu_threads(const Gemm& gemm);

}  // namespace polywell::runtime
