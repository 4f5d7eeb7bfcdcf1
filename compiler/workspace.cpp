#include "compiler/workspace.h"

#include <algorithm>
#include <map>

#include "support/overloaded.h"

namespace polywell::compiler {
namespace {

/// cuBLAS prefers this alignment, and it keeps buffers out of each other's cache lines.
constexpr int64_t kRegionAlignment = 256;

struct Lifetime {
  size_t buffer;
  int first = -1;
  int last = -1;
};

struct Region {
  bool is_free_for(const Lifetime& lifetime) const {
    const auto next = busy.lower_bound(lifetime.first);
    return next == busy.end() || next->second > lifetime.last;
  }

  std::vector<size_t> buffers;
  std::map<int, int> busy;  ///< The first step of each of them, by its last.
};

/// The lifetimes of the workspace buffers in use, sorted by their first step.
std::vector<Lifetime> lifetimes_of(const ir::Program& program) {
  std::vector<Lifetime> lifetimes;
  for (size_t i = 0; i < program.buffers.size(); ++i) lifetimes.push_back({i});
  for (int step = 0; step < std::ssize(program.steps); ++step) {
    const auto use = [&](ir::BufferId id) {
      Lifetime& lifetime = lifetimes[static_cast<size_t>(id)];
      if (lifetime.first < 0) lifetime.first = step;
      lifetime.last = step;
    };
    match(
        program.steps[step],
        [&](const ir::Launch& launch) {
          for (const ir::Binding& binding : launch.bindings) {
            if (const auto* id = std::get_if<ir::BufferId>(&binding)) use(*id);
          }
        },
        [&](const ir::Call& call) {
          for (const ir::View& view : call.operands) use(view.buffer);
          for (const ir::View& view : call.results) use(view.buffer);
        });
  }
  std::erase_if(lifetimes, [&](const Lifetime& lifetime) {
    return lifetime.first < 0 ||
           program.buffers[lifetime.buffer].kind != ir::Buffer::Kind::Workspace;
  });
  std::ranges::stable_sort(lifetimes, {}, &Lifetime::first);
  return lifetimes;
}

ir::Expr bytes_of(const ir::Buffer& buffer) { return buffer.elements * size_of(buffer.dtype); }

/// The largest buffers choose first, so that no small one holds a large region up. Each takes the
/// smallest region that is free while it lives.
std::vector<Region> share_regions(const ir::Program& program) {
  std::vector<Lifetime> lifetimes = lifetimes_of(program);
  std::ranges::stable_sort(lifetimes, std::greater(), [&](const Lifetime& lifetime) {
    return program.graph.sizes.example(bytes_of(program.buffers[lifetime.buffer]));
  });
  std::vector<Region> regions;
  for (const Lifetime& lifetime : lifetimes) {
    const auto found = std::find_if(regions.rbegin(), regions.rend(), [&](const Region& region) {
      return region.is_free_for(lifetime);
    });
    Region& region = found != regions.rend() ? *found : regions.emplace_back();
    region.buffers.push_back(lifetime.buffer);
    region.busy[lifetime.last] = lifetime.first;
  }
  return regions;
}

}  // namespace

WorkspaceLayout lay_out_workspace(const ir::Program& program, HostCode& code) {
  const Register zero = code.constant(0);
  WorkspaceLayout layout{std::vector(program.buffers.size(), zero), zero};
  for (const Region& region : share_regions(program)) {
    Register largest = zero;
    for (const size_t buffer : region.buffers) {
      layout.offsets[buffer] = layout.bytes;
      const ir::Expr bytes =
          ir::ceil_div(bytes_of(program.buffers[buffer]), kRegionAlignment) * kRegionAlignment;
      largest = code.emit(HostOp::Max, largest, code.value_of(bytes));
    }
    layout.bytes = code.emit(HostOp::Add, layout.bytes, largest);
  }
  return layout;
}

}  // namespace polywell::compiler
