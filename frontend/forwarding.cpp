#include "frontend/forwarding.h"

#include "support/overloaded.h"

namespace polywell::frontend {

Passed::Passed(const Operand& operand)
    : value(match(
          operand.value, [](std::monostate) { return Value(); },
          [](const auto& held) { return Value(held); })) {}

Passed::Passed(const std::vector<Operand>& operands) {
  Value::List list;
  for (const Operand& operand : operands) list.push_back(Passed(operand).value);
  value = std::move(list);
}

std::vector<Tensor> call_for_list(std::string_view op, Location at, PassedList passed) {
  std::vector<Value> arguments;
  for (const Passed& argument : passed) arguments.push_back(argument.value);
  const Value result = call(op, arguments, {}, at);
  if (const auto* tensor = result.as<Tensor>()) return {*tensor};
  std::vector<Tensor> tensors;
  for (const Value& item : *result.as<Value::List>()) tensors.push_back(*item.as<Tensor>());
  return tensors;
}

}  // namespace polywell::frontend
