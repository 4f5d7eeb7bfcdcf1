// Idle threads spin for a while. So where a BLAS has a pool of its own, that and the kernels' pool
// keep each other from the cores, and a model that alternates between them runs at a third of its
// speed. Such a BLAS is called from the kernels' threads, for a piece of the product each.

#include <algorithm>
#include <exception>
#include <span>
#include <vector>

#include "runtime/blas/blas.h"
#include "runtime/blas/host_library.h"
#include "support/cpu_threads.h"

namespace polywell::runtime {
namespace {

/// Fewer multiply-adds take less time than waking a thread.
constexpr double kWorkPerThread = 1 << 18;
/// Keeps pieces in whole tiles of a BLAS's inner kernel, and in cache lines of their own.
constexpr int kPieceUnit = 32;

struct Piece {
  Gemm gemm;
  mutable std::exception_ptr failure;
};

/// The `nth` of so many pieces along the batch, or else along the result's longer side.
Gemm piece_of(Gemm gemm, int64_t nth, int64_t pieces) {
  const auto take = [&](int& extent, int unit) {
    const int64_t units = (int64_t{extent} + unit - 1) / unit, first = units * nth / pieces * unit;
    extent = static_cast<int>(std::min<int64_t>(units * (nth + 1) / pieces * unit, extent) - first);
    return first;
  };
  int64_t in_a = 0, in_b = 0, in_c = 0;
  if (gemm.batch % pieces == 0 || gemm.batch > 4 * pieces) {
    const int64_t first = take(gemm.batch, 1);
    in_a = first * gemm.a.batch_stride;
    in_b = first * gemm.b.batch_stride;
    in_c = first * gemm.c_batch_stride;
  } else if (gemm.n >= gemm.m) {
    const int64_t first = take(gemm.n, kPieceUnit);
    in_b = first * (gemm.b.is_transposed ? 1 : gemm.b.leading);
    in_c = first * gemm.c_leading;
  } else {
    in_c = take(gemm.m, kPieceUnit);
    in_a = in_c * (gemm.a.is_transposed ? gemm.a.leading : 1);
  }
  gemm.a.data = static_cast<const std::byte*>(gemm.a.data) + in_a * size_of(gemm.dtype);
  gemm.b.data = static_cast<const std::byte*>(gemm.b.data) + in_b * size_of(gemm.dtype);
  gemm.c = static_cast<std::byte*>(gemm.c) + in_c * size_of(gemm.result_dtype);
  return gemm;
}

void compute_pieces(const void* pieces, void*, int64_t first, int64_t end) {
  for (const Piece& piece : std::span(static_cast<const Piece*>(pieces) + first, end - first)) {
    try {
      compute_on_host(piece.gemm);
    } catch (...) {
      piece.failure = std::current_exception();
    }
  }
}

}  // namespace

void compute_on_cpu_threads(const Gemm& gemm) {
  if (host_blas().set_threads == nullptr) return compute_on_host(gemm);
  const SerialBlas serial;
  const double work = 1.0 * gemm.batch * gemm.m * gemm.n * gemm.k;
  const auto threads =
      static_cast<int>(std::min<double>(work / kWorkPerThread, cpu_threads().count()));
  if (threads < 2) return compute_on_host(gemm);

  std::vector<Piece> pieces;
  for (int nth = 0; nth < threads; ++nth) {
    const Gemm piece = piece_of(gemm, nth, threads);
    if (piece.m > 0 && piece.n > 0) pieces.push_back({piece});
  }
  cpu_threads().run(compute_pieces, pieces.data(), 0, std::ssize(pieces),
                    static_cast<int>(pieces.size()));
  for (const Piece& piece : pieces) {
    if (piece.failure) std::rethrow_exception(piece.failure);
  }
}

}  // namespace polywell::runtime
