#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace polywell {

/// A 128-bit hash, wide enough to stand for the thing hashed. The same in every process.
struct Fingerprint {
  uint64_t high = 0;
  uint64_t low = 0;

  auto operator<=>(const Fingerprint&) const = default;
  std::string hex() const;
};

Fingerprint fingerprint(std::string_view bytes);

/// Collects fields, then hashes them together.
class Hasher {
 public:
  Hasher& add(uint64_t word) {
    bytes_.append(reinterpret_cast<const char*>(&word), sizeof word);
    return *this;
  }
  Hasher& add(Fingerprint part) { return add(part.high).add(part.low); }
  Hasher& add(std::string_view text) {
    add(text.size());
    bytes_ += text;
    return *this;
  }
  Fingerprint finish() const { return fingerprint(bytes_); }

 private:
  std::string bytes_;
};

}  // namespace polywell

template <>
struct std::hash<polywell::Fingerprint> {
  size_t operator()(const polywell::Fingerprint& key) const noexcept { return key.low; }
};
