// %tid, %ctaid and the other registers that tell a thread where it is.
#include "simulator/isa/instruction_set.h"
#include "simulator/isa/lanewise.h"
#include "simulator/machine/launch.h"

namespace polywell::simulator {
namespace {

// What a register's formula may use.
struct Here {
  const Warp& warp;
  const Block& block;
  const Launch& launch;
  int axis;  // From the suffix .x, .y or .z.
  uint32_t lane;

  uint32_t thread() const {
    const uint32_t index = warp.index * kLanes + lane;
    return launch.block[0] == volume(launch.block) ? (axis == 0 ? index : 0)
                                                   : position_in(launch.block, index)[axis];
  }
};

template <typename Formula>
[[gnu::flatten]] void execute_read(Warp& warp, const Instruction& instruction, Mask lanes) {
  PerLane<uint32_t> values;
  for (uint32_t lane = 0; lane < kLanes; ++lane) {
    values[lane] = Formula()(
        {warp, *warp.block, warp.worker->launch, static_cast<int>(instruction.immediate), lane});
  }
  write_register<uint32_t>(warp, instruction.operands[0], lanes,
                           [&](int lane) { return values[lane]; });
}

struct SpecialRegister {
  template <typename Formula>
  constexpr SpecialRegister(std::string_view name, Formula /*formula*/)
      : name(name), read(execute_read<Formula>) {}

  std::string_view name;
  Handler read;
};

constexpr SpecialRegister kSpecialRegisters[] = {
    {"%tid", [](const Here& at) { return at.thread(); }},
    {"%ntid", [](const Here& at) { return at.launch.block[at.axis]; }},
    {"%ctaid", [](const Here& at) { return at.block.position[at.axis]; }},
    {"%nctaid", [](const Here& at) { return at.launch.grid[at.axis]; }},
    {"%laneid", [](const Here& at) { return at.lane; }},
    {"%warpid", [](const Here& at) { return at.warp.index; }},
    {"%lanemask_eq", [](const Here& at) { return 1U << at.lane; }},
    {"%lanemask_lt", [](const Here& at) { return ~(~0U << at.lane); }},
    {"%lanemask_le", [](const Here& at) { return ~(~1U << at.lane); }},
    {"%lanemask_gt", [](const Here& at) { return ~1U << at.lane; }},
    {"%lanemask_ge", [](const Here& at) { return ~0U << at.lane; }},
    {"%clusterid", [](const Here& at) { return at.block.cluster->position[at.axis]; }},
    {"%nclusterid", [](const Here& at) { return cluster_grid(at.launch)[at.axis]; }},
    {"%cluster_ctaid",
     [](const Here& at) { return at.block.position[at.axis] % at.launch.cluster[at.axis]; }},
    {"%cluster_nctaid", [](const Here& at) { return at.launch.cluster[at.axis]; }},
    {"%cluster_ctarank", [](const Here& at) { return at.block.rank; }},
    {"%cluster_nctarank", [](const Here& at) { return volume(at.launch.cluster); }},
    {"%smid", [](const Here& at) { return at.block.position[0] % at.launch.sm_count; }},
    {"%nsmid", [](const Here& at) { return at.launch.sm_count; }},
    {"%dynamic_smem_size", [](const Here& at) { return at.launch.dynamic_shared_bytes; }},
    {"%envreg1", [](const Here& at) { return at.launch.grid_workspace >> 32; }},
    {"%envreg2", [](const Here& at) { return at.launch.grid_workspace; }},
};

}  // namespace

Slot emit_special_register(Decoder& d, std::string_view name, Type type) {
  const size_t dot = name.find('.');
  const int axis = dot == std::string_view::npos ? 0 : name.back() - 'x';
  for (const SpecialRegister& special : kSpecialRegisters) {
    if (special.name != name.substr(0, dot) || axis < 0 || axis > 2) continue;
    if (register_class(type) != RegisterClass::Word) break;
    const Slot result = d.temporary(kWord);
    d.emit(special.read, {result}, {}).immediate = axis;
    return result;
  }
  d.reject(fmt::format("{} is not declared, or is a register that the simulator lacks", name));
}

}  // namespace polywell::simulator
