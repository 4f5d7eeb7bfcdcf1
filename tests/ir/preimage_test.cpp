#include "ir/index/preimage.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>

namespace polywell::ir {
namespace {

/// Each element of a source, with one that reads it.
using Reads = std::vector<std::pair<int64_t, int64_t>>;

int64_t count_of(const Shape& shape) { return product(shape).offset(); }

TEST(Preimages, GiveEachReaderOnceAndTryFewOthers) {
  const Expr i = Expr::axis(0, 12), t = Expr::axis(1, 3);
  const struct {
    Index index;
    Shape source;
    int tries;  ///< For each element of the source.
  } cases[] = {{{t, 11 - i}, {3, 12}, 1},
               {{3 * i + t}, {36}, 1},
               {{5 * i + t + 1}, {60}, 1},
               {{2 * i + 2 * t}, {27}, 3},
               {{i % 4, t}, {4, 3}, 3},
               {{(i + 5) % 12, t}, {12, 3}, 1},
               {{i / 2, t}, {6, 3}, 2},
               {{i * 2 / 3, t, t}, {8, 3, 3}, 2},
               {{max(i - 2, 2 - i), t}, {10, 3}, 2},
               {{min(max(i - 2, 0), 7), t}, {8, 3}, 9},
               {{i * t}, {23}, 36}};
  for (const auto& [index, source, tries] : cases) {
    const Shape view = {12, 3};
    Reads expected, found;
    for (int64_t element = 0; element < count_of(view); ++element) {
      expected.emplace_back(flatten(composed(index, unflatten(element, view)), source).offset(),
                            element);
    }
    Sizes sizes;
    int64_t tried = 0;
    for (const Preimage& each : preimages(view, index, {}, source, sizes)) {
      Shape space = source;
      space.insert(space.end(), each.choices.begin(), each.choices.end());
      tried += count_of(each.choices);
      for (int64_t point = 0; point < count_of(space); ++point) {
        const Index at = unflatten(point, space);
        if (std::ranges::any_of(composed(each.valid, at),
                                [](const Expr& x) { return x.offset() < 0; }))
          continue;
        found.emplace_back(point / count_of(each.choices),
                           flatten(composed(each.element, at), view).offset());
      }
    }
    std::ranges::sort(expected);
    std::ranges::sort(found);
    EXPECT_EQ(found, expected) << to_string(index);
    EXPECT_LE(tried, tries) << to_string(index);
  }
}

}  // namespace
}  // namespace polywell::ir
