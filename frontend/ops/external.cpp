// Calls of registered functions, and the matrix products that are built on them.

#include "frontend/op_table.h"
#include "frontend/reshape.h"
#include "support/error.h"

namespace polywell::frontend {
namespace {

std::vector<Val> call_out(ir::Callee callee, const std::vector<ir::NodeId>& operands) {
  const auto shared = std::make_shared<const ir::Callee>(std::move(callee));
  std::vector<Val> results;
  for (const auto& [dtype, shape] : shared->results) {
    const ir::External result{shared, static_cast<int>(results.size())};
    results.push_back(Trace::current().add(result, dtype, shape, operands));
  }
  return results;
}

Outcome define_external(const Arguments& a) {
  const std::vector<Argument> shapes = a["shapes"].items(), dtypes = a["dtypes"].items();
  if (shapes.empty() || shapes.size() != dtypes.size()) {
    fail("expected a shape and a dtype for each result, got {} shapes and {} dtypes", shapes.size(),
         dtypes.size());
  }
  ir::Callee callee{.name = a["name"].text(), .takes_strides = a["takes_strides"].flag()};
  if (callee.name.starts_with("polywell.")) fail("names that start with 'polywell.' are reserved");
  for (size_t k = 0; k < shapes.size(); ++k) {
    if (!shapes[k].is_list()) shapes[k].refuse("a list of shapes");
    callee.results.push_back({dtypes[k].dtype(), settle(shapes[k].extents())});
  }
  std::vector<ir::NodeId> operands;
  for (const Argument& operand : a["operands"].items()) operands.push_back(operand.tensor().node);
  return call_out(std::move(callee), operands);
}

ir::Shape batch_of(const ir::Shape& shape) { return {shape.begin(), shape.end() - 2}; }

/// The product of two tensors with at least two axes each, whose inner sizes agree.
Val batched_product(Val a, Val b) {
  const ir::Shape left = a.shape(), right = b.shape();
  const ir::Shape batch = broadcast_shapes(batch_of(left), batch_of(right));
  ir::Expr rows = left[left.size() - 2], count = ir::product(batch);
  const ir::Expr &inner = left.back(), &columns = right.back();
  const auto in_batch = [&](const ir::Expr& height, const ir::Expr& width) {
    ir::Shape shape = batch;
    shape.insert(shape.end(), {height, width});
    return settle(shape);
  };
  const ir::Shape shape = in_batch(rows, columns);
  if (is_empty(shape) || inner == 0) return constant(a.dtype(), 0, shape);

  if (ir::product(batch_of(right)) == 1) {
    // One tall product is faster than many with the same right side.
    rows = rows * std::exchange(count, 1);
  } else {
    a = broadcast(a, in_batch(rows, inner));
    b = broadcast(b, in_batch(inner, columns));
  }
  const ir::Callee callee{"polywell.matmul", {{a.dtype(), {count, rows, columns}}}, true};
  const std::vector<Val> results = call_out(callee, {reshape_to(a, {count, rows, inner}).node,
                                                     reshape_to(b, {count, inner, columns}).node});
  return reshape_to(results[0], shape);
}

Val matrix_product(Val a, Val b) {
  if (a.dtype() != b.dtype() || a.dtype() < f16) {
    fail("expected operands of one dtype among f16, bf16, f32 and f64, got {} and {}",
         name_of(a.dtype()), name_of(b.dtype()));
  }
  if (a.rank() == 0 || b.rank() == 0 ||
      !equal(a.shape().back(), b.shape()[std::max(b.rank() - 2, 0)],
             "matrices can be multiplied")) {
    fail("the shapes {} and {} cannot be multiplied", describe(a.shape()), describe(b.shape()));
  }
  // A vector is one row on the left, and one column on the right.
  const Val left = a.rank() == 1 ? insert_axes(a, {0}) : a;
  const Val product = batched_product(left, b.rank() == 1 ? insert_axes(b, {1}) : b);
  AxisList added;
  if (a.rank() == 1) added.push_back(product.rank() - 2);
  if (b.rank() == 1) added.push_back(product.rank() - 1);
  return drop_axes(product, added);
}

Outcome define_matmul(const Arguments& a) {
  const Val left = a["input"].tensor();
  return matrix_product(left, a["other"].tensor());
}

Outcome define_linear(const Arguments& a) {
  const Val x = a["input"].tensor(), weight = a["weight"].tensor();
  if (weight.rank() < 1 || weight.rank() > 2) a["weight"].refuse("a tensor with one or two axes");
  const Val product = matrix_product(x, swap_axes(weight, 0, weight.rank() - 1));
  if (!a["bias"].is_given()) return product;
  const Val bias = a["bias"].tensor();
  if (bias.dtype() != x.dtype()) a["bias"].refuse("the dtype of the input");
  const Val wide = widen(product);
  return convert(wide + broadcast(widen(bias), product.shape()), x.dtype());
}

}  // namespace

OpRows external_ops() {
  return {
      {"matmul|mm|bmm(input, other)", define_matmul},
      {"linear(input, weight, bias=None)", define_linear},
      {"external(name, operands, shapes, dtypes, takes_strides=false)", define_external},
  };
}

}  // namespace polywell::frontend
