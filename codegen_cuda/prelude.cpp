#include "codegen_cuda/prelude.h"

#include <algorithm>
#include <cctype>
#include <span>
#include <unordered_set>
#include <vector>

#include "codegen_cuda/embedded.h"

namespace polywell::codegen_cuda {
namespace {

/// One paragraph of device/.
struct Definition {
  std::string_view name;
  std::string_view text;
  std::vector<std::string_view> words;
};

/// The identifiers and numbers outside comments, in order.
std::vector<std::string_view> words_of(std::string_view code) {
  const auto in_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  std::vector<std::string_view> words;
  while (!code.empty()) {
    size_t length = std::ranges::find_if_not(code, in_word) - code.begin();
    if (length > 0) {
      words.push_back(code.substr(0, length));
    } else {
      length = code.starts_with("//") ? std::min(code.find('\n'), code.size()) : 1;
    }
    code.remove_prefix(length);
  }
  return words;
}

/// A type's or macro's name follows its keyword; a function's is the word before its parameters.
std::string_view defined_name(std::span<const std::string_view> words) {
  const auto keyword = std::ranges::find_if(words, [](std::string_view word) {
    return word == "using" || word == "struct" || word == "define" || word == "DEVICE";
  });
  if (*keyword != "DEVICE") return keyword[1];
  return *std::find_if(keyword, words.end(),
                       [](std::string_view word) { return word.data()[word.size()] == '('; });
}

std::vector<Definition> split_definitions(std::string_view code) {
  std::vector<Definition> definitions;
  while (!code.empty()) {
    const size_t length = std::min(code.find("\n\n"), code.size() - 2) + 2;
    Definition definition{.text = code.substr(0, length)};
    code.remove_prefix(length);
    definition.words = words_of(definition.text);
    if (definition.words.empty()) continue;
    definition.name = defined_name(definition.words);
    definitions.push_back(std::move(definition));
  }
  return definitions;
}

const std::vector<Definition>& all_definitions() {
  static const std::vector<Definition> definitions = split_definitions(kDeviceCode);
  return definitions;
}

bool is_one_line(std::string_view paragraph) { return std::ranges::count(paragraph, '\n') == 2; }

}  // namespace

std::string prelude_for(std::string_view code) {
  const std::vector<std::string_view> words = words_of(code);
  std::unordered_set<std::string_view> needed(words.begin(), words.end());
  // A definition uses only earlier ones, so one pass backwards finds them all.
  std::vector<std::string_view> chosen;
  for (auto it = all_definitions().rbegin(); it != all_definitions().rend(); ++it) {
    if (!needed.contains(it->name)) continue;
    needed.insert(it->words.begin(), it->words.end());
    chosen.push_back(it->text);
  }

  std::string prelude;
  for (auto it = chosen.rbegin(); it != chosen.rend(); ++it) {
    if (it != chosen.rbegin() && is_one_line(it[-1]) && is_one_line(*it)) prelude.pop_back();
    prelude += *it;
  }
  return prelude;
}

bool is_device_helper(std::string_view name) {
  return std::ranges::find(all_definitions(), name, &Definition::name) != all_definitions().end();
}

}  // namespace polywell::codegen_cuda
