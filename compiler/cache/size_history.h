#pragma once

#include <map>
#include <mutex>
#include <set>
#include <tuple>
#include <vector>

#include "compiler/compile.h"

namespace polywell::compiler {

/// The sizes for which a Fusion has compiled. A model has one or two widths, and each deserves a
/// plan that fits it closely. A size that takes a third value is likely to take many more.
class SizeHistory {
 public:
  /// Takes note of a call that needs a new plan, and gives the axes of it that vary.
  std::vector<ArgumentAxis> record(Arguments arguments);

 private:
  std::mutex mutex_;
  /// By argument, rank and axis.
  std::map<std::tuple<int, int, int>, std::set<int64_t>> seen_;
};

}  // namespace polywell::compiler
