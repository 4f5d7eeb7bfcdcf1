#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>

#include "simulator/fault.h"
#include "simulator/ptx/syntax.h"

namespace polywell::simulator {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_name_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' || c == '%';
}

// Splits text into directives (".reg"), words ("ld.shared::cta.u32"), strings and punctuation.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) { next(); }

  std::string_view peek() const { return token_; }  // Empty at the end.
  uint32_t line() const { return line_; }

  std::string_view next() {
    const std::string_view current = token_;
    skip_blanks();
    token_ = text_.substr(0, token_length());
    text_.remove_prefix(token_.size());
    return current;
  }

 private:
  void skip_blanks() {
    while (!text_.empty()) {
      size_t length = 0;
      if (text_.starts_with("//")) {
        length = std::min(text_.find('\n'), text_.size());
      } else if (text_.starts_with("/*")) {
        length = std::min(text_.find("*/", 2), text_.size() - 2) + 2;
      } else if (std::isspace(static_cast<unsigned char>(text_[0])) != 0) {
        length = 1;
      } else {
        return;
      }
      line_ += std::ranges::count(text_.substr(0, length), '\n');
      text_.remove_prefix(length);
    }
  }

  size_t token_length() const {
    if (text_.empty()) return 0;
    if (text_[0] == '"') return std::min(text_.find('"', 1), text_.size() - 1) + 1;
    const bool is_directive = text_[0] == '.';
    if (!is_directive && !is_name_character(text_[0])) return 1;
    size_t length = 1;
    while (length < text_.size()) {
      if (is_name_character(text_[length]) || (text_[length] == '.' && !is_directive)) {
        ++length;
      } else if (text_.substr(length).starts_with("::")) {
        length += 2;
      } else {
        break;
      }
    }
    return length;
  }

  std::string_view text_;
  std::string_view token_;
  uint32_t line_ = 1;
};

class Parser : Lexer {
 public:
  using Lexer::Lexer;

  ModuleSyntax parse_module() {
    ModuleSyntax module;
    if (!accept(".version")) reject("the .version that starts PTX");
    module.version = static_cast<int>(std::bit_cast<double>(parse_number().value) * 10 + 1e-6);
    expect(".target");
    if (!peek().starts_with("sm_")) reject("a target such as sm_90");
    std::from_chars(peek().data() + 3, peek().data() + peek().size(), module.target);
    skip_line();
    while (!peek().empty()) {
      if (accept(".visible") || accept(".extern") || accept(".weak") || accept(".common")) continue;
      if (accept(".address_size")) {
        expect("64");
      } else if (peek() == ".file") {
        skip_line();
      } else if (accept(".pragma")) {
        skip_past(";");
      } else if (accept(".section")) {
        skip_past("}");
      } else if (peek() == ".entry" || peek() == ".func") {
        FunctionSyntax function = parse_function();
        if (!function.body.empty()) module.functions.push_back(std::move(function));
      } else {
        parse_declarations(module.variables);
      }
    }
    return module;
  }

 private:
  static constexpr int kMaxNesting = 16;

  [[noreturn]] void reject(std::string_view wanted) const {
    fail(CUDA_ERROR_INVALID_PTX, "PTX line {}: expected {}, found '{}'", line(), wanted,
         peek().empty() ? "the end" : peek());
  }

