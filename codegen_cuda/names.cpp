#include "codegen_cuda/names.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen_cuda/prelude.h"
#include "ir/graph/ops.h"

namespace polywell::codegen_cuda {
namespace {

constexpr size_t kLongestName = 32;

// C++ keywords, lower-case macros, and what else the emitter prints.
constexpr std::string_view kReservedWords =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t"
    " char32_t class compl concept const consteval constexpr constinit const_cast continue"
    " co_await co_return co_yield decltype default delete do double dynamic_cast else enum"
    " explicit export extern false float for friend goto if inline int long mutable namespace new"
    " noexcept not not_eq nullptr operator or or_eq private protected public register"
    " reinterpret_cast requires restrict return short signed sizeof static static_assert"
    " static_cast struct switch template this thread_local throw true try typedef typeid typename"
    " typeof union unsigned using virtual void volatile wchar_t while xor xor_eq"
    " linux unix errno stdin stdout stderr i fabs fabsf rint rintf ";

bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return is_upper(c) || (c >= 'a' && c <= 'z'); }

/// Such as `exp` and `expf`.
bool is_math_function(std::string_view name) {
  return std::ranges::any_of(ir::op_table(), [&](const ir::OpInfo& op) {
    return name == op.name || (name.ends_with('f') && name.substr(0, name.size() - 1) == op.name);
  });
}

/// Such as `f32x4`.
bool is_vector_type(std::string_view name) {
  const size_t x = name.find('x');
  return x != std::string_view::npos && parse_dtype(name.substr(0, x)).has_value();
}

bool is_reserved(std::string_view name) {
  // CUDA's macros and built-in variables are too many to list, but all have a capital.
  if (name.size() > 2 && std::ranges::any_of(name, is_upper)) return true;
  return kReservedWords.find(fmt::format(" {} ", name)) != std::string_view::npos ||
         is_math_function(name) || is_vector_type(name) || is_device_helper(name);
}

/// Letters, digits and single underscores between them, starting with a letter.
std::string as_identifier(std::string_view text) {
  std::string name;
  for (const char c : text.substr(0, kLongestName)) {
    if (is_letter(c) || is_digit(c)) {
      name += c;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  return name.empty() || is_digit(name[0]) ? "v" + name : name;
}

}  // namespace

std::string Names::claim(std::string_view wish) {
  std::string stem = as_identifier(wish);
  if (is_reserved(stem)) stem += '_';
  std::string name = stem;
  while (!taken_.insert(name).second) {
    const int suffix = ++last_suffix_[stem];
    name = fmt::format("{}_{}", stem.ends_with('_') ? stem + "n" : stem, suffix);
  }
  return name;
}

std::string as_comment(std::string_view text) {
  std::string comment;
  for (const char c : text) {
    comment += c >= ' ' && c <= '~' ? c : c == '\n' || c == '\t' ? ' ' : '?';
  }
  while (comment.ends_with(' ')) comment.pop_back();
  // A final backslash, or its trigraph, would make the next line part of the comment.
  if (comment.ends_with('\\') || comment.ends_with('/')) comment += '.';
  return comment;
}

}  // namespace polywell::codegen_cuda
