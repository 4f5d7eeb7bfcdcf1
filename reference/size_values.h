#pragma once

#include "ir/graph/graph.h"
#include "reference/host_tensor.h"

namespace polywell::reference {

/// The numbers that a graph's symbols stand for in one call.
class SizeValues {
 public:
  /// Fails if the arguments do not fit the graph's dtypes, shapes and required guards.
  SizeValues(const ir::Graph& graph, std::span<const HostView> arguments);

  int64_t operator()(const ir::Expr& size) const;
  std::vector<int64_t> operator()(const ir::Shape& shape) const;

  /// The values of an expression over the axes of a tensor, at the row-major positions from `first`
  /// on; at most a block. The expression must be resolved.
  void evaluate(const ir::Expr& expr, std::span<const int64_t> sizes, int64_t first,
                std::span<int64_t> out) const;

 private:
  bool solve(const ir::Expr& extent, int64_t size);
  int64_t value_of(const ir::Atom& symbol) const;
  void evaluate(const ir::Atom& atom, std::span<const int64_t> sizes, int64_t first,
                std::span<int64_t> out) const;

  const ir::Sizes& sizes_;
  std::vector<std::optional<int64_t>> solved_;
};

}  // namespace polywell::reference
