#include "ir/nest/schedule.h"

#include <fmt/format.h>

#include <bit>

#include "support/error.h"

namespace polywell::ir {
namespace {

void verify(const Layout& layout, AxisSet wanted, const LoopNest& nest, const Sizes& sizes) {
  AxisSet covered = 0;
  int reduced = 0;
  for (const Dimension& dimension : layout.dimensions) {
    for (const int axis : dimension.axes) {
      ensure((covered >> axis & 1) == 0, "an axis is scheduled twice");
      covered |= AxisSet{1} << axis;
    }
    int64_t positions = 1;
    for (const Digit& digit : dimension.digits) {
      ensure(digit.level != Level::Vector || &digit == layout.dimensions[0].digits.data(),
             "only the very first digit may be a vector");
      ensure(digit.level >= Level::Grid || digit.extent.constant(), "a digit must be a constant");
      positions *= sizes.example(digit.extent);
    }
    ensure(std::has_single_bit(static_cast<unsigned>(dimension.count(Level::Thread))),
           "threads come in powers of two");
    ensure(positions >= sizes.example(extent_of(nest, dimension) + dimension.shift.upper()),
           "a dimension's digits do not cover it");
    reduced += dimension.reduced;
  }
  ensure(covered == wanted && reduced <= 1, "a layout must cover each axis, and reduce only once");
}

std::string to_string(const Layout& layout, const LoopNest& nest, const Sizes& sizes) {
  constexpr std::string_view kLevels[] = {"vector", "unroll", "threads", "cluster", "grid", "loop"};
  std::string text;
  for (const Dimension& dimension : layout.dimensions) {
    std::vector<std::string> extents;
    for (const int axis : dimension.axes) extents.push_back(sizes.describe(nest.axes[axis].extent));
    std::vector<std::string> digits;
    for (const Digit& digit : dimension.digits) {
      const Expr extent = sizes.resolve(digit.extent);
      digits.push_back(std::string(kLevels[static_cast<int>(digit.level)]) +
                       (extent.constant() ? " " + to_string(extent) : ""));
    }
    if (digits.empty()) continue;
    text += fmt::format("  {} [{}]: {}{}\n", dimension.reduced ? "reduced" : "kept",
                        fmt::join(extents, ", "), fmt::join(digits, " x "),
                        dimension.shift == 0 ? "" : ", shifted to align each row");
  }
  return text;
}

}  // namespace

Expr Dimension::extent(Level level) const {
  Expr result = 1;
  for (const Digit& digit : digits) {
    if (digit.level == level) result = result * digit.extent;
  }
  return result;
}

int Dimension::tile() const {
  return count(Level::Vector) * count(Level::Unroll) * count(Level::Thread);
}

Dimension& Dimension::then(Level level, const Expr& digit_extent) {
  if (digit_extent != 1) digits.push_back({level, digit_extent});
  return *this;
}

Expr Layout::extent(Level level) const {
  Expr result = 1;
  for (const Dimension& dimension : dimensions) result = result * dimension.extent(level);
  return result;
}

Expr extent_of(const LoopNest& nest, const Dimension& dimension) {
  Expr extent = 1;
  for (const int axis : dimension.axes) extent = extent * nest.axes[axis].extent;
  return extent;
}

void verify(const Schedule& schedule, const LoopNest& nest, const Sizes& sizes) {
  const auto verify_second = [&](const Layout& second, Span span) {
    verify(second, axes_of(nest, span), nest, sizes);
    ensure(second.count(Level::Thread) == schedule.layout.count(Level::Thread) &&
               sizes.example(second.blocks()) == sizes.example(schedule.layout.blocks()),
           "the layouts of one kernel need the same launch");
  };
  verify(schedule.layout, axes_of(nest, Span::Full), nest, sizes);
  if (schedule.transposition) verify_second(schedule.transposition->layout, Span::Full);
  if (schedule.column_finish) verify_second(*schedule.column_finish, Span::Column);
}

std::string to_string(const Schedule& schedule, const LoopNest& nest, const Sizes& sizes) {
  std::string text = schedule.strategy + "\n" + to_string(schedule.layout, nest, sizes);
  if (!schedule.held.empty()) text += "the row waits in shared memory between sweeps\n";
  if (schedule.prefetch) text += "each row is loaded during the one before\n";
  if (!schedule.uncached.empty()) text += "large results are written past the cache\n";
  if (schedule.transposition) {
    text += "through shared memory:\n" + to_string(schedule.transposition->layout, nest, sizes);
  }
  if (schedule.column_finish) {
    text += "after a grid barrier:\n" + to_string(*schedule.column_finish, nest, sizes);
  }
  return text;
}

}  // namespace polywell::ir
