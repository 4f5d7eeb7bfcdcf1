#include "reference/size_values.h"

#include <algorithm>
#include <set>

#include "reference/elements.h"
#include "support/error.h"

namespace polywell::reference {

SizeValues::SizeValues(const ir::Graph& graph, std::span<const HostView> arguments)
    : sizes_(graph.sizes), solved_(graph.sizes.symbols().size()) {
  if (arguments.size() != graph.arguments.size()) {
    fail("{} takes {} arguments, but was given {}", graph.name, graph.arguments.size(),
         arguments.size());
  }
  for (bool has_progressed = true; has_progressed;) {
    has_progressed = false;
    for (size_t k = 0; k < arguments.size(); ++k) {
      const ir::Shape shape = sizes_.resolve(graph[graph.arguments[k].node].shape);
      for (size_t axis = 0; axis < std::min(shape.size(), arguments[k].sizes.size()); ++axis) {
        has_progressed |= solve(shape[axis], arguments[k].sizes[axis]);
      }
    }
  }
  for (size_t k = 0; k < arguments.size(); ++k) {
    const ir::Node& node = graph[graph.arguments[k].node];
    const HostView& given = arguments[k];
    if (given.dtype != node.dtype || given.sizes != (*this)(node.shape)) {
      fail("argument '{}' is {}{}, but the graph takes {}{}", node.name, name_of(given.dtype),
           ir::to_string(ir::Shape(given.sizes.begin(), given.sizes.end())), name_of(node.dtype),
           ir::to_string(sizes_.resolve(node.shape)));
    }
  }
  for (const ir::Guard& guard : sizes_.guards()) {
    const int64_t value = (*this)(guard.value);
    if (guard.required && (guard.is_equality ? value != 0 : value < 0)) {
      fail("the arguments break what the graph assumes: {}", guard.reason);
    }
  }
}

/// Where the extent is linear in one open symbol.
bool SizeValues::solve(const ir::Expr& extent, int64_t size) {
  std::set<int> open;
  ir::for_each_atom(extent, [&](const ir::Atom& atom) {
    if (atom.is_variable() && !solved_[atom.number]) open.insert(atom.number);
  });
  if (open.size() != 1) return false;
  const ir::Sizes::Symbol& symbol = sizes_.symbols()[*open.begin()];
  std::optional<int64_t>& value = solved_[*open.begin()];
  const auto extent_at = [&](int64_t guess) {
    value = guess;
    return (*this)(extent);
  };
  const int64_t slope = extent_at(symbol.example + 1) - extent_at(symbol.example);
  const int64_t shortfall = size - extent_at(symbol.example);
  const int64_t guess = symbol.example + (slope == 0 ? 0 : shortfall / slope);
  if (guess < symbol.least || extent_at(guess) != size) value.reset();
  return value.has_value();
}

int64_t SizeValues::value_of(const ir::Atom& symbol) const {
  const ir::Sizes::Symbol& known = sizes_.symbols()[symbol.number];
  return known.definition ? (*this)(*known.definition)
                          : solved_[symbol.number].value_or(known.example);
}

int64_t SizeValues::operator()(const ir::Expr& size) const {
  return ir::evaluate(sizes_.resolve(size),
                      [&](const ir::Atom& symbol) { return value_of(symbol); });
}

std::vector<int64_t> SizeValues::operator()(const ir::Shape& shape) const {
  std::vector<int64_t> values;
  for (const ir::Expr& extent : shape) values.push_back((*this)(extent));
  return values;
}

void SizeValues::evaluate(const ir::Expr& expr, std::span<const int64_t> sizes, int64_t first,
                          std::span<int64_t> out) const {
  std::ranges::fill(out, expr.offset());
  for (const ir::Term& term : expr.terms()) {
    Offsets product, factor;
    std::fill_n(product.begin(), out.size(), term.coefficient);
    for (const ir::AtomRef& atom : term.factors) {
      evaluate(*atom, sizes, first, {factor.data(), out.size()});
      for (size_t k = 0; k < out.size(); ++k) product[k] *= factor[k];
    }
    for (size_t k = 0; k < out.size(); ++k) out[k] += product[k];
  }
}

void SizeValues::evaluate(const ir::Atom& atom, std::span<const int64_t> sizes, int64_t first,
                          std::span<int64_t> out) const {
  using enum ir::Atom::Kind;
  if (atom.kind == Size) return (void)std::ranges::fill(out, value_of(atom));
  if (atom.kind == Ranged) {
    std::vector<int64_t> unit(sizes.size());
    unit[atom.number] = 1;
    return strided_offsets(sizes, unit, first, out);
  }
  Offsets right;
  evaluate(atom.left, sizes, first, out);
  evaluate(atom.right, sizes, first, {right.data(), out.size()});
  for (size_t k = 0; k < out.size(); ++k) {
    const int64_t a = out[k], b = right[k];
    if (atom.kind == Min || atom.kind == Max) {
      out[k] = atom.kind == Min ? std::min(a, b) : std::max(a, b);
    } else {
      const int64_t quotient = a / b - (a % b < 0);
      out[k] = atom.kind == Div ? quotient : a - quotient * b;
    }
  }
}

}  // namespace polywell::reference
