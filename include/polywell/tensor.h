#pragma once

// The values that a traced function works with. They hold no data, and mean something only on the
// thread that traces the function, until it returns.

#include <concepts>
#include <cstdint>
#include <functional>
#include <source_location>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "polywell/dtype.h"

namespace polywell {

namespace frontend {
class Trace;
}

/// The length of an axis: a number, or an expression over sizes that may change from call to call.
class Size {
 public:
  Size() = default;
  template <std::integral Integer>
  Size(Integer value) : value_(static_cast<int64_t>(value)) {}

  bool is_symbolic() const { return trace_ != 0; }

  /// The length in the call being traced. A call with another length is then traced anew.
  int64_t value() const;

 private:
  friend class frontend::Trace;

  uint64_t trace_ = 0;
  int64_t value_ = 0;  ///< If symbolic, a position in the trace.
};

Size operator+(const Size& a, const Size& b);
Size operator-(const Size& a, const Size& b);
Size operator-(const Size& a);
Size operator*(const Size& a, const Size& b);

/// Floor division and its remainder.
Size operator/(const Size& a, const Size& b);
Size operator%(const Size& a, const Size& b);

/// These answer for the call being traced. A call with another answer is traced anew.
bool operator==(const Size& a, const Size& b);
inline bool operator!=(const Size& a, const Size& b) { return !(a == b); }
bool operator<(const Size& a, const Size& b);
inline bool operator>(const Size& a, const Size& b) { return b < a; }
inline bool operator<=(const Size& a, const Size& b) { return !(b < a); }
inline bool operator>=(const Size& a, const Size& b) { return !(a < b); }

using Shape = std::vector<Size>;

/// A value in a graph, cheap to copy.
class Tensor {
 public:
  DType dtype() const;
  int rank() const;
  Shape shape() const;
  /// A negative axis counts from the end.
  Size size(int axis) const;
  Size numel() const;

  /// Whether it is a run-time scalar, or was computed from such scalars, sizes and numbers alone.
  /// It then promotes like a Python number.
  bool is_scalar() const;

 private:
  friend class frontend::Trace;

  uint64_t trace_ = 0;
  int32_t id_ = 0;
};

/// Gives a value the name that it has in results, dumps and generated code, and returns it.
Tensor named(const Tensor& value, std::string_view name);

/// A place in the user's source.
struct Location {
  std::string_view file;
  int line = 0;

  static Location here(std::source_location call = std::source_location::current()) {
    return {call.file_name(), static_cast<int>(call.line())};
  }
};

/// What an op takes: a tensor, a size or a number, with the line on which it was passed. `{}`
/// leaves out an optional operand.
struct Operand {
  using Call = std::source_location;

  Operand() = default;
  Operand(const Tensor& tensor, Call call = Call::current())
      : value(tensor), location(Location::here(call)) {}
  Operand(const Size& size, Call call = Call::current())
      : value(size), location(Location::here(call)) {}
  template <std::floating_point Real>
  Operand(Real number, Call call = Call::current())
      : value(static_cast<double>(number)), location(Location::here(call)) {}
  template <std::integral Integer>
  Operand(Integer number, Call call = Call::current())
      : value(std::conditional_t<std::same_as<Integer, bool>, bool, int64_t>(number)),
        location(Location::here(call)) {}

  std::variant<std::monostate, bool, int64_t, double, Size, Tensor> value;
  Location location;
};

/// Any callable that can be traced. It takes a Tensor for each argument, or one std::vector<Tensor>
/// of all. It returns nothing, a Tensor, or a tuple, pair, array or vector of these.
class Function {
 public:
  static constexpr int kAnyArity = -1;

  template <class Callable>
    requires(!std::same_as<Callable, Function>)
  Function(Callable callable)
      : arity_(arity_of<Callable>()),
        body_([callable = std::move(callable)](const std::vector<Tensor>& arguments) {
          if constexpr (constexpr int kArity = arity_of<Callable>(); kArity == kAnyArity) {
            return collect([&] { return callable(arguments); });
          } else {
            return spread(callable, arguments, std::make_index_sequence<kArity>());
          }
        }) {}

  int arity() const { return arity_; }
  std::vector<Tensor> operator()(const std::vector<Tensor>& arguments) const {
    return body_(arguments);
  }

 private:
  template <class Callable, class... Tensors>
  static constexpr int arity_of() {
    if constexpr (std::invocable<const Callable&, const Tensors&...>) {
      return sizeof...(Tensors);
    } else if constexpr (sizeof...(Tensors) < 32) {
      return arity_of<Callable, Tensor, Tensors...>();
    } else {
      static_assert(std::invocable<const Callable&, const std::vector<Tensor>&>,
                    "a traced function takes up to 32 Tensors, or one std::vector<Tensor>");
      return kAnyArity;
    }
  }

  template <class Callable, size_t... kPositions>
  static std::vector<Tensor> spread(const Callable& callable, const std::vector<Tensor>& arguments,
                                    std::index_sequence<kPositions...>) {
    return collect([&] { return callable(arguments[kPositions]...); });
  }

  template <class Body>
  static std::vector<Tensor> collect(const Body& body) {
    std::vector<Tensor> results;
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
    } else {
      append(results, body());
    }
    return results;
  }

  template <class Result>
  static void append(std::vector<Tensor>& results, const Result& result) {
    if constexpr (std::same_as<Result, Tensor>) {
      results.push_back(result);
    } else if constexpr (requires { result.begin(); }) {
      for (const auto& part : result) append(results, part);
    } else {
      std::apply([&](const auto&... parts) { (append(results, parts), ...); }, result);
    }
  }

  int arity_;
  std::function<std::vector<Tensor>(const std::vector<Tensor>&)> body_;
};

}  // namespace polywell
