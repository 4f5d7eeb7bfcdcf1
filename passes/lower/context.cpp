#include "passes/lower/context.h"

#include <algorithm>
#include <numeric>

namespace polywell::passes {

using namespace ir;

AccessLimits aligned_limits(DType dtype, const Target& target, int alignment) {
  constexpr int kAnyWidth = 1 << 10;
  if (target.kind == Target::Kind::Cpu) return {kAnyWidth, false};
  return {std::max(std::min(target.vector_bytes, alignment) / size_of(dtype), 1), true};
}

AccessLimits limits_of(const Program& program, BufferId id, const Target& target) {
  const Buffer& buffer = program[id];
  switch (buffer.kind) {
    case Buffer::Kind::Argument:
      return aligned_limits(buffer.dtype, target,
                            program.graph.arguments[buffer.position].alignment);
    case Buffer::Kind::Output:
      return aligned_limits(buffer.dtype, target, program.graph.outputs[buffer.position].alignment);
    case Buffer::Kind::Workspace: break;
  }
  return aligned_limits(buffer.dtype, target);
}

std::vector<Expr> runs_of(const Program& program, BufferId id) {
  const Graph& graph = program.graph;
  const Buffer& buffer = program[id];
  if (buffer.kind == Buffer::Kind::Workspace) return {graph.sizes.resolve(buffer.elements)};
  if (buffer.kind == Buffer::Kind::Output) {
    return {graph.sizes.resolve(product(graph[graph.outputs[buffer.position].node].shape))};
  }
  const ir::Argument& argument = graph.arguments[buffer.position];
  std::vector<std::pair<Expr, Expr>> axes;
  for (size_t k = 0; k < argument.strides.size(); ++k) {
    const Expr extent = graph.sizes.resolve(graph[argument.node].shape[k]);
    if (extent != 1) axes.emplace_back(graph.sizes.resolve(argument.strides[k]), extent);
  }
  std::vector<Expr> runs = {1};
  for (auto next = axes.begin();
       (next = std::ranges::find(axes, runs[0], &std::pair<Expr, Expr>::first)) != axes.end();) {
    runs[0] = runs[0] * next->second;
    axes.erase(next);
  }
  for (const auto& [stride, extent] : axes) runs.push_back(stride);
  return runs;
}

AccessLimits read_only_limits_of(const Program& program, BufferId id, const Target& target) {
  AccessLimits limits = limits_of(program, id, target);
  limits.max_window = limits.max_lanes;
  for (const Expr& size : runs_of(program, id)) {
    limits.max_window = static_cast<int>(std::gcd<int64_t>(limits.max_window, known_factor(size)));
  }
  return limits;
}

Context::Context(Program& for_program, const Target& for_target, DType index_type)
    : program(for_program),
      target(for_target),
      builder(index_type, for_target.kind == Target::Kind::Cuda && for_target.sm >= 80),
      indices(builder, for_program.graph.sizes) {}

ValueId Context::pointer(BufferId buffer) {
  const Memory memory = std::ranges::count(written, buffer) > 0 ? Memory::Global : Memory::ReadOnly;
  return builder.parameter({program[buffer].name, {program[buffer].dtype, 1, memory}}, buffer);
}

BufferId Context::add_workspace(DType dtype, const Expr& elements) {
  program.buffers.push_back({Buffer::Kind::Workspace, 0, "partials", dtype, elements});
  return written.emplace_back(static_cast<BufferId>(program.buffers.size() - 1));
}

ValueId Context::semaphores() {
  return builder.parameter({"semaphores", {i32, 1, Memory::Global}}, Semaphores{});
}

std::vector<ValueId> Context::masked(std::vector<ValueId> operands, const Mask& mask) {
  if (!std::ranges::all_of(mask, provably_nonnegative)) operands.push_back(indices.test(mask));
  return operands;
}

int Context::slot_piece(DType dtype, int lanes) const {
  if (target.kind == Target::Kind::Cpu) return lanes;
  return std::min(lanes, target.vector_bytes / size_of(dtype));
}

ValueId Context::load_slot(ValueId array, const Expr& slot, const Expr& slots, int lanes,
                           const Mask& mask, std::optional<Expr> peer) {
  const DType dtype = builder.type(array).dtype;
  const int width = slot_piece(dtype, lanes);
  std::vector<ValueId> pieces;
  for (int piece = 0; piece < lanes / width; ++piece) {
    const ValueId offset = indices.lower((slots * piece + slot) * width);
    pieces.push_back(
        peer ? builder.emit(Opcode::LoadPeer, {dtype, width}, {array, offset, indices.lower(*peer)})
             : builder.emit(Opcode::Load, {dtype, width}, masked({array, offset}, mask)));
  }
  return builder.pack(std::move(pieces));
}

void Context::store_slot(ValueId array, const Expr& slot, const Expr& slots, ValueId value,
                         const Mask& mask) {
  const Type type = builder.type(value);
  const int width = slot_piece(type.dtype, type.lanes);
  for (int piece = 0; piece < type.lanes / width; ++piece) {
    const ValueId offset = indices.lower((slots * piece + slot) * width);
    builder.perform(Opcode::Store,
                    masked({array, offset, builder.extract(value, piece * width, width)}, mask));
  }
}

}  // namespace polywell::passes
