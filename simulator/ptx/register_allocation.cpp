#include "simulator/ptx/register_allocation.h"

#include <algorithm>
#include <map>
#include <utility>

namespace polywell::simulator {
namespace {

struct BasicBlock {
  uint32_t first = 0;
  uint32_t last = 0;
  std::vector<uint32_t> predecessors;
};

std::vector<BasicBlock> find_blocks(std::span<const Instruction> code) {
  std::vector<uint32_t> block_of(code.size() + 1);
  for (uint32_t pc = 0; pc < code.size(); ++pc) {
    if (code[pc].flow == Flow::Branch) block_of[pc + 1] = block_of[code[pc].immediate] = 1;
  }
  std::vector<BasicBlock> blocks;
  for (uint32_t pc = 0; pc < code.size(); ++pc) {
    if (pc == 0 || block_of[pc] != 0) blocks.push_back({.first = pc});
    blocks.back().last = pc;
    block_of[pc] = blocks.size() - 1;
  }
  for (uint32_t index = 0; index < blocks.size(); ++index) {
    const Instruction& last = code[blocks[index].last];
    if (last.flow == Flow::Branch) blocks[block_of[last.immediate]].predecessors.push_back(index);
    // Taking every block to fall through would only lengthen lives, but by a lot.
    const bool leaves = last.guard == 0 && (last.flow == Flow::Branch || last.flow == Flow::Exit);
    if (!leaves && index + 1 < blocks.size()) blocks[index + 1].predecessors.push_back(index);
  }
  return blocks;
}

// From the first to the last instruction at which a register holds a value that matters.
struct Life {
  uint32_t first = UINT32_MAX;
  uint32_t last = 0;
  std::vector<uint32_t> read_on_entry;  // Blocks that read it before they write it.
  std::vector<uint32_t> overwritten;    // Blocks that write it in every lane, in order.

  void include(uint32_t pc) {
    first = std::min(first, pc);
    last = std::max(last, pc);
  }
};

std::vector<Life> find_lives(std::span<const Instruction> code,
                             std::span<const VirtualRegister> registers) {
  const std::vector<BasicBlock> blocks = find_blocks(code);
  std::vector<Life> lives(registers.size());
  for (uint32_t block = 0; block < blocks.size(); ++block) {
    for (uint32_t pc = blocks[block].first; pc <= blocks[block].last; ++pc) {
      const Instruction& instruction = code[pc];
      const auto read = [&](Slot id) {
        Life& life = lives[id];
        life.include(pc);
        if (registers[id].constant || registers[id].is_temporary) return;
        if (life.overwritten.empty() || life.overwritten.back() != block) {
          life.read_on_entry.push_back(block);
        }
      };
      read(instruction.guard);
      for (int i = instruction.output_count; i < instruction.operand_count; ++i) {
        read(instruction.operands[i]);
      }
      for (const Slot id : std::span(instruction.operands).first(instruction.output_count)) {
        lives[id].include(pc);
        if (instruction.guard == 0) lives[id].overwritten.push_back(block);
      }
    }
  }

  // Walk back from each read until every path has met a write.
  std::vector<size_t> last_visitor(blocks.size(), SIZE_MAX);
  for (size_t id = 0; id < lives.size(); ++id) {
    Life& life = lives[id];
    while (!life.read_on_entry.empty()) {
      const uint32_t block = life.read_on_entry.back();
      life.read_on_entry.pop_back();
      if (std::exchange(last_visitor[block], id) == id) continue;
      life.include(blocks[block].first);
      for (const uint32_t before : blocks[block].predecessors) {
        life.include(blocks[before].last);
        if (!std::ranges::binary_search(life.overwritten, before)) {
          life.read_on_entry.push_back(before);
        }
      }
    }
  }
  return lives;
}

Slot place_constant(Kernel& kernel, RegisterClass kind, uint64_t value) {
  const Slot slot = kernel.constants.size() * sizeof(Row);
  const bool is_double = kind == RegisterClass::DoubleWord;
  Row row;
  for (int i = 0; i < kLanes; ++i) row.words[i] = is_double && i % 2 == 1 ? value >> 32 : value;
  kernel.constants.insert(kernel.constants.end(), is_double ? 2 : 1, row);
  return slot | kConstantSlot;
}

}  // namespace

void allocate_registers(Kernel& kernel, std::span<const VirtualRegister> registers) {
  const std::vector<Life> lives = find_lives(kernel.code, registers);
  std::vector<Slot> slots(registers.size());
  std::vector<Slot> by_birth;
  for (Slot id = 0; id < registers.size(); ++id) {
    if (lives[id].first == UINT32_MAX) continue;
    if (const auto value = registers[id].constant) {
      slots[id] = place_constant(kernel, registers[id].kind, *value);
    } else {
      by_birth.push_back(id);
    }
  }
  std::ranges::sort(by_birth, {}, [&](Slot id) { return lives[id].first; });

  // Classes never share a row: in a diverged warp, lanes would overwrite each other's values.
  uint32_t bytes = 0;
  for (const auto& [kind, size] : {std::pair{RegisterClass::DoubleWord, 2 * sizeof(Row)},
                                   {RegisterClass::Word, sizeof(Row)},
                                   {RegisterClass::Predicate, sizeof(Mask)}}) {
    std::multimap<uint32_t, Slot> by_death;
    for (const Slot id : by_birth) {
      if (registers[id].kind != kind) continue;
      if (!by_death.empty() && by_death.begin()->first < lives[id].first) {
        slots[id] = by_death.extract(by_death.begin()).mapped();
      } else {
        slots[id] = std::exchange(bytes, bytes + size);
      }
      by_death.emplace(lives[id].last, slots[id]);
    }
  }
  kernel.register_rows = round_up(bytes, sizeof(Row)) / sizeof(Row);

  for (Instruction& instruction : kernel.code) {
    instruction.guard = slots[instruction.guard];
    for (Slot& operand : std::span(instruction.operands).first(instruction.operand_count)) {
      operand = slots[operand];
    }
  }
}

}  // namespace polywell::simulator
