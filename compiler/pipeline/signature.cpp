#include "compiler/pipeline/signature.h"

#include <algorithm>

#include "passes/lower/context.h"
#include "passes/nest/build.h"

namespace polywell::compiler {

using namespace ir;

Signature signature_of(const Program& program, const LoopNest& nest, const Target& target) {
  Signature signature;
  Hasher hasher;
  const auto add_buffer = [&](BufferId buffer) {
    const size_t known = std::ranges::find(signature.buffers, buffer) - signature.buffers.begin();
    if (known == signature.buffers.size()) signature.buffers.push_back(buffer);
    hasher.add(known).add(passes::limits_of(program, buffer, target).max_lanes);
  };
  const auto add_mask = [&](const Mask& mask) {
    hasher.add(mask.size());
    for (const Expr& condition : mask) hasher.add(condition.id());
  };
  for (const LoopNest::Axis& axis : nest.axes) hasher.add(axis.extent.id()).add(axis.reduced);
  for (const LoopNest::Value& value : nest.values) {
    hasher.add(passes::fingerprint_of_work(value));
    add_mask(value.mask);
    if (value.kind != LoopNest::Value::Kind::Load) continue;
    add_buffer(value.buffer);
    for (const Expr& size : passes::runs_of(program, value.buffer)) hasher.add(size.id());
  }
  for (const LoopNest::Store& store : nest.stores) {
    hasher.add(store.value).add(store.offset.id()).add(static_cast<uint64_t>(store.span));
    add_mask(store.mask);
    add_buffer(store.buffer);
  }
  signature.key = hasher.finish();
  return signature;
}

void rebind(Launch& launch, const Signature& from, const Signature& to) {
  for (Binding& binding : launch.bindings) {
    if (BufferId* buffer = std::get_if<BufferId>(&binding)) {
      *buffer = to.buffers.at(std::ranges::find(from.buffers, *buffer) - from.buffers.begin());
    }
  }
}

}  // namespace polywell::compiler
