#pragma once

#include <string>
#include <string_view>

#include "polywell/tensor.h"

namespace polywell::frontend {

struct Token {
  enum class Kind : uint8_t { Name, Number, String, Symbol, EndOfLine, EndOfFile };

  Kind kind;
  std::string_view text;  ///< As written; a string has its quotes.
  int line;

  bool is(std::string_view symbol) const { return kind == Kind::Symbol && text == symbol; }
};

/// Cuts a graph file into tokens. Comments and line ends inside brackets yield none.
class Lexer {
 public:
  Lexer(std::string_view text, std::string_view path);

  Token next();

 private:
  void skip_blanks();
  Token take(Token::Kind kind, size_t length);
  size_t number_length() const;
  size_t string_length() const;
  void track_brackets(char symbol);
  [[noreturn]] void refuse(std::string_view message) const;

  std::string_view rest_;
  std::string_view path_;
  int line_ = 1;
  std::vector<Token> open_brackets_;
};

bool is_name_character(char letter);

/// Between a text and its string token.
std::string quote(std::string_view text);
std::string unquote(std::string_view token);

}  // namespace polywell::frontend
