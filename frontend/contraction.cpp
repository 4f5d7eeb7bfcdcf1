#include "frontend/contraction.h"

#include <algorithm>

#include "support/error.h"

namespace polywell::frontend {
namespace {

void drop_label(Labelled& x, int label) {
  x.value = drop_axes(x.value, {x.axis_of(label)});
  std::erase(x.labels, label);
}

/// What a Dot would give that has no depth.
Val outer_product(Val a, Val b, int batch, DType dtype) {
  const int rank = a.rank() + b.rank() - batch;
  const Val left = insert_axes(convert(a, dtype), axis_range(a.rank(), rank));
  return left * insert_axes(convert(b, dtype), axis_range(batch, a.rank()));
}

bool may_widen(DType from, DType to) {
  if (size_of(to) <= size_of(from)) return false;
  return is_floating(from) ? is_floating(to) : is_integer(to) || size_of(from) == 1;
}

}  // namespace

bool Labelled::has(int label) const { return std::ranges::count(labels, label) > 0; }

int Labelled::axis_of(int label) const {
  const auto found = std::ranges::find(labels, label);
  ensure(found != labels.end(), "an operand of a product lacks an axis");
  return static_cast<int>(found - labels.begin());
}

Val Labelled::arranged(const Labels& order) const {
  ensure(order.size() == labels.size(), "an axis of a product is neither kept nor summed");
  if (order == labels) return value;
  AxisList axes;
  for (const int label : order) axes.push_back(axis_of(label));
  return permute_axes(value, axes);
}

Labels joined(std::initializer_list<Labels> parts) {
  Labels all;
  for (const Labels& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

Labels batch_labels(int count, const Labels& rest) { return joined({axis_range(-count, 0), rest}); }

void drop_broadcast_axes(Labelled& a, Labelled& b) {
  for (const int label : Labels(a.labels)) {
    if (!b.has(label)) continue;
    const ir::Expr left = a.value.shape()[a.axis_of(label)];
    const ir::Expr right = b.value.shape()[b.axis_of(label)];
    if (left == right) continue;
    if (stretches(left, right)) {
      drop_label(a, label);
    } else if (stretches(right, left)) {
      drop_label(b, label);
    } else if (!equal(left, right, "two operands have the same size")) {
      fail("the operands do not broadcast: sizes {} and {} differ", example(left), example(right));
    }
  }
}

Val contract(Labelled a, Labelled b, const Labels& result, DType dtype) {
  drop_broadcast_axes(a, b);
  Labels batch, rows, columns, depth;
  for (const int label : result) {
    (!a.has(label) ? columns : b.has(label) ? batch : rows).push_back(label);
  }
  for (const int label : a.labels) {
    if (std::ranges::count(result, label) == 0) depth.push_back(label);
  }
  const Val left = a.arranged(joined({batch, rows, depth}));
  const Val right = b.arranged(joined({batch, columns, depth}));
  const ir::Dot how{static_cast<int>(batch.size()), static_cast<int>(depth.size())};
  const Val sums = depth.empty() ? outer_product(left, right, how.batch, dtype)
                                 : sums_of_products(left, right, how, dtype);
  return Labelled{sums, joined({batch, rows, columns})}.arranged(result);
}

ProductDTypes::ProductDTypes(DType a, DType b) : sum(sum_dtype(a)), result(a) {
  if (a != b) fail("expected operands of one dtype, got {} and {}", name_of(a), name_of(b));
  if (a == boolean) fail("not defined for the dtype bool");
  if (is_floating(a) && size_of(a) == 1) {
    fail("a product of {} needs a wider result: give it an out_dtype, or cast", name_of(a));
  }
}

ProductDTypes::ProductDTypes(DType a, DType b, const Argument& out_dtype)
    : sum(sum_dtype(a)), result(out_dtype.dtype_or(a)) {
  const bool are_like_bytes = size_of(a) == 1 && size_of(b) == 1 && a != boolean && b != boolean &&
                              is_floating(a) == is_floating(b);
  if (result == a || !are_like_bytes) sum = ProductDTypes(a, b).sum;
  if (result != a && !may_widen(a, result)) {
    out_dtype.refuse(fmt::format("a wider dtype of the same kind as {}", name_of(a)));
  }
  if (is_floating(result) == is_floating(a)) sum = sum_dtype(result);
}

}  // namespace polywell::frontend