  bool accept(std::string_view token) {
    if (peek() != token) return false;
    next();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) reject(token);
  }

  void skip_line() {
    for (const uint32_t current = line(); line() == current && !peek().empty();) next();
  }

  void skip_past(std::string_view token) {
    while (peek() != token && !peek().empty()) next();
    expect(token);
  }

  std::string_view parse_name() {
    if (peek().empty() || !is_name_character(peek()[0])) reject("a name");
    return next();
  }

  Operand parse_number() {
    const bool negative = accept("-");
    std::string_view text = peek();
    if (text.empty() || !is_digit(text[0])) reject("a number");
    if (text.ends_with('U')) text.remove_suffix(1);
    const char* const begin = text.data();
    const char* const end = begin + text.size();
    const char radix = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | 0x20) : '0';
    Operand number{.kind = radix == 'f'   ? Operand::Kind::Single
                           : radix == 'd' ? Operand::Kind::Double
                                          : Operand::Kind::Integer};
    uint64_t bits = 0;
    const char* stop = nullptr;
    if (radix == 'f' || radix == 'd' || radix == 'x' || radix == 'b') {
      stop = std::from_chars(begin + 2, end, bits, radix == 'b' ? 2 : 16).ptr;
    } else if (text.find('.') != std::string_view::npos) {
      double value = 0;
      stop = std::from_chars(begin, end, value).ptr;
      number.kind = Operand::Kind::Double;
      bits = std::bit_cast<uint64_t>(value);
    } else {
      stop = std::from_chars(begin, end, bits, text[0] == '0' ? 8 : 10).ptr;
    }
    if (stop != end) reject("a number");
    next();
    if (negative && number.kind == Operand::Kind::Integer) bits = -bits;
    if (negative && number.kind == Operand::Kind::Single) bits ^= uint64_t{1} << 31;
    if (negative && number.kind == Operand::Kind::Double) bits ^= uint64_t{1} << 63;
    number.value = static_cast<int64_t>(bits);
    return number;
  }

  uint32_t parse_count() {
    const Operand number = parse_number();
    if (number.value < 0 || number.value > INT32_MAX) reject("a count below 2^31 before this");
    return number.value;
  }

  std::vector<Operand> parse_operands(std::string_view closer, int depth = 0) {
    if (depth > kMaxNesting) reject("less nesting");
    std::vector<Operand> operands;
    while (!accept(closer)) {
      if (!operands.empty()) expect(",");
      operands.push_back(parse_operand(depth + 1));
      if (accept("|")) {
        operands.back() = {.kind = Operand::Kind::List,
                           .elements = {operands.back(), parse_operand(depth + 1)}};
      }
    }
    return operands;
  }

  Operand parse_operand(int depth = 0) {
    using enum Operand::Kind;
    if (accept("[")) return {.kind = Address, .elements = parse_operands("]", depth)};
    if (accept("{")) return {.kind = List, .elements = parse_operands("}", depth)};
    if (accept("(")) return {.kind = List, .elements = parse_operands(")", depth)};
    if (accept("WARP_SZ")) return {.kind = Integer, .value = 32};
    Operand operand;
    if (peek() == "-" || (!peek().empty() && is_digit(peek()[0]))) {
      operand = parse_number();
    } else {
      operand.negated = accept("!");
      operand.name = parse_name();
      if (operand.name == "generic" && accept("(")) {  // Global addresses are generic ones.
        operand.name = parse_name();
        expect(")");
      }
    }
    while (accept("+") || peek() == "-") operand.value += parse_number().value;
    return operand;
  }

  // What precedes the name: `.shared .align 4 .b8`.
  Variable parse_attributes() {
    const auto space = peek().starts_with('.') ? space_named(peek().substr(1)) : std::nullopt;
    if (!space) reject("a declaration");
    next();
    Variable variable{.space = *space};
    bool is_pointer = false;
    while (peek().starts_with('.')) {
      if (const auto type = type_named(peek().substr(1))) {
        next();
        variable.type = *type;
        variable.bytes = std::max(type->bits / 8, 1);
        variable.alignment = std::max<uint32_t>(variable.alignment, variable.bytes);
      } else if (accept(".align")) {
        const uint32_t alignment = parse_count();
        if (!is_pointer) variable.alignment = std::max(variable.alignment, alignment);
      } else if (accept(".ptr") || (is_pointer && accept(".global"))) {
        is_pointer = true;
      } else {
        reject("a type");
      }
    }
    return variable;
  }

  Variable parse_declarator(Variable variable) {
    const uint64_t element_bytes = variable.bytes;
    variable.name = parse_name();
    if (accept("<")) {
      variable.name_count = parse_count();
      expect(">");
    }
    if (accept("[")) {
      variable.bytes *= peek() == "]" ? 0 : parse_count();
      expect("]");
    }
    if (accept("=")) {
      variable.initializer = accept("{") ? parse_operands("}") : std::vector{parse_operand()};
      variable.bytes = std::max(variable.bytes, variable.initializer.size() * element_bytes);
    }
    return variable;
  }

  void parse_declarations(std::vector<Variable>& variables) {
    const Variable attributes = parse_attributes();
    do {
      variables.push_back(parse_declarator(attributes));
    } while (accept(","));
    expect(";");
  }

  std::vector<Variable> parse_parameters() {
    std::vector<Variable> parameters;
    if (!accept("(")) return parameters;
    while (!accept(")")) {
      if (!parameters.empty()) expect(",");
      parameters.push_back(parse_declarator(parse_attributes()));
    }
    return parameters;
  }

  FunctionSyntax parse_function() {
    FunctionSyntax function{.is_kernel = next() == ".entry"};
    function.results = parse_parameters();
    function.name = parse_name();
    function.parameters = parse_parameters();
    while (peek().starts_with('.')) {
      const std::string_view directive = next();
      Dimensions size = {1, 1, 1};
      for (uint32_t& extent : size) {
        if (!peek().empty() && is_digit(peek()[0])) extent = parse_count();
        if (!accept(",")) break;
      }
      if (directive == ".maxntid") function.bounds.max_block = size;
      if (directive == ".reqntid") function.bounds.required_block = size;
      if (directive == ".reqnctapercluster") function.bounds.required_cluster = size;
    }
    if (accept(";")) return function;
    if (peek() != "{") reject("{");
    int depth = 0;
    do {
      if (peek() == ".loc") {
        skip_line();
      } else if (accept(".pragma")) {
        skip_past(";");
      } else {
        depth += (peek() == "{" ? 1 : 0) - (peek() == "}" ? 1 : 0);
        function.body.push_back(parse_statement());
      }
    } while (depth > 0);
    return function;
  }

  Statement parse_statement() {
    using enum Statement::Kind;
    Statement statement{.line = line()};
    if (accept("{")) {
      statement.kind = OpenScope;
    } else if (accept("}")) {
      statement.kind = CloseScope;
    } else if (peek().starts_with('.')) {
      statement.kind = Declaration;
      parse_declarations(statement.variables);
    } else {
      if (accept("@")) statement.guard = parse_operand();
      statement.name = parse_name();
      if (!accept(":")) {
        statement.operands = parse_operands(";");
      } else if (accept(".branchtargets")) {
        statement.kind = Label;
        statement.operands = parse_operands(";");
      } else {
        statement.kind = Label;
      }
    }
    return statement;
  }
};

}  // namespace

ModuleSyntax parse_ptx(std::string_view text) { return Parser(text).parse_module(); }

}  // namespace polywell::simulator
