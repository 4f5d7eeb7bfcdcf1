#include "runtime/plan/aliasing.h"

#include <algorithm>

#include "runtime/plan/view_bytes.h"
#include "support/error.h"

namespace polywell::runtime {
namespace {

struct Region {
  uintptr_t begin;
  uintptr_t end;
  const View* view;   ///< Null for the workspace.
  uint32_t position;  ///< Counting arguments, then outputs, then the workspace.
  bool is_written;

  View as_view() const {
    return view != nullptr
               ? *view
               : View(reinterpret_cast<void*>(begin), u8, {static_cast<int64_t>(end - begin)});
  }
};

std::string label_of(const PlanData& plan, size_t position) {
  if (position < plan.inputs.size()) return argument_label(position, plan.inputs[position].name);
  position -= plan.inputs.size();
  return position < plan.output_names.size() ? output_label(position, plan.output_names[position])
                                             : "the workspace";
}

}  // namespace

void check_aliasing(const Call& call, const RunOptions& options) {
  const PlanData& plan = call.plan().data();
  const size_t tensors = plan.inputs.size() + plan.output_names.size();
  SmallBuffer<Region, 64> regions(tensors + 1);
  size_t count = 0;
  const auto add = [&](const View& view, size_t position, bool is_written) {
    const auto [begin, end] = extent_of(view);
    if (begin == end) return;
    if (is_spec(view)) {
      fail("{}: {} has no memory: it is null, or a spec", plan.name, label_of(plan, position));
    }
    regions[count++] = {begin, end, &view, static_cast<uint32_t>(position), is_written};
  };

  for (size_t i = 0; i < plan.inputs.size(); ++i) {
    const Argument& argument = call.arguments()[i];
    if (!argument.is_tensor()) continue;
    add(argument.view, i, plan.inputs[i].is_updated);
    if (plan.inputs[i].is_updated && may_overlap_itself(argument.view)) {
      fail("{}: {} is updated, but its elements overlap each other: it is {}", plan.name,
           label_of(plan, i), to_string(argument.view));
    }
  }
  for (size_t i = 0; call.outputs() && i < call.outputs()->size(); ++i) {
    if (!call.program().is_alias(i)) add((*call.outputs())[i], plan.inputs.size() + i, true);
  }
  const auto workspace = reinterpret_cast<uintptr_t>(options.workspace);
  if (workspace != 0) {
    regions[count++] = {workspace, workspace + call[call.program().workspace_bytes], nullptr,
                        static_cast<uint32_t>(tensors), true};
  }

  // In order of address, a region can only meet those that start before it ends.
  std::ranges::sort(std::span(regions.data(), count), {}, &Region::begin);
  for (size_t i = 0; i < count; ++i) {
    for (size_t j = i + 1; j < count && regions[j].begin < regions[i].end; ++j) {
      const Region& a = regions[i];
      const Region& b = regions[j];
      if (!(a.is_written || b.is_written) || !may_overlap(a.as_view(), b.as_view())) continue;
      fail(
          "{}: {} overlaps {}, and one of them is written; pass separate memory, and use `update` "
          "to work in place",
          plan.name, label_of(plan, std::max(a.position, b.position)),
          label_of(plan, std::min(a.position, b.position)));
    }
  }
}

}  // namespace polywell::runtime
