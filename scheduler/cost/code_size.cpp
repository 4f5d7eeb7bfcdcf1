#include "scheduler/cost/code_size.h"

#include "passes/nest/build.h"

namespace polywell::scheduler {

using namespace ir;

int code_size(const Node& node) {
  constexpr int kPlain = 3;
  constexpr int kFunction = 40;
  constexpr int kIndexOp = 6;
  // Nested ones have bounds that are polynomials of ever higher degree.
  constexpr int kDivisionBySize = 72;
  if (const Map* map = node.as<Map>(); map != nullptr && info(map->op).is(kCostly)) {
    return node.dtype == f64 ? 2 * kFunction : kFunction;
  }
  if (node.as<Random>() != nullptr || node.as<Gather>() != nullptr) return kFunction;
  if (const Constant* constant = node.as<Constant>()) {
    const int elements = std::ssize(constant->elements);
    return elements > passes::kMostSelectedElements ? kLoadCode : kPlain * elements;
  }
  int size = kPlain;
  if (const Reindex* view = node.as<Reindex>()) {
    for (const Expr& position : view->index) {
      for_each_atom(position, [&](const Atom& atom) {
        if (!atom.has_axes || atom.is_variable()) return;
        const bool divides = atom.kind == Atom::Kind::Div || atom.kind == Atom::Kind::Mod;
        size += divides && !atom.right.constant() ? kDivisionBySize : kIndexOp;
      });
    }
    size += kPlain * static_cast<int>(view->valid.size());
  }
  return size;
}

}  // namespace polywell::scheduler
