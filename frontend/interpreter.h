#pragma once

#include <string>
#include <unordered_map>

#include "frontend/syntax.h"

namespace polywell::frontend {

/// The names of a graph file, and the evaluation of its expressions in the current trace.
class Scope {
 public:
  explicit Scope(std::string_view path) : path_(path) {}

  Value evaluate(const Expression& expression);

  /// Gives an assignment's value to its names, and its names to the tensors that have none.
  void assign(const Statement& assignment);

  /// Whether the expression needs only names that are set, and no tensor.
  bool is_plain(const Expression& expression) const;

  const Value& find(const std::string& name);
  bool contains(const std::string& name) const { return values_.contains(name); }
  void set(const std::string& name, Value value) { values_[name] = std::move(value); }
  void forget(const std::string& name) { values_.erase(name); }

 private:
  Value compute(const Expression& expression);
  Value apply(const Expression& expression);
  Value subscript(const Expression& expression);
  Tensor index_tensor(Tensor tensor, const Expression& expression);
  Value copy_of(const Value& value);

  std::string_view path_;
  std::unordered_map<std::string, Value> values_;
  int64_t copied_items_ = 0;
};

}  // namespace polywell::frontend
