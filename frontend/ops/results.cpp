// Where and how values are stored.

#include "frontend/op_table.h"
#include "support/error.h"

namespace polywell::frontend {
namespace {

Outcome define_update(const Arguments& a) {
  const Val target = a["input"].tensor();
  const Val value = convert(a["value"].operand(), target.dtype());
  return Trace::current().update(a["input"].handle(), broadcast(value, target.shape()));
}

/// A new tensor with the value of "input", and what has been asked of its storage so far.
Trace::Slot storage_of(const Arguments& a) {
  const Trace::Slot& slot = Trace::current().slot(a["input"].handle());
  return {.value = slot.value, .order = slot.order, .may_alias = slot.may_alias};
}

Outcome define_with_memory_order(const Arguments& a) {
  Trace::Slot slot = storage_of(a);
  const int rank = slot.value.rank();
  if (std::ssize(a["dims"].items()) != rank) a["dims"].refuse(fmt::format("{} axes", rank));
  slot.order = a["dims"].axes(rank);
  if (slot.order == axis_range(0, rank)) slot.order.clear();
  return Trace::current().tensor_of(std::move(slot));
}

Outcome define_allow_alias(const Arguments& a) {
  Trace::Slot slot = storage_of(a);
  slot.may_alias = true;
  return Trace::current().tensor_of(std::move(slot));
}

}  // namespace

OpRows result_ops() {
  return {
      {"update|copy_(input, value)", define_update},
      {"with_memory_order(input, *dims)", define_with_memory_order},
      {"allow_alias(input)", define_allow_alias},
  };
}

}  // namespace polywell::frontend
