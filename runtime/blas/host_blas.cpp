#include <algorithm>
#include <memory>
#include <utility>

#include "runtime/blas/blas.h"
#include "runtime/blas/conversions.h"
#include "runtime/blas/host_library.h"

namespace polywell::runtime {
namespace {

// Narrow floats are multiplied in f32, a tile of the result at a time. A tile is large enough that
// widening costs little beside multiplying, and the scratch memory is at most 6 MB.
constexpr int kTileSide = 1024;
constexpr int kTileElements = kTileSide * kTileSide;
constexpr int kPanelElements = 256 * kTileSide;

const char* transposition(const Gemm::Matrix& matrix) { return matrix.is_transposed ? "T" : "N"; }

template <class Real>
void multiply(const Gemm& g, HostGemm<Real>* gemm) {
  const Real one = 1;
  const Real zero = 0;
  for (int64_t i = 0; i < g.batch; ++i) {
    gemm(transposition(g.a), transposition(g.b), &g.m, &g.n, &g.k, &one,
         static_cast<const Real*>(g.a.data) + i * g.a.batch_stride, &g.a.leading,
         static_cast<const Real*>(g.b.data) + i * g.b.batch_stride, &g.b.leading, &zero,
         static_cast<Real*>(g.c) + i * g.c_batch_stride, &g.c_leading, 1, 1);
  }
}

struct Range {
  int64_t first;
  int count;

  /// The piece of [0, end) that starts at `first`.
  static Range piece(int64_t first, int most, int end) {
    return {first, static_cast<int>(std::min<int64_t>(most, end - first))};
  }
};

/// A part of a narrow operand, in f32. It is kept while the same part is asked for.
class Panel {
 public:
  Panel(const Gemm::Matrix& matrix, DType dtype, int elements)
      : matrix_(matrix),
        dtype_(dtype),
        values_(std::make_unique_for_overwrite<float[]>(elements)) {}

  /// The ranges are of the matrix once transposed, but the copy keeps its order in memory.
  void load(int64_t batch, Range rows, Range columns) {
    if (matrix_.is_transposed) std::swap(rows, columns);
    const uint16_t* source = static_cast<const uint16_t*>(matrix_.data) +
                             batch * matrix_.batch_stride + columns.first * matrix_.leading +
                             rows.first;
    if (source == source_ && rows.count == rows_ && columns.count == columns_) return;
    source_ = source;
    rows_ = rows.count;
    columns_ = columns.count;
    for (int64_t column = 0; column < columns_; ++column) {
      widen(dtype_, source + column * matrix_.leading, &values_[column * rows_], rows_);
    }
  }

  const float* values() const { return values_.get(); }
  const int& leading() const { return rows_; }

 private:
  Gemm::Matrix matrix_;
  DType dtype_;
  std::unique_ptr<float[]> values_;
  const uint16_t* source_ = nullptr;
  int rows_ = 0;
  int columns_ = 0;
};

class NarrowProduct {
 public:
  explicit NarrowProduct(const Gemm& gemm)
      : gemm_(gemm),
        rows_(std::min(gemm.m, kTileSide)),
        columns_(std::min(gemm.n, kTileSide)),
        depth_(std::min(gemm.k, kPanelElements / std::max(rows_, columns_))),
        batches_(batches_together()),
        a_(gemm.a, gemm.dtype, rows_ * depth_),
        b_(gemm.b, gemm.dtype, depth_ * columns_) {
    if (gemm.result_dtype == f32) return;
    sums_ = std::make_unique_for_overwrite<float[]>(int64_t{batches_} * rows_ * columns_);
  }

  void compute() {
    for (int64_t batch = 0; batch < gemm_.batch; batch += batches_) {
      for (int64_t column = 0; column < gemm_.n; column += columns_) {
        for (int64_t row = 0; row < gemm_.m; row += rows_) {
          const Tile tile{.batches = Range::piece(batch, batches_, gemm_.batch),
                          .rows = Range::piece(row, rows_, gemm_.m),
                          .columns = Range::piece(column, columns_, gemm_.n)};
          sum(tile);
          if (sums_) store(tile);
        }
      }
    }
  }

 private:
  struct Tile {
    Range batches;
    Range rows;
    Range columns;
  };

  /// A panel of a repeated operand serves as many matrices as there is room for the sums of.
  int batches_together() const {
    if (gemm_.a.batch_stride != 0 && gemm_.b.batch_stride != 0) return 1;
    if (gemm_.result_dtype == f32) return gemm_.batch;
    return std::min(gemm_.batch, kTileElements / (rows_ * columns_));
  }

  /// In the result, of a tile's first element in its `nth` matrix.
  int64_t offset_of(const Tile& tile, int64_t nth) const {
    return (tile.batches.first + nth) * gemm_.c_batch_stride +
           tile.columns.first * gemm_.c_leading + tile.rows.first;
  }

  void sum(const Tile& tile) {
    const float one = 1;
    for (int64_t term = 0; term < gemm_.k; term += depth_) {
      const Range terms = Range::piece(term, depth_, gemm_.k);
      const float kept = term == 0 ? 0 : 1;
      for (int64_t nth = 0; nth < tile.batches.count; ++nth) {
        a_.load(tile.batches.first + nth, tile.rows, terms);
        b_.load(tile.batches.first + nth, terms, tile.columns);
        float* sums = sums_ ? &sums_[nth * columns_ * rows_]
                            : static_cast<float*>(gemm_.c) + offset_of(tile, nth);
        host_blas().sgemm(transposition(gemm_.a), transposition(gemm_.b), &tile.rows.count,
                          &tile.columns.count, &terms.count, &one, a_.values(), &a_.leading(),
                          b_.values(), &b_.leading(), &kept, sums,
                          sums_ ? &rows_ : &gemm_.c_leading, 1, 1);
      }
    }
  }

  void store(const Tile& tile) const {
    for (int64_t nth = 0; nth < tile.batches.count; ++nth) {
      uint16_t* result = static_cast<uint16_t*>(gemm_.c) + offset_of(tile, nth);
      for (int64_t column = 0; column < tile.columns.count; ++column) {
        narrow(gemm_.result_dtype, &sums_[(nth * columns_ + column) * rows_],
               result + column * gemm_.c_leading, tile.rows.count);
      }
    }
  }

  const Gemm& gemm_;
  int rows_;
  int columns_;
  int depth_;
  int batches_;
  Panel a_;
  Panel b_;
  std::unique_ptr<float[]> sums_;  ///< Null for a result in f32, which holds its own.
};

}  // namespace

void compute_on_host(const Gemm& gemm) {
  if (gemm.dtype == f64) return multiply(gemm, host_blas().dgemm);
  if (gemm.dtype == f32) return multiply(gemm, host_blas().sgemm);
  NarrowProduct(gemm).compute();
}

}  // namespace polywell::runtime
