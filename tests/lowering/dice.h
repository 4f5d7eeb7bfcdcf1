#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <vector>

namespace polywell::test {

/// The same draws for a seed under every standard library.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  uint64_t bits() { return engine_(); }
  int below(int64_t limit) { return static_cast<int>(bits() % limit); }
  bool one_in(int count) { return below(count) == 0; }

  template <class Item>
  Item pick(std::initializer_list<Item> items) {
    return items.begin()[below(items.size())];
  }

  template <class Item>
  void shuffle(std::vector<Item>& items) {
    for (int k = std::ssize(items); k > 1; --k) std::swap(items[k - 1], items[below(k)]);
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace polywell::test
