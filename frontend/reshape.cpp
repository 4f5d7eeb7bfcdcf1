#include "frontend/reshape.h"

#include <algorithm>

#include "frontend/gradient/gradient.h"
#include "support/error.h"

namespace polywell::frontend {
namespace {

using ir::Expr;

constexpr std::string_view kReason = "a reshape keeps the number of elements";

/// A reshape to [4, H / 4] works only where 4 divides H. Assuming so makes the sizes polynomials.
void assume_exact_divisions(const ir::Shape& shape) {
  for (const Expr& extent : shape) {
    ir::for_each_atom(extent, [](const ir::Atom& atom) {
      if (atom.kind == ir::Atom::Kind::Div && example(atom.left) % example(atom.right) == 0) {
        sizes().divisible(atom.left, atom.right, kReason);
      }
    });
  }
}

std::optional<Expr> quotient(const Expr& a, const Expr& b) {
  return ir::exact_quotient(sizes().resolve(a), sizes().resolve(b));
}

/// Assumes that `part` divides the axis that it most likely comes from: the nearest to the front or
/// the back that the new shape does not keep. Thus [N, H] to [-1, 64] assumes nothing of N.
void assume_source(const Expr& part, ir::Shape from, const ir::Shape& to, bool is_from_back) {
  if (is_from_back) std::ranges::reverse(from);
  for (const Expr& extent : from) {
    if (std::ranges::count(to, extent) > 0 || example(extent) % example(part) != 0) continue;
    if (example(extent) == example(part)) {
      equal(extent, part, kReason);
    } else {
      sizes().divisible(extent, part, kReason);
    }
    return;
  }
}

/// The size that the -1 at `open` stands for, if there is one.
std::optional<Expr> infer_size(const ir::Shape& from, const ir::Shape& to, size_t open) {
  if (is_empty(from)) return 0;
  Expr rest = ir::product(from);
  std::vector<size_t> unmatched;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (axis == open) continue;
    if (const auto exact = quotient(rest, to[axis])) {
      rest = *exact;
    } else {
      unmatched.push_back(axis);
    }
  }
  for (const size_t axis : unmatched) {
    assume_source(to[axis], from, to, axis > open);
    if (!quotient(rest, to[axis]) && !sizes().divisible(rest, to[axis], kReason)) {
      return std::nullopt;
    }
    rest = sizes().resolve(rest) / sizes().resolve(to[axis]);
  }
  return rest;
}

/// Axes [first, end) of the old and of the new shape, which hold the same number of elements.
struct Run {
  size_t from_first, from_end, to_first, to_end;
};

/// The shapes have the same positive number of elements at the example sizes.
std::vector<Run> match_runs(const ir::Shape& from, const ir::Shape& to) {
  // Where the totals always agree, products that agree only at the examples do so by chance.
  const bool always_fits = ir::product(from) == ir::product(to);
  const auto agree = [&](const Expr& a, const Expr& b) {
    return always_fits ? a == b : example(a) == example(b) && equal(a, b, kReason);
  };
  std::vector<Run> runs;
  size_t i = 0, j = 0;
  while (i < from.size() || j < to.size()) {
    Run run{.from_first = i, .to_first = j};
    Expr a = 1, b = 1;
    do {
      const bool grows_old = j == to.size() || (i < from.size() && example(a) <= example(b));
      if (grows_old) {
        a = a * from[i++];
      } else {
        b = b * to[j++];
      }
    } while (!(example(a) > 1 ? agree(a, b) : a == b) && (i < from.size() || j < to.size()));
    equal(a, b, kReason);
    run.from_end = i;
    run.to_end = j;
    runs.push_back(run);
  }
  return runs;
}

}  // namespace

Val reshape_to(Val x, ir::Shape shape) {
  const ir::Shape asked = shape;
  const auto refuse = [&](std::string_view why) {
    fail("cannot reshape {} to {}: {}", describe(x.shape()), describe(asked), why);
  };
  if (std::ranges::count(shape, Expr(-1)) > 1) refuse("only one size may be -1");
  const size_t open = std::ranges::find(shape, Expr(-1)) - shape.begin();
  if (open < shape.size()) shape[open] = 1;
  assume_exact_divisions(shape);
  shape = settle(shape);

  if (open < shape.size()) {
    if (is_empty(shape)) refuse("beside a size of 0, the -1 could be any size");
    const auto inferred = infer_size(x.shape(), shape, open);
    if (!inferred) refuse("the other sizes do not divide the number of elements");
    shape[open] = *inferred;
    shape = settle(shape);
  }
  if (example(ir::product(x.shape())) != example(ir::product(shape))) {
    refuse("the number of elements differs");
  }
  if (is_empty(shape)) return constant(x.dtype(), 0, shape);

  const std::vector<Run> runs = match_runs(x.shape(), shape);
  const ir::Shape from = x.shape();
  shape = sizes().resolve(shape);
  const ir::Index at = ir::identity_index(shape);
  ir::Index index;
  for (const Run& run : runs) {
    if (run.from_first == run.from_end) continue;
    const size_t count = run.to_end - run.to_first;
    const Expr position = ir::flatten(std::span(at).subspan(run.to_first, count),
                                      std::span(shape).subspan(run.to_first, count));
    const ir::Index part = ir::unflatten(
        position, std::span(from).subspan(run.from_first, run.from_end - run.from_first));
    index.insert(index.end(), part.begin(), part.end());
  }
  return with_gradient(reindex(x, shape, index), x,
                       [x](Val gradient, Val) { return reshape_to(gradient, x.shape()); });
}

}  // namespace polywell::frontend
