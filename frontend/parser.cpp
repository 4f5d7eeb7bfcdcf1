#include <algorithm>
#include <charconv>
#include <limits>
#include <numbers>

#include "frontend/lexer.h"
#include "frontend/limits.h"
#include "frontend/located.h"
#include "frontend/op_table.h"
#include "frontend/suggestion.h"
#include "frontend/syntax.h"

namespace polywell::frontend {
namespace {

struct Infix {
  std::string_view symbol;
  std::string_view op;
  int precedence;
};

constexpr int kComparison = 1, kPrefix = 8;

// Python's. A power binds tighter than a prefix on its left, and looser than one on its right.
constexpr Infix kInfixes[] = {
    {"==", "eq", kComparison},
    {"!=", "ne", kComparison},
    {"<", "lt", kComparison},
    {"<=", "le", kComparison},
    {">", "gt", kComparison},
    {">=", "ge", kComparison},
    {"|", "bitwise_or", 2},
    {"^", "bitwise_xor", 3},
    {"&", "bitwise_and", 4},
    {"<<", "bitwise_left_shift", 5},
    {">>", "bitwise_right_shift", 5},
    {"+", "add", 6},
    {"-", "sub", 6},
    {"*", "mul", 7},
    {"/", "div", 7},
    {"//", "floor_divide", 7},
    {"%", "remainder", 7},
    {"@", "matmul", 7},
    {"**", "pow", kPrefix},
};

class Parser {
 public:
  Parser(std::string_view text, std::string_view path)
      : path_(path), lexer_(text, path), token_(lexer_.next()), ahead_(lexer_.next()) {}

  std::vector<Statement> statements() {
    std::vector<Statement> result;
    while (token_.kind != Token::Kind::EndOfFile) {
      if (!at_end()) result.push_back(statement());
      if (!at_end()) refuse_token("the end of the line");
      advance();
    }
    return result;
  }

 private:
  using enum Expression::Kind;

  Statement statement() {
    Statement result{Statement::Kind::Assign, token_.line};
    const bool starts_with_name = token_.kind == Token::Kind::Name;
    // The four keywords are ordinary names unless another name follows.
    if (starts_with_name && ahead_.kind == Token::Kind::Name) {
      declaration(result);
    } else if (starts_with_name && ahead_.is("(")) {
      result.value = expression();
    } else {
      result.unpacks = ahead_.is(",");
      result.names = names();
      expect("=");
      result.value = tuple();
    }
    return result;
  }

  void declaration(Statement& result) {
    const std::string_view keyword = advance().text;
    if (keyword == "output") {
      result.kind = Statement::Kind::Output;
      result.names = names();
      return;
    }
    result.names = {name()};
    if (keyword == "input") {
      result.kind = Statement::Kind::Input;
      input_type(result);
      if (accept("=")) result.value = expression();
    } else if (keyword == "size" || keyword == "update") {
      result.kind = keyword == "size" ? Statement::Kind::Size : Statement::Kind::Update;
      expect("=");
      result.value = expression();
    } else {
      refuse(result.line, fmt::format("unknown statement '{}'{}", keyword,
                                      suggestion(keyword, {"size", "input", "update", "output"})));
    }
  }

  void input_type(Statement& input) {
    expect(":");
    const std::string type = name();
    input.is_scalar = (type == "float" || type == "int") && !token_.is("[");
    if (input.is_scalar) {
      input.dtype = type == "float" ? f64 : i64;
      return;
    }
    const std::optional<DType> dtype = parse_dtype(type);
    if (!dtype) {
      std::string known;
      for (const DType each : kAllDTypes) known += fmt::format("{}, ", name_of(each));
      refuse(input.line, fmt::format("unknown dtype '{}'; expected one of {}or for a scalar float "
                                     "or int",
                                     type, known));
    }
    input.dtype = *dtype;
    expect("[");
    input.shape = items("]", &Parser::expression);
  }

  std::vector<std::string> names() {
    std::vector<std::string> result = {name()};
    while (accept(",") && token_.kind == Token::Kind::Name) result.push_back(name());
    return result;
  }

