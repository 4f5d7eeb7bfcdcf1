#pragma once

#include <vector>

#include "ir/nest/loop_nest.h"

namespace polywell::test {

/// Writes a loop nest by hand, for testing the core without a graph or a strategy.
class NestSketch {
 public:
  /// Row-major over some of the nest's axes. Its position is its BufferId.
  struct Tensor {
    DType dtype;
    ir::AxisSet axes;
  };

  explicit NestSketch(ir::Shape extents) : nest{.extents = std::move(extents)} {}

  ir::LoopNest nest;
  std::vector<Tensor> tensors;

  int64_t elements(ir::AxisSet axes) const {
    return ir::product(ir::restricted(nest.extents, axes)).offset();
  }

  /// The row-major position among these axes.
  ir::Expr offset(ir::AxisSet axes) const {
    ir::Expr sum = 0;
    for (const int axis : ir::members_of(axes))
      sum = sum * nest.extents[axis] + nest.variable(axis);
    return sum;
  }

  ir::BufferId add_tensor(DType dtype, ir::AxisSet axes) {
    tensors.push_back({dtype, axes});
    return static_cast<ir::BufferId>(tensors.size() - 1);
  }

  /// Of a new tensor.
  int load(DType dtype, ir::AxisSet axes) {
    return nest.add({ir::Load{add_tensor(dtype, axes), offset(axes)}, dtype});
  }
  int literal(DType dtype, double value) {
    return nest.add({ir::Literal{ir::Number::of(dtype, value)}, dtype});
  }
  int position(ir::AxisSet axes) { return nest.add({ir::IndexValue{offset(axes)}, i64}); }

  int cast(int value, DType dtype) {
    if (nest[value].dtype == dtype) return value;
    return nest.add({ir::Map{ir::ScalarOp::Cast}, dtype, {value}});
  }
  int map(ir::ScalarOp op, int a, int b) { return nest.add({ir::Map{op}, nest[a].dtype, {a, b}}); }

  /// The three lowest bits of an integer of any dtype, which keep later sums exact.
  int low_bits(int value, DType dtype) {
    const int integer = cast(value, i32);
    return cast(map(ir::ScalarOp::And, integer, literal(i32, 7)), dtype);
  }

  /// The Reduction itself, whose value for ArgMax is the maximum.
  int reduce(ir::Combiner combiner, int value, ir::AxisSet kept, ir::AxisSet over) {
    std::vector<int> operands = {value};
    if (ir::finds_position(combiner)) operands.push_back(position(over));
    return nest.add(
        {ir::Reduction{&ir::monoid_of(combiner), kept, over}, nest[value].dtype, operands});
  }
  int position_found_by(int reduction) { return nest.add({ir::StatePart{1}, i64, {reduction}}); }

  /// Into a new tensor. These give the store's position.
  int store(int value, ir::AxisSet axes) {
    return store_to(add_tensor(nest[value].dtype, axes), value);
  }
  int overwrite(int load, int value) { return store_to(nest[load].as<ir::Load>()->buffer, value); }

 private:
  int store_to(ir::BufferId buffer, int value) {
    const ir::AxisSet axes = tensors[static_cast<int>(buffer)].axes;
    nest.stores.push_back({value, buffer, offset(axes), {}, axes});
    return static_cast<int>(nest.stores.size()) - 1;
  }
};

}  // namespace polywell::test
