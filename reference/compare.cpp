#include "reference/compare.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "reference/elements.h"
#include "support/error.h"

namespace polywell::reference {
namespace {

struct FloatFormat {
  Tolerance tolerance;
  double subnormal_step;
};

FloatFormat format_of(DType dtype) {
  switch (dtype) {
    case f8e4m3: return {{0.125, 1.6e-2}, 0x1p-9};
    case f8e5m2: return {{0.25, 3.2e-2}, 0x1p-16};
    case f16: return {{2e-3, 2.5e-4}, 0x1p-24};
    case bf16: return {{1.6e-2, 2e-3}, 0x1p-133};
    case f32: return {{5e-5, 5e-5}, 0x1p-149};
    case f64: return {{1e-11, 1e-11}, 0x1p-1074};
    default: return {};
  }
}

/// Whether every correct implementation gives the same bits from the same operands.
bool is_exact(const ir::Node& node) {
  using enum ir::ScalarOp;
  if (!is_floating(node.dtype)) return true;
  const auto selects = [](ir::Combiner combiner) {
    return combiner == ir::Combiner::Max || combiner == ir::Combiner::Min;
  };
  if (const auto* reduction = node.as<ir::Reduce>()) return selects(reduction->combiner);
  if (const auto* scatter = node.as<ir::Scatter>()) {
    return !scatter->combiner || selects(*scatter->combiner);
  }
  if (const auto* scan = node.as<ir::Scan>()) {
    return scan->recurrence == ir::Recurrence::Max || scan->recurrence == ir::Recurrence::Min;
  }
  if (const auto* map = node.as<ir::Map>()) {
    constexpr ir::ScalarOp kExact[] = {Cast, Bitcast, Where, Neg,   Abs,   Max,
                                       Min,  Floor,   Ceil,  Trunc, Round, Copysign};
    return std::ranges::count(kExact, map->op) > 0;
  }
  return node.as<ir::Dot>() == nullptr && node.as<ir::External>() == nullptr;
}

/// Attention may round its probabilities before it normalizes them. Each then differs from ours by
/// up to two roundings, and those errors do not shrink where the weighted values cancel.
Tolerance room_for_attention(const ir::Graph& graph, const ir::Node& node) {
  constexpr double kTimesTheUsual = 25;
  if (node.as<ir::Dot>() == nullptr || !node.origin ||
      !node.origin->op.ends_with("scaled_dot_product_attention")) {
    return {};
  }
  const DType dtype = graph[node.operands[0]].dtype;
  return {.of_typical =
              is_narrow_float(dtype) ? kTimesTheUsual * tolerance_of(dtype).of_typical : 0};
}

std::string list_text(std::span<const int64_t> numbers) {
  return ir::to_string(ir::Shape(numbers.begin(), numbers.end()));
}

std::string index_text(std::vector<int64_t> sizes, int64_t position) {
  for (auto size = sizes.rbegin(); size != sizes.rend(); ++size) {
    position /= std::exchange(*size, position % *size);
  }
  return list_text(sizes);
}

double typical_magnitude(const HostView& view) {
  double mean = 0, finite = 0;
  const int64_t total = count_of(view.sizes);
  for_each_block(total, [&](int64_t first, size_t count) {
    Block block;
    load(view, first, {block.data(), count});
    for (const Element& element : std::span(block).first(count)) {
      if (!std::isfinite(element.real)) continue;
      mean += std::abs(element.real) / static_cast<double>(total);
      finite += 1;
    }
  });
  return finite == 0 ? 0 : mean * (static_cast<double>(total) / finite);
}

}  // namespace

Tolerance tolerance_of(DType dtype) { return format_of(dtype).tolerance; }

Tolerance tolerance_of(const ir::Graph& graph, ir::NodeId node) {
  std::vector<Tolerance> tolerances(node + 1);
  for (ir::NodeId id = 0; id <= node; ++id) {
    Tolerance& tolerance = tolerances[id];
    const auto widen = [&](Tolerance other) {
      tolerance = {std::max(tolerance.relative, other.relative),
                   std::max(tolerance.of_typical, other.of_typical)};
    };
    for (const ir::NodeId operand : graph[id].operands) widen(tolerances[operand]);
    if (tolerance.relative > 0 || !is_exact(graph[id])) widen(tolerance_of(graph[id].dtype));
    widen(room_for_attention(graph, graph[id]));
  }
  return tolerances[node];
}

Comparison compare(const HostView& got, const HostView& want, Tolerance tolerance) {
  const int64_t total = count_of(want.sizes);
  if (got.dtype != want.dtype || got.sizes != want.sizes) {
    return {total, 0,
            fmt::format("got {}{}, expected {}{}", name_of(got.dtype), list_text(got.sizes),
                        name_of(want.dtype), list_text(want.sizes))};
  }
  const bool is_real = is_floating(want.dtype);
  const bool has_slack =
      is_real && tolerance.relative + tolerance.of_typical + tolerance.absolute > 0;
  const double slack =
      has_slack ? tolerance.of_typical * typical_magnitude(want) + tolerance.absolute : 0;
  const double step = has_slack ? format_of(want.dtype).subnormal_step : 0;

  Comparison result;
  const auto agree = [&](Element a, Element b) {
    const double error =
        is_real ? std::abs(a.real - b.real)
                : std::abs(static_cast<double>(a.integer) - static_cast<double>(b.integer));
    if (std::isfinite(error)) result.max_error = std::max(result.max_error, error);
    if (!is_real) return a.integer == b.integer;
    if (!std::isfinite(error)) {
      return a.real == b.real || (std::isnan(a.real) && std::isnan(b.real));
    }
    return error <= std::max(step, tolerance.relative * std::abs(b.real) + slack);
  };
  const auto text = [&](Element element) {
    return is_real ? fmt::format("{:.{}g}", element.real, want.dtype == f64 ? 17 : 9)
                   : std::to_string(element.integer);
  };
  for_each_block(total, [&](int64_t first, size_t count) {
    Block a, b;
    load(got, first, {a.data(), count});
    load(want, first, {b.data(), count});
    for (size_t k = 0; k < count; ++k) {
      if (agree(a[k], b[k]) || result.mismatches++ > 0) continue;
      result.problem = fmt::format("at {} got {}, expected {}",
                                   index_text(want.sizes, first + static_cast<int64_t>(k)),
                                   text(a[k]), text(b[k]));
    }
  });
  if (result.mismatches > 0) {
    result.problem = fmt::format("{} of {} differ; {}", result.mismatches, total, result.problem);
  }
  return result;
}

}  // namespace polywell::reference
