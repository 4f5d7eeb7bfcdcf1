#include "passes/nest/axes.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>
#include <utility>

#include "passes/nest/access.h"

namespace polywell::passes {
namespace {

using namespace ir;

/// Leaves room below LoopNest::kFirstPosition for the axes that lowering adds.
constexpr size_t kMaxAxes = 48;

/// Like `substitute_axes`, but leaves gathered positions alone.
Expr replace_axes(const Expr& expr, const Index& index) {
  return substitute(expr, [&](const Atom& variable) -> std::optional<Expr> {
    if (variable.kind != Atom::Kind::Axis || variable.number >= std::ssize(index)) return {};
    return index[variable.number];
  });
}

struct Split {
  int axis;
  Expr inner;
};

std::optional<Split> find_split(const Shape& extents, const std::vector<Expr>& exprs) {
  std::optional<Split> split;
  const auto consider = [&](const Atom& atom) {
    if (split || (atom.kind != Atom::Kind::Div && atom.kind != Atom::Kind::Mod)) return;
    for (int axis = 0; axis < std::ssize(extents) && !split; ++axis) {
      const std::optional<Expr> stride = stride_along(atom.left, axis);
      if (!stride || !provably_nonnegative(*stride - 1)) continue;
      const std::optional<Expr> inner = exact_quotient(atom.right, *stride);
      if (inner && *inner != 1 && *inner != extents[axis] &&
          exact_quotient(extents[axis], *inner)) {
        split = {axis, *inner};
      }
    }
  };
  for (const Expr& expr : exprs) for_each_atom(expr, consider);
  return split;
}

std::vector<Expr> distinct_exprs(LoopNest& nest) {
  std::vector<Expr> exprs;
  std::unordered_set<Expr> seen;
  nest.rewrite_exprs([&](const Expr& expr) {
    if (expr.has_axes() && seen.insert(expr).second) exprs.push_back(expr);
    return expr;
  });
  return exprs;
}

Shape extents_of(const LoopNest& nest) {
  Shape extents;
  for (const LoopNest::Axis& axis : nest.axes) extents.push_back(axis.extent);
  return extents;
}

void split_axes(LoopNest& nest) {
  const Refinement refinement = refine(extents_of(nest), distinct_exprs(nest));
  if (refinement.extents.size() == nest.axes.size()) return;
  std::vector<LoopNest::Axis> axes;
  for (size_t k = 0; k < refinement.extents.size(); ++k) {
    axes.push_back({refinement.extents[k], nest.axes[refinement.parents[k]].reduced});
  }
  nest.axes = std::move(axes);
  nest.rewrite_exprs([&](const Expr& expr) { return refinement.apply(expr); });
}

void join_axes(LoopNest& nest) {
  const std::vector<Expr> exprs = distinct_exprs(nest);
  const int rank = std::ssize(nest.axes);
  std::vector<std::vector<std::optional<Expr>>> strides(rank);
  for (int axis = 0; axis < rank; ++axis) {
    for (const Expr& expr : exprs) strides[axis].push_back(stride_along(expr, axis));
  }
  Shape extents = extents_of(nest);
  const auto continues = [&](int inner, int outer) {
    return inner != outer && extents[inner] != 1 && extents[outer] != 1 &&
           nest.axes[inner].reduced == nest.axes[outer].reduced &&
           std::ranges::equal(strides[inner], strides[outer], [&](const auto& a, const auto& b) {
             return a && b && *a * extents[inner] == *b;
           });
  };
  // The inner axis takes over the outer one's range, and the outer one stays at 0.
  for (int inner = rank; inner-- > 0;) {
    for (int outer = rank; outer-- > 0;) {
      if (!continues(inner, outer)) continue;
      extents[inner] = extents[inner] * std::exchange(extents[outer], 1);
      outer = rank;
    }
  }

  std::vector<LoopNest::Axis> axes;
  Index index;
  for (int axis = 0; axis < rank; ++axis) {
    index.push_back(Expr::axis(std::ssize(axes), extents[axis]));
    if (extents[axis] != 1) axes.push_back({extents[axis], nest.axes[axis].reduced});
  }
  if (std::ssize(axes) == rank) return;
  nest.axes = std::move(axes);
  nest.rewrite_exprs([&](const Expr& expr) { return replace_axes(expr, index); });
}

}  // namespace

Expr Refinement::apply(const Expr& expr) const { return replace_axes(expr, old_axes); }

Refinement refine(const Shape& extents, std::vector<Expr> exprs) {
  Refinement result{extents, std::vector<int>(extents.size()), identity_index(extents)};
  std::iota(result.parents.begin(), result.parents.end(), 0);
  while (result.extents.size() < kMaxAxes) {
    const std::optional<Split> split = find_split(result.extents, exprs);
    if (!split) break;
    const int axis = split->axis;
    result.extents[axis] = result.extents[axis] / split->inner;
    result.extents.insert(result.extents.begin() + axis + 1, split->inner);
    result.parents.insert(result.parents.begin() + axis + 1, int{result.parents[axis]});

    Index step = identity_index(result.extents);
    step[axis] = step[axis] * split->inner + step[axis + 1];
    step.erase(step.begin() + axis + 1);
    for (Expr& expr : exprs) expr = replace_axes(expr, step);
    for (Expr& expr : result.old_axes) expr = replace_axes(expr, step);
  }
  return result;
}

void normalize_axes(LoopNest& nest) {
  split_axes(nest);
  join_axes(nest);
}

bool generalize_extent(LoopNest& nest, Sizes& sizes) {
  if (nest.axes.size() != 1 || nest.axes[0].reduced) return false;
  const Expr element = nest.variable(0);
  if (distinct_exprs(nest) != std::vector{element}) return false;
  nest.axes[0].extent = sizes.opaque("elements", nest.axes[0].extent);
  nest.rewrite_exprs([&](const Expr& expr) { return expr == element ? nest.variable(0) : expr; });
  return true;
}

}  // namespace polywell::passes
