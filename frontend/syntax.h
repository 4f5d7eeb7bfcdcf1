#pragma once

// A graph file as a tree.

#include <optional>
#include <string>
#include <vector>

#include "polywell/call.h"

namespace polywell::frontend {

struct Expression {
  enum class Kind : uint8_t {
    Literal,
    Name,
    List,
    Call,       ///< `name` is the op.
    Operator,   ///< `name` is the op that it stands for.
    Subscript,  ///< The first operand is indexed by the others.
    Slice,      ///< Within a subscript: start, end and step.
    Ellipsis,   ///< Within a subscript.
  };

  Kind kind;
  int line;
  std::string name;
  std::vector<Expression> operands;
  Value literal;
  std::string keyword;  ///< Under which it is passed to a call, if any.
  int depth = 1;
};

struct Statement {
  enum class Kind : uint8_t { Size, Input, Assign, Update, Output };

  Kind kind;
  int line;
  std::vector<std::string> names;   ///< None in an assignment that is only a call.
  bool unpacks = false;             ///< Whether an assignment's names are a tuple.
  std::optional<Expression> value;  ///< Of an input, its example.

  // Of an input.
  DType dtype = f32;
  bool is_scalar = false;
  std::vector<Expression> shape;
};

struct Script {
  std::string path;
  std::string text;
  std::vector<Statement> statements;
  std::vector<int> inputs;  ///< Positions in `statements`.
};

Script parse_script(std::string_view text, std::string path);

/// The value of a name such as `true`, `inf` or `f32`.
std::optional<Value> builtin_constant(std::string_view name);

}  // namespace polywell::frontend
