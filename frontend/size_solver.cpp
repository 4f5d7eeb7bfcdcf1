#include "frontend/size_solver.h"

#include <algorithm>
#include <set>

#include "frontend/limits.h"

namespace polywell::frontend {
namespace {

std::set<std::string> unknowns_of(const ir::Expr& extent, const SizeValues& known) {
  std::set<std::string> names;
  ir::for_each_atom(extent, [&](const ir::Atom& atom) {
    if (atom.is_variable() && !known.contains(atom.name)) names.insert(atom.name);
  });
  return names;
}

/// Makes the equation hold by changing one size: not at all if it can stay, else to the least value
/// that fits.
bool solve(const Equation& equation, const std::string& name, SizeValues& values) {
  const auto extent_at = [&](int64_t guess) {
    values[name] = guess;
    return ir::evaluate(equation.first,
                        [&](const ir::Atom& symbol) { return values.at(symbol.name); });
  };
  bool divides = false;
  ir::for_each_atom(equation.first, [&](const ir::Atom& atom) {
    const bool is_division = atom.kind == ir::Atom::Kind::Div || atom.kind == ir::Atom::Kind::Mod;
    divides = divides || (is_division && !atom.right.constant());
  });
  if (divides) return false;
  if (extent_at(values.at(name)) == equation.second) return true;

  // Axes grow with their sizes, so double and then bisect.
  int64_t low = 0, high = 1;
  while (extent_at(high) < equation.second && high < kMaxElements) high *= 2;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (extent_at(middle) < equation.second) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return extent_at(low) == equation.second;
}

}  // namespace

void solve_all(const std::vector<Equation>& equations, const SizeValues& defaults,
               SizeValues& known) {
  const auto advance = [&](const Equation& equation, size_t most_unknowns) {
    const std::set<std::string> unknowns = unknowns_of(equation.first, known);
    if (unknowns.size() > most_unknowns) return false;
    for (auto name = unknowns.rbegin(); name != unknowns.rend(); ++name) {
      for (const std::string& other : unknowns) known[other] = defaults.at(other);
      if (solve(equation, *name, known)) return true;
    }
    for (const std::string& name : unknowns) known.erase(name);
    return false;
  };
  for (bool has_advanced = true; has_advanced;) {
    has_advanced = false;
    for (const Equation& equation : equations) has_advanced |= advance(equation, 1);
    // Where only a product such as G * K is known, all factors but one keep their defaults.
    has_advanced = has_advanced || std::ranges::any_of(equations, [&](const Equation& equation) {
                     return advance(equation, defaults.size());
                   });
  }
}

}  // namespace polywell::frontend
