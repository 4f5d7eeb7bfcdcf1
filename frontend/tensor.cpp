#include "polywell/tensor.h"

#include <algorithm>
#include <cmath>

#include "frontend/builder.h"
#include "frontend/limits.h"
#include "support/error.h"

namespace polywell {

using frontend::Trace;
using ir::Expr;

namespace {

frontend::Val value_of(const Tensor& tensor) { return Trace::current().slot(tensor).value; }

/// A bound on every coefficient and partial sum of the expression, at the example sizes.
double magnitude(const Expr& expr) {
  double total = std::abs(static_cast<double>(expr.offset()));
  for (const ir::Term& term : expr.terms()) {
    double product = std::abs(static_cast<double>(term.coefficient));
    for (const ir::AtomRef& factor : term.factors) {
      product *= std::max(1.0, std::abs(static_cast<double>(frontend::example(Expr::of(factor)))));
    }
    total += product;
  }
  return total;
}

void check_magnitude(double bound) {
  if (bound > 0x1p60) fail("arithmetic on sizes passes the limit of 2^60");
}

/// As written out: what is shared counts each time, since that is what evaluating it costs.
int64_t count_atoms(const Expr& expr) {
  int64_t count = 0;
  for (const ir::Term& term : expr.terms()) {
    for (const ir::AtomRef& atom : term.factors) {
      count += 1 + count_atoms(atom->left) + count_atoms(atom->right);
    }
  }
  return count;
}

Size bounded(const Expr& expr) {
  if (count_atoms(expr) > frontend::kMaxSizeTerms) {
    fail("an expression over sizes passes the limit of {} terms", frontend::kMaxSizeTerms);
  }
  return Trace::size_of(expr);
}

/// The operands of a floor division, with signs turned so that the divisor is positive.
struct Division {
  Expr dividend;
  Expr divisor;
  int sign = 1;

  Division(const Size& a, const Size& b) : dividend(Trace::expr_of(a)), divisor(Trace::expr_of(b)) {
    check_magnitude(std::max(magnitude(dividend), magnitude(divisor)));
    if (Size(0) < b) return;
    if (b == 0) fail("a size is divided by zero");
    dividend = -dividend;
    divisor = -divisor;
    sign = -1;
  }
};

}  // namespace

int64_t Size::value() const {
  if (!is_symbolic()) return value_;
  return frontend::sizes().pin(Trace::expr_of(*this), "the traced function read a size");
}

Size operator+(const Size& a, const Size& b) {
  const Expr left = Trace::expr_of(a), right = Trace::expr_of(b);
  check_magnitude(magnitude(left) + magnitude(right));
  return bounded(left + right);
}

Size operator*(const Size& a, const Size& b) {
  const Expr left = Trace::expr_of(a), right = Trace::expr_of(b);
  check_magnitude(magnitude(left) * magnitude(right));
  return bounded(left * right);
}

Size operator-(const Size& a) { return a * -1; }
Size operator-(const Size& a, const Size& b) { return a + -b; }

Size operator/(const Size& a, const Size& b) {
  const Division division(a, b);
  return bounded(division.dividend / division.divisor);
}

Size operator%(const Size& a, const Size& b) {
  const Division division(a, b);
  return bounded(division.dividend % division.divisor * division.sign);
}

bool operator==(const Size& a, const Size& b) {
  return frontend::equal(Trace::expr_of(a), Trace::expr_of(b),
                         "the traced function compared sizes");
}

bool operator<(const Size& a, const Size& b) {
  return !frontend::at_most(Trace::expr_of(b), Trace::expr_of(a),
                            "the traced function compared sizes");
}

DType Tensor::dtype() const { return value_of(*this).dtype(); }
int Tensor::rank() const { return value_of(*this).rank(); }
bool Tensor::is_scalar() const { return value_of(*this).is_scalar; }
Size Tensor::numel() const { return Trace::size_of(ir::product(value_of(*this).shape())); }

Shape Tensor::shape() const {
  Shape shape;
  for (const Expr& extent : value_of(*this).shape()) shape.push_back(Trace::size_of(extent));
  return shape;
}

Size Tensor::size(int axis) const {
  const ir::Shape shape = value_of(*this).shape();
  if (shape.empty()) fail("a 0-dim tensor has no axis {}", axis);
  return Trace::size_of(shape[frontend::wrap_axis(axis, rank())]);
}

Tensor named(const Tensor& value, std::string_view name) {
  Trace::current().rename(value, name);
  return value;
}

}  // namespace polywell
