#include "scheduler/products/choice.h"

#include <fmt/core.h>

#include <algorithm>

#include "scheduler/products/tuning.h"
#include "scheduler/search.h"
#include "timing/library.h"

namespace polywell::scheduler::products {
namespace {

using namespace ir;

struct Microseconds {
  double generated, library;
};

Microseconds predict(const Setting& setting, const Sizes& sizes, const Target& target,
                     bool on_cores) {
  constexpr double kLanesPerCycle = 128;
  const timing::Speeds& speeds = timing::speeds_of(target.sm);
  const auto count = [&](const Expr& extent) { return static_cast<double>(sizes.example(extent)); };
  const double batch = count(setting.batch), rows = count(setting.rows);
  const double columns = count(setting.columns), depth = count(setting.depth);
  const int factor_bytes = size_of(setting.dtype), result_bytes = size_of(setting.result);
  const double lanes = setting.dtype == f64 ? Target::kWarp / speeds.double_cycles : kLanesPerCycle;
  const double rate = on_cores ? 2.0 / factor_bytes : lanes / speeds.mma_per_cycle;
  timing::Product product{batch, rows, columns, depth, factor_bytes, result_bytes, rate};
  const auto pass_over = [&](double bytes) {
    return (speeds.launch + bytes / (speeds.dram_gbps * speeds.dram_efficiency)) / 1000;
  };

  double library = timing::library_microseconds(product, speeds, target.processors);
  if (setting.has_consumer || setting.result != setting.dtype) {
    library += pass_over(batch * rows * columns * (result_bytes + factor_bytes));
  }
  double share = kShareOfLibrary * (on_cores ? speeds.mma_sync_share : 1);
  for (const int side : {0, 1}) {
    if (!setting.has_producer[side]) continue;
    library += pass_over(2 * batch * (side == 0 ? rows : columns) * depth * factor_bytes);
    share *= kShareWithProducer;
  }
  product.rate *= share;
  product.result_bytes = product.operand_bytes;
  return {timing::library_microseconds(product, speeds, target.processors), library};
}

bool stays_in_cache(const Setting& product, Sizes& sizes, const Target& target) {
  constexpr std::string_view kReason = "a product's right factor stays in the cache";
  return product.dtype == f32 && product.result == f32 && target.vector_bytes >= 32 &&
         sizes.prefer_at_most(product.depth, kLongestCachedDepth, kReason) &&
         sizes.prefer_at_most(product.depth * product.columns, kMostCachedFactors, kReason) &&
         sizes.prefer_divisible(product.columns, target.vector_bytes / size_of(f32), kReason);
}

}  // namespace

Way choose_way(const Setting& product, Sizes& sizes, const Target& target, const Tuning& tuning) {
  const DType dtype = product.dtype;
  if (size_of(dtype) == 1 || !is_floating(dtype)) {
    return {true, fmt::format("the library does not take {}", name_of(dtype))};
  }
  if (tuning.generates_products) {
    return {*tuning.generates_products, "the option `products` says so"};
  }
  if (tuning.batch_invariant) return {true, "the library's sums would depend on the batch"};
  if (product.is_in_attention) {
    return {true, "it is part of attention, whose scores then stay on chip"};
  }

  const bool on_cores = target.core_depth(dtype) > 0 && (dtype != f32 || tuning.tf32);
  const bool is_wide = sizes.example(product.rows) <= sizes.example(product.columns);
  if (sizes.prefer_at_most(is_wide ? product.rows : product.columns,
                           on_cores ? kFewRows : kFewRowsInLanes, "a product has few rows")) {
    return {true, "it has few rows, and so is bound by memory"};
  }
  const Expr work = product.batch * product.rows * product.columns * product.depth;
  const auto is_within = [&](int64_t limit) {
    return sizes.prefer_at_most(work, limit, "a product's way was chosen for about this size");
  };
  const bool is_tiny = std::ranges::find_if(kWorkClasses, is_within) == std::begin(kWorkClasses);
  if (target.is_cpu()) {
    if (is_tiny) return {true, "it is too small for a call to pay"};
    if (!stays_in_cache(product, sizes, target)) {
      return {false, "it is large, and the BLAS is tuned for that"};
    }
    return {true, "its right factor stays in the cache", /*reads_matrices=*/true};
  }
  const auto [generated, library] = predict(product, sizes, target, on_cores);
  return {!is_clearly_less(library, generated),
          fmt::format(
              "predicted {:.1f} us generated, and {:.1f} us by cuBLAS with the kernels around it",
              generated, library)};
}

}  // namespace polywell::scheduler::products
