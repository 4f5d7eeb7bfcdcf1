#include <bit>
#include <cmath>
#include <vector>

#include "runtime/blas/blas.h"
#include "support/error.h"
#include "support/library.h"

namespace polywell::runtime {
namespace {

/// The Fortran interface, which every BLAS has. It ends with the lengths of the two strings.
template <class Real>
using HostGemm = void(const char*, const char*, const int* m, const int* n, const int* k,
                      const Real* alpha, const Real* a, const int* lda, const Real* b,
                      const int* ldb, const Real* beta, Real* c, const int* ldc, size_t, size_t);

template <class Real>
HostGemm<Real>* host_gemm() {
  static HostGemm<Real>* const function = [] {
    const std::string candidates[] = {"libopenblas.so.0", "libmkl_rt.so.2", "libblas.so.3"};
    auto* found = Library(candidates).find<HostGemm<Real>>(sizeof(Real) == 4 ? "sgemm_" : "dgemm_");
    if (found == nullptr) {
      fail("matmul without a GPU needs a BLAS: install OpenBLAS (libopenblas0)");
    }
    return found;
  }();
  return function;
}

template <class Real>
void multiply(const Gemm& g) {
  const Real one = 1;
  const Real zero = 0;
  for (int64_t i = 0; i < g.batch; ++i) {
    host_gemm<Real>()(g.a.is_transposed ? "T" : "N", g.b.is_transposed ? "T" : "N", &g.m, &g.n,
                      &g.k, &one, static_cast<const Real*>(g.a.data) + i * g.a.batch_stride,
                      &g.a.leading, static_cast<const Real*>(g.b.data) + i * g.b.batch_stride,
                      &g.b.leading, &zero, static_cast<Real*>(g.c) + i * g.m * g.n, &g.m, 1, 1);
  }
}

float widen(uint16_t bits, DType dtype) {
  if (dtype == bf16) return std::bit_cast<float>(uint32_t{bits} << 16);
  return static_cast<float>(std::bit_cast<_Float16>(bits));
}

uint16_t narrow(float value, DType dtype) {
  if (dtype == f16) return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/// Points `matrix`, which is `rows` by `columns` once transposed, at a copy of one batch in f32.
std::vector<float> widen_batch(Gemm::Matrix& matrix, DType dtype, int64_t batch, int rows,
                               int columns) {
  if (matrix.is_transposed) std::swap(rows, columns);
  const uint16_t* source = static_cast<const uint16_t*>(matrix.data) + batch * matrix.batch_stride;
  std::vector<float> wide;
  wide.reserve(int64_t{rows} * columns);
  for (int64_t column = 0; column < columns; ++column) {
    for (int row = 0; row < rows; ++row) {
      wide.push_back(widen(source[column * matrix.leading + row], dtype));
    }
  }
  matrix.data = wide.data();
  matrix.leading = rows;
  return wide;
}

void multiply_narrow(const Gemm& gemm) {
  std::vector<float> product(int64_t{gemm.m} * gemm.n);
  auto* result = static_cast<uint16_t*>(gemm.c);
  for (int64_t batch = 0; batch < gemm.batch; ++batch) {
    Gemm wide = gemm;
    const std::vector<float> a = widen_batch(wide.a, gemm.dtype, batch, gemm.m, gemm.k);
    const std::vector<float> b = widen_batch(wide.b, gemm.dtype, batch, gemm.k, gemm.n);
    wide.batch = 1;
    wide.c = product.data();
    multiply<float>(wide);
    for (const float value : product) *result++ = narrow(value, gemm.dtype);
  }
}

}  // namespace

void require_host_blas() {
  host_gemm<float>();
  host_gemm<double>();
}

void compute_on_host(const Gemm& gemm) {
  if (gemm.dtype == f64) return multiply<double>(gemm);
  if (gemm.dtype == f32) return multiply<float>(gemm);
  multiply_narrow(gemm);
}

}  // namespace polywell::runtime
