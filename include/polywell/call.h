#pragma once

// Ops by name, for language bindings and importers. Graph files and ops.h both come through here.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "polywell/tensor.h"

namespace polywell {

/// An argument or a result of an op. The default is Python's None.
struct Value {
  using List = std::vector<Value>;

  Value() = default;
  Value(bool flag) : data(flag) {}
  Value(int number) : data(int64_t{number}) {}
  Value(int64_t number) : data(number) {}
  Value(double number) : data(number) {}
  Value(const char* text) : data(std::string(text)) {}
  Value(std::string_view text) : data(std::string(text)) {}
  Value(std::string text) : data(std::move(text)) {}
  Value(DType dtype) : data(dtype) {}
  Value(const Size& size) : data(size) {}
  Value(const Tensor& tensor) : data(tensor) {}
  Value(List list) : data(std::move(list)) {}
  template <class Item>
  Value(const std::vector<Item>& items) : data(List(items.begin(), items.end())) {}

  /// Null if it holds something else.
  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&data);
  }
  bool is_none() const { return data.index() == 0; }

  std::variant<std::monostate, bool, int64_t, double, std::string, DType, Size, Tensor, List> data;
};

struct Keyword {
  std::string name;
  Value value;
};

/// Applies an op within the function being traced, binding arguments as Python does. The result is
/// a Tensor, or a list of them.
///
/// For every pointwise op there is also `foreach_OP`, which applies it to each position of the
/// lists among its arguments, and `foreach_OP_`, which also updates the first list and returns it.
Value call(std::string_view op, std::span<const Value> arguments,
           std::span<const Keyword> keywords = {}, Location location = Location::here());

struct OpDescription {
  struct Parameter {
    std::string name;
    std::optional<std::string> default_value;  ///< As written in a graph file.
    bool is_variadic = false;  ///< A list that may also be spread, as in `zeros(2, 3)`.
  };

  std::string name;
  std::string category;   ///< Such as "pointwise" or "view".
  std::string signature;  ///< Such as "softmax(input, dim, dtype=None)".
  std::vector<Parameter> parameters;
  std::vector<std::string> aliases;  ///< Other names that `call` accepts for it.
};

/// Every op, grouped by category.
const std::vector<OpDescription>& list_ops();

}  // namespace polywell
