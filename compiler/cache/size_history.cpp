#include "compiler/cache/size_history.h"

namespace polywell::compiler {

std::vector<ArgumentAxis> SizeHistory::record(Arguments arguments) {
  constexpr size_t kManyValues = 3;
  const std::scoped_lock lock(mutex_);
  std::vector<ArgumentAxis> varying;
  for (int argument = 0; argument < std::ssize(arguments); ++argument) {
    if (!arguments[argument].is_tensor()) continue;
    const View& view = arguments[argument].view;
    for (int axis = 0; axis < view.rank(); ++axis) {
      std::set<int64_t>& values = seen_[{argument, view.rank(), axis}];
      if (values.size() < kManyValues) values.insert(view.sizes[axis]);
      if (values.size() == kManyValues) varying.push_back({argument, axis});
    }
  }
  return varying;
}

}  // namespace polywell::compiler