  /// An expression, or several with commas, which make a list.
  Expression tuple() {
    const int line = token_.line;
    Expression first = expression();
    if (!token_.is(",")) return first;
    std::vector<Expression> parts;
    parts.push_back(std::move(first));
    while (accept(",") && !at_end() && !token_.is(")")) parts.push_back(expression());
    return node(List, line, "", std::move(parts));
  }

  Expression expression() { return binary(kComparison); }

  /// Operators that bind at least as tightly as `weakest`.
  Expression binary(int weakest) {
    if (++nesting_ > kMaxNesting) refuse_nesting();
    Expression left = prefixed();
    bool has_compared = false;
    while (token_.kind == Token::Kind::Symbol) {
      const Infix* infix = std::ranges::find(kInfixes, token_.text, &Infix::symbol);
      if (infix == std::end(kInfixes) || infix->precedence < weakest) break;
      const int line = advance().line;
      if (infix->precedence == kComparison && std::exchange(has_compared, true)) {
        refuse(line, "comparisons cannot be chained; write (a < b) & (b < c)");
      }
      std::vector<Expression> sides;
      sides.push_back(std::move(left));
      sides.push_back(binary(std::min(infix->precedence + 1, kPrefix)));
      left = node(Operator, line, infix->op, std::move(sides));
    }
    --nesting_;
    return left;
  }

  Expression prefixed() {
    if (!token_.is("-") && !token_.is("+") && !token_.is("~")) return subscripted();
    const Token prefix = advance();
    std::vector<Expression> operand;
    operand.push_back(binary(kPrefix));
    if (prefix.is("+")) return std::move(operand[0]);
    return node(Operator, prefix.line, prefix.is("-") ? "neg" : "bitwise_not", std::move(operand));
  }

  Expression subscripted() {
    Expression base = primary();
    while (token_.is("[")) {
      const int line = advance().line;
      std::vector<Expression> parts = items("]", &Parser::subscript);
      parts.insert(parts.begin(), std::move(base));
      base = node(Subscript, line, "", std::move(parts));
    }
    if (token_.is(".")) refuse(token_.line, "there are no methods or modules; write op(x, ...)");
    return base;
  }

  Expression primary() {
    const int line = token_.line;
    if (accept("[")) return node(List, line, "", items("]", &Parser::expression));
    if (accept("(")) {
      Expression inner = token_.is(")") ? node(List, line, "", {}) : tuple();
      expect(")");
      return inner;
    }
    switch (token_.kind) {
      case Token::Kind::Number:
        return {.kind = Literal, .line = line, .literal = number(advance())};
      case Token::Kind::String:
        return {.kind = Literal, .line = line, .literal = unquote(advance().text)};
      case Token::Kind::Name: break;
      default: refuse_token("a value");
    }
    const std::string word = name();
    if (!accept("(")) return node(Name, line, word, {});
    std::vector<Expression> arguments = items(")", &Parser::argument);
    if (!std::ranges::is_partitioned(arguments, &std::string::empty, &Expression::keyword)) {
      refuse(line, fmt::format("{}: a positional argument follows a keyword argument", word));
    }
    return node(Call, line, word, std::move(arguments));
  }

  Expression argument() {
    if (token_.kind != Token::Kind::Name || !ahead_.is("=")) return expression();
    std::string keyword = name();
    advance();
    Expression value = expression();
    value.keyword = std::move(keyword);
    return value;
  }

  Expression subscript() {
    const int line = token_.line;
    if (accept("...")) return node(Ellipsis, line, "", {});
    std::vector<Expression> bounds;
    do {
      const bool is_left_out =
          token_.is(":") || (!bounds.empty() && (token_.is(",") || token_.is("]")));
      bounds.push_back(is_left_out ? node(Literal, line, "", {}) : expression());
    } while (bounds.size() < 3 && accept(":"));
    return bounds.size() == 1 ? std::move(bounds[0]) : node(Slice, line, "", std::move(bounds));
  }

