#pragma once

// What the front end refuses. docs/graph-files.md states these.

#include <cstdint>

namespace polywell::frontend {

inline constexpr int kMaxRank = 16;
inline constexpr int64_t kMaxElements = int64_t{1} << 48;
inline constexpr int kMaxNodes = 1'000'000;
inline constexpr int kMaxNesting = 1000;
inline constexpr int kMaxListItems = 1'000'000;
inline constexpr int kMaxSizeTerms = 200;
inline constexpr int kMaxTokens = 4'000'000;
inline constexpr int64_t kMaxFileBytes = 64 << 20;

}  // namespace polywell::frontend
