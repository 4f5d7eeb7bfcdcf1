#include "frontend/lexer.h"

#include <algorithm>

#include "frontend/limits.h"
#include "frontend/located.h"

namespace polywell::frontend {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// The length of the LF, CRLF or CR that starts the text, or 0 if none does.
size_t line_end_length(std::string_view text) {
  return text.starts_with("\r\n") ? 2 : text.starts_with('\n') || text.starts_with('\r');
}

}  // namespace

bool is_name_character(char letter) {
  const char lower = static_cast<char>(letter | 0x20);
  return is_digit(letter) || letter == '_' || (lower >= 'a' && lower <= 'z');
}

Lexer::Lexer(std::string_view text, std::string_view path) : rest_(text), path_(path) {
  if (rest_.starts_with("\xEF\xBB\xBF")) rest_.remove_prefix(3);
  if (rest_.starts_with("\xFF\xFE") || rest_.starts_with("\xFE\xFF")) {
    refuse("the file is UTF-16; save it as UTF-8");
  }
}

Token Lexer::next() {
  using enum Token::Kind;
  skip_blanks();
  if (rest_.empty()) {
    if (open_brackets_.empty()) return take(EndOfFile, 0);
    line_ = open_brackets_.back().line;
    refuse(fmt::format("this '{}' is never closed", open_brackets_.back().text));
  }
  if (const size_t length = line_end_length(rest_)) {
    const Token token = take(EndOfLine, length);
    ++line_;
    return token;
  }
  const char first = rest_[0];
  if (is_digit(first) || (first == '.' && rest_.size() > 1 && is_digit(rest_[1]))) {
    return take(Number, number_length());
  }
  if (is_name_character(first)) {
    return take(Name, std::ranges::find_if_not(rest_, is_name_character) - rest_.begin());
  }
  if (first == '"' || first == '\'') return take(String, string_length());
  for (const std::string_view symbol : {"...", "**", "//", "<<", ">>", "<=", ">=", "==", "!="}) {
    if (rest_.starts_with(symbol)) return take(Symbol, symbol.size());
  }
  if (std::string_view("+-*/%@&|^~<>=,:.()[]").find(first) == std::string_view::npos) {
    refuse(first > ' ' && first <= '~'
               ? fmt::format("unexpected character '{}'", first)
               : fmt::format("unexpected byte 0x{:02x}; only comments and strings may hold it",
                             static_cast<unsigned char>(first)));
  }
  track_brackets(first);
  return take(Symbol, 1);
}

void Lexer::skip_blanks() {
  while (!rest_.empty()) {
    const bool is_escaped = rest_[0] == '\\';
    const size_t line_end = line_end_length(rest_.substr(is_escaped));
    if (rest_[0] == ' ' || rest_[0] == '\t' || rest_[0] == '\f') {
      rest_.remove_prefix(1);
    } else if (rest_[0] == '#') {
      rest_.remove_prefix(std::min(rest_.find_first_of("\r\n"), rest_.size()));
    } else if (line_end > 0 && (is_escaped || !open_brackets_.empty())) {
      rest_.remove_prefix(line_end + is_escaped);
      ++line_;
    } else {
      return;
    }
  }
}

Token Lexer::take(Token::Kind kind, size_t length) {
  const Token token{kind, rest_.substr(0, length), line_};
  rest_.remove_prefix(length);
  return token;
}

/// Takes stray letters too, so that "12abc" is refused as a number.
size_t Lexer::number_length() const {
  const bool is_hexadecimal = rest_.starts_with("0x") || rest_.starts_with("0X");
  size_t length = 1;
  for (; length < rest_.size(); ++length) {
    const char letter = rest_[length];
    const bool follows_exponent = !is_hexadecimal && (rest_[length - 1] | 0x20) == 'e';
    const bool is_sign = follows_exponent && (letter == '+' || letter == '-');
    if (!is_name_character(letter) && letter != '.' && !is_sign) break;
  }
  return length;
}

size_t Lexer::string_length() const {
  for (size_t k = 1; k < rest_.size() && line_end_length(rest_.substr(k)) == 0; ++k) {
    if (rest_[k] == rest_[0]) return k + 1;
    if (rest_[k] == '\\' && line_end_length(rest_.substr(k + 1)) == 0) ++k;
  }
  refuse("this string is never closed");
}

void Lexer::track_brackets(char symbol) {
  if (symbol == '(' || symbol == '[') {
    if (open_brackets_.size() == kMaxNesting) {
      refuse(fmt::format("nesting passes the limit of {} levels", kMaxNesting));
    }
    open_brackets_.push_back({Token::Kind::Symbol, rest_.substr(0, 1), line_});
  } else if ((symbol == ')' || symbol == ']') && !open_brackets_.empty()) {
    open_brackets_.pop_back();
  }
}

void Lexer::refuse(std::string_view message) const { throw LocatedError({path_, line_}, message); }

std::string quote(std::string_view text) {
  std::string token = "\"";
  for (const char letter : text) {
    switch (letter) {
      case '\n': token += "\\n"; break;
      case '\r': token += "\\r"; break;
      case '"':
      case '\\': token += '\\'; [[fallthrough]];
      default: token += letter;
    }
  }
  return token + '"';
}

std::string unquote(std::string_view token) {
  std::string text;
  for (size_t k = 1; k + 1 < token.size(); ++k) {
    if (token[k] != '\\') {
      text += token[k];
      continue;
    }
    const size_t escape = std::string_view("nrt").find(token[++k]);
    text += escape == std::string_view::npos ? token[k] : "\n\r\t"[escape];
  }
  return text;
}

}  // namespace polywell::frontend
