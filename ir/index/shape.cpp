#include "ir/index/shape.h"

namespace polywell::ir {

Expr product(std::span<const Expr> factors) {
  Expr result = 1;
  for (const Expr& factor : factors) result = result * factor;
  return result;
}

std::vector<Expr> row_major_strides(std::span<const Expr> shape) {
  std::vector<Expr> strides(shape.size(), 1);
  for (size_t k = shape.size(); k > 1; --k) strides[k - 2] = strides[k - 1] * shape[k - 1];
  return strides;
}

Expr dot(std::span<const Expr> index, std::span<const Expr> strides) {
  Expr sum = 0;
  for (size_t k = 0; k < index.size(); ++k) sum = sum + index[k] * strides[k];
  return sum;
}

Index identity_index(std::span<const Expr> shape) {
  Index index;
  for (const Expr& extent : shape) index.push_back(Expr::axis(std::ssize(index), extent));
  return index;
}

Index composed(const Index& inner, std::span<const Expr> outer) {
  Index index;
  for (const Expr& position : inner) index.push_back(substitute_axes(position, outer));
  return index;
}

Expr flatten(std::span<const Expr> index, std::span<const Expr> shape) {
  Expr position = 0;
  for (size_t k = 0; k < index.size(); ++k) position = position * shape[k] + index[k];
  return position;
}

Index unflatten(const Expr& position, std::span<const Expr> shape) {
  Index index(shape.size());
  Expr rest = position;
  size_t outermost = 0;
  while (outermost + 1 < shape.size() && shape[outermost] == 1) ++outermost;
  for (size_t k = shape.size(); k > outermost + 1; --k) {
    index[k - 1] = rest % shape[k - 1];
    rest = rest / shape[k - 1];
  }
  if (!shape.empty() && shape[outermost] != 1) index[outermost] = rest;
  return index;
}

std::string to_string(std::span<const Expr> list) {
  std::string text;
  for (const Expr& item : list) text += (text.empty() ? "" : ", ") + to_string(item);
  return "[" + text + "]";
}

}  // namespace polywell::ir
