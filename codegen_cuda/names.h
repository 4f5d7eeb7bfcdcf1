#pragma once

// The user's text, made safe for C++.

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

namespace polywell::codegen_cuda {

/// Hands out the identifiers of one kernel.
class Names {
 public:
  /// An identifier that resembles `wish`, and that nothing else has: no earlier result, keyword,
  /// macro, type or function that a kernel may use.
  std::string claim(std::string_view wish);

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> last_suffix_;
};

/// The text as what may follow `//`: one line that cannot continue onto the next.
std::string as_comment(std::string_view text);

}  // namespace polywell::codegen_cuda
