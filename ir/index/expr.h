#pragma once

// The index algebra. Shapes, addresses, masks, guards and launch sizes are all an Expr: a canonical
// sum of products of atoms, where an atom is a variable, a floor division, a modulo, a minimum or a
// maximum. Every operation simplifies by the ranges of the variables. With j in [0, H):
//
//     (i * H + j) / H          is  i
//     (8 * v + 3) % (8 * K)    is  8 * (v % K) + 3
//     (k / H) * H + k % H      is  k

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "polywell/error.h"
#include "support/hash.h"

namespace polywell::ir {

struct Atom;
struct Term;
using AtomRef = std::shared_ptr<const Atom>;

/// Thrown where a coefficient, a bound or a value leaves the range of 64 bits. A long chain of
/// views can do that although every tensor in it is small.
class IndexOverflow : public Error {
 public:
  IndexOverflow() : Error("a size or offset does not fit in 64 bits") {}
};

/// What a variable with a range stands for.
enum class Variable : uint8_t {
  Axis,      ///< Of a tensor or of a loop nest.
  Position,  ///< One that a gather reads from a tensor.
  Lane,      ///< Of a vector.
  Register,  ///< A scalar that a kernel has computed.
};

/// An immutable integer expression, cheap to copy and to compare.
class Expr {
 public:
  Expr(int64_t value = 0) : offset_(value) {}  // NOLINT(google-explicit-constructor)

  /// A symbolic size, which is at least `least`. `Sizes` makes these.
  static Expr size(int id, std::string name, int64_t least);

  /// A variable that runs over [0, extent). Ids are counted apart for each kind.
  static Expr variable(Variable kind, int id, const Expr& extent);

  /// Within an index map, `id` is the axis of the result.
  static Expr axis(int id, const Expr& extent) { return variable(Variable::Axis, id, extent); }

  static Expr of(AtomRef atom);
  static Expr of(std::vector<Term> terms, int64_t offset);

  /// The expression is the sum of its terms, plus the offset.
  std::span<const Term> terms() const;
  int64_t offset() const { return offset_; }

  std::optional<int64_t> constant() const;
  /// The atom, if the expression is one atom and nothing else.
  const Atom* atom() const;
  /// False where it depends on sizes alone.
  bool has_axes() const;
  bool uses(const Expr& variable) const;

  /// Bounds over all values of the axes, in terms of sizes.
  Expr lower() const;
  Expr upper() const;

  /// Equal for expressions of the same canonical form. Others may still have equal values.
  Fingerprint id() const;
  bool operator==(const Expr& other) const;

 private:
  struct Sum;
  friend Expr operator+(const Expr&, const Expr&);

  std::shared_ptr<const Sum> sum_;
  int64_t offset_;
};

struct Atom {
  enum class Kind : uint8_t { Size, Ranged, Div, Mod, Min, Max };

  Kind kind;
  Variable variable = Variable::Axis;  ///< Which kind of Ranged variable.
  int number = 0;                      ///< The id of a variable.
  std::string name;                    ///< Of a size.
  Expr left;                           ///< An operand, or the extent of a Ranged variable.
  Expr right;
  bool has_axes = false;
  Expr lower;  ///< In terms of sizes; a constant where the atom has no axes.
  Expr upper;  ///< Set only where the atom has axes.
  Fingerprint id;

  bool is_variable() const { return kind == Kind::Size || kind == Kind::Ranged; }
  bool is(Variable wanted) const { return kind == Kind::Ranged && variable == wanted; }
};

struct Term {
  int64_t coefficient;
  std::vector<AtomRef> factors;  ///< Sorted, and never empty within an Expr.
};

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator*(const Expr& a, const Expr& b);

/// Floor division and its remainder. The divisor is positive and has no axes.
Expr operator/(const Expr& a, const Expr& divisor);
Expr operator%(const Expr& a, const Expr& divisor);
Expr ceil_div(const Expr& a, const Expr& divisor);
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);

/// The quotient, where the divisor provably leaves no remainder.
std::optional<Expr> exact_quotient(const Expr& a, const Expr& divisor);

/// True only with a proof, for every value of every variable.
bool provably_nonnegative(const Expr& a);

/// A number that divides every value of the expression; 0 for zero.
int64_t known_factor(const Expr& a);

/// Replaces each variable for which `replacement` gives an expression.
using Substitution = std::function<std::optional<Expr>(const Atom& variable)>;
Expr substitute(const Expr& a, const Substitution& replacement);

/// Replaces axis k by `index[k]`, and leaves other variables alone.
Expr substitute_axes(const Expr& a, std::span<const Expr> index);

int64_t evaluate(const Expr& a, const std::function<int64_t(const Atom& variable)>& value_of);

/// Visits every atom, operands first.
void for_each_atom(const Expr& a, const std::function<void(const Atom&)>& visit);

/// In the syntax of graph files; axis k prints as `ik`.
std::string to_string(const Expr& a);

}  // namespace polywell::ir

template <>
struct std::hash<polywell::ir::Expr> {
  size_t operator()(const polywell::ir::Expr& key) const { return key.id().low; }
};