  /// Up to and with the closing bracket. A comma may follow the last.
  std::vector<Expression> items(std::string_view close, Expression (Parser::*item)()) {
    std::vector<Expression> result;
    while (!accept(close)) {
      result.push_back((this->*item)());
      if (!accept(",") && !token_.is(close)) refuse_token(fmt::format("',' or '{}'", close));
    }
    return result;
  }

  Value number(const Token& token) const {
    std::string digits(token.text);
    std::erase(digits, '_');
    const char* const end = digits.data() + digits.size();
    const size_t prefix = digits.size() > 2 && digits[0] == '0'
                              ? std::string_view("xob").find(static_cast<char>(digits[1] | 0x20))
                              : std::string_view::npos;
    constexpr int kBases[] = {16, 8, 2};
    int64_t integer = 0;
    double real = 0;
    const bool has_prefix = prefix != std::string_view::npos;
    const bool is_real = !has_prefix && digits.find_first_of(".eE") != std::string::npos;
    const auto [stop, error] = is_real ? std::from_chars(digits.data(), end, real)
                                       : std::from_chars(digits.data() + (has_prefix ? 2 : 0), end,
                                                         integer, has_prefix ? kBases[prefix] : 10);
    if (stop != end) refuse(token.line, fmt::format("'{:.40}' is not a number", token.text));
    if (error != std::errc()) {
      refuse(token.line,
             fmt::format("{:.40} is out of the range of {}", token.text, is_real ? "f64" : "i64"));
    }
    return is_real ? Value(real) : Value(integer);
  }

  Expression node(Expression::Kind kind, int line, std::string_view name,
                  std::vector<Expression> operands) const {
    Expression result{kind, line, std::string(name), std::move(operands)};
    for (const Expression& operand : result.operands) {
      result.depth = std::max(result.depth, operand.depth + 1);
    }
    if (result.depth > kMaxNesting) refuse_nesting();
    return result;
  }

  std::string name() {
    if (token_.kind != Token::Kind::Name) refuse_token("a name");
    return std::string(advance().text);
  }

  bool at_end() const {
    return token_.kind == Token::Kind::EndOfLine || token_.kind == Token::Kind::EndOfFile;
  }

  Token advance() {
    if (++tokens_ > kMaxTokens) {
      refuse(token_.line, fmt::format("the file passes the limit of {} tokens", kMaxTokens));
    }
    return std::exchange(token_, std::exchange(ahead_, lexer_.next()));
  }

  bool accept(std::string_view symbol) {
    const bool is_there = token_.is(symbol);
    if (is_there) advance();
    return is_there;
  }

  void expect(std::string_view symbol) {
    if (!accept(symbol)) refuse_token(fmt::format("'{}'", symbol));
  }

  [[noreturn]] void refuse(int line, std::string_view message) const {
    throw LocatedError({path_, line}, message);
  }

  [[noreturn]] void refuse_token(std::string_view expected) const {
    const std::string found =
        at_end() ? "the end of the line" : fmt::format("'{:.40}'", token_.text);
    refuse(token_.line, fmt::format("expected {}, got {}", expected, found));
  }

  [[noreturn]] void refuse_nesting() const {
    refuse(token_.line, fmt::format("nesting passes the limit of {} levels", kMaxNesting));
  }

  std::string_view path_;
  Lexer lexer_;
  Token token_;
  Token ahead_;
  int nesting_ = 0;
  int tokens_ = 0;
};

}  // namespace

Script parse_script(std::string_view text, std::string path) {
  Script script{std::move(path)};
  script.statements = Parser(text, script.path).statements();
  for (size_t k = 0; k < script.statements.size(); ++k) {
    if (script.statements[k].kind == Statement::Kind::Input) script.inputs.push_back(k);
  }
  return script;
}

std::optional<Value> builtin_constant(std::string_view name) {
  if (name == "true" || name == "True") return true;
  if (name == "false" || name == "False") return false;
  if (name == "None") return Value();
  if (name == "inf") return std::numeric_limits<double>::infinity();
  if (name == "nan") return std::numeric_limits<double>::quiet_NaN();
  if (name == "pi") return std::numbers::pi;
  if (const auto dtype = parse_dtype(name)) return *dtype;
  return std::nullopt;
}

}  // namespace polywell::frontend
