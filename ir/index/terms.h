#pragma once

// What the two halves of the index algebra need of each other.

#include "ir/index/expr.h"

namespace polywell::ir {

/// The order of a term's factors, which is the same in every run.
bool atom_before(const AtomRef& a, const AtomRef& b);

Expr to_expr(const Term& term);

/// Fills in the atom's id.
Expr make_atom(Atom atom);

/// A number that an expression of sizes never goes below, if one can be found.
std::optional<int64_t> least_value(const Expr& a);

/// The operator that makes atoms of this kind.
Expr apply(Atom::Kind kind, const Expr& left, const Expr& right);

/// Joins digits that a division and a modulo took apart.
Expr recombine(const Expr& sum);

}  // namespace polywell::ir
