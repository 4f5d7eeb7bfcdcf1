#include "frontend/suggestion.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace polywell::frontend {
namespace {

/// The fewest insertions, deletions and changes of a letter that turn one into the other.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t k = 1; k <= b.size(); ++k) {
      const size_t changed = diagonal + (letter != b[k - 1]);
      diagonal = std::exchange(row[k], std::min({changed, row[k] + 1, row[k - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string suggestion(std::string_view name, const std::vector<std::string_view>& candidates) {
  constexpr size_t kLongestName = 64;
  if (name.size() > kLongestName) return "";
  std::pair<size_t, std::string_view> best = {name.size() / 2 + 1, ""};
  for (const std::string_view candidate : candidates) {
    if (candidate.size() > kLongestName) continue;
    best = std::min(best, {edit_distance(name, candidate), candidate});
  }
  return best.second.empty() ? "" : fmt::format("; did you mean '{}'?", best.second);
}

}  // namespace polywell::frontend
