#pragma once

#include <functional>

#include "ir/kernel/kernel.h"

namespace polywell::test {

/// Writes kernel IR by hand, for testing a back end without the schedulers.
class KernelSketch {
 public:
  using Id = ir::ValueId;
  static constexpr ir::Type kNothing{boolean, 0};

  ir::Kernel kernel{.name = "sketch_0"};

  ir::Instruction& operator[](Id id) { return kernel.values[id]; }

  Id add(ir::Opcode opcode, ir::Type type, std::vector<Id> operands = {}, int64_t immediate = 0) {
    kernel.values.push_back({opcode, type, std::move(operands), immediate});
    const auto id = static_cast<Id>(kernel.values.size() - 1);
    if (opcode != ir::Opcode::Carry) (open_ < 0 ? kernel.body : (*this)[open_].body).push_back(id);
    return id;
  }

  Id parameter(std::string name, ir::Type type) {
    kernel.parameters.push_back({std::move(name), type});
    return add(ir::Opcode::Parameter, type, {}, std::ssize(kernel.parameters) - 1);
  }
  Id input(DType dtype) { return parameter("x", {dtype, 1, ir::Memory::ReadOnly}); }
  Id output(DType dtype) { return parameter("y", {dtype, 1, ir::Memory::Global}); }

  Id constant(DType dtype, double value, int lanes = 1) {
    const Id id = add(ir::Opcode::Constant, {dtype, lanes});
    (*this)[id].number = ir::Number::of(dtype, value);
    return id;
  }
  Id index(int64_t value) { return constant(kernel.index_type, static_cast<double>(value)); }

  Id index(ir::IndexOp op, std::vector<Id> operands) {
    const Id id = add(ir::Opcode::Index, {kernel.index_type}, std::move(operands));
    (*this)[id].index_op = op;
    return id;
  }

  Id map(ir::ScalarOp op, ir::Type type, std::vector<Id> operands,
         ir::Precision precision = ir::Precision::Full) {
    const Id id = add(ir::Opcode::Map, type, std::move(operands));
    (*this)[id].op = op;
    (*this)[id].precision = precision;
    return id;
  }

  Id fold(ir::ScalarOp op, Id vector) {
    const Id id = add(ir::Opcode::Fold, {kernel[vector].type.dtype}, {vector});
    (*this)[id].op = op;
    return id;
  }

  Id load(Id pointer, Id offset, int lanes) {
    return add(ir::Opcode::Load, {kernel[pointer].type.dtype, lanes}, {pointer, offset});
  }
  void store(Id pointer, Id offset, Id value) {
    add(ir::Opcode::Store, kNothing, {pointer, offset, value});
  }

  /// `body` takes the iteration and the carries, and returns their next values.
  std::vector<Id> loop(Id count, const std::vector<Id>& initial,
                       const std::function<std::vector<Id>(Id, const std::vector<Id>&)>& body) {
    const Id loop = add(ir::Opcode::Loop, {kernel.index_type}, {count});
    std::vector<Id> carries;
    for (const Id id : initial)
      carries.push_back(add(ir::Opcode::Carry, kernel[id].type, {id}, loop));
    (*this)[loop].carried = carries;
    const Id outer = open_;
    open_ = loop;
    const std::vector<Id> next = body(loop, carries);
    open_ = outer;
    for (size_t k = 0; k < carries.size(); ++k) (*this)[carries[k]].operands.push_back(next[k]);
    return carries;
  }

 private:
  Id open_ = -1;
};

}  // namespace polywell::test
