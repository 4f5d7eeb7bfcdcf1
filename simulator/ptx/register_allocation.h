#pragma once

#include <optional>
#include <span>

#include "simulator/ptx/kernel.h"

namespace polywell::simulator {

struct VirtualRegister {
  RegisterClass kind = RegisterClass::Word;
  bool is_temporary = false;  // Lives within one PTX instruction.
  std::optional<uint64_t> constant;
};

// Replaces register numbers by slots. PTX names thousands of registers, of which few are live at
// once; sharing rows among them keeps a warp's state in the host's first-level cache.
void allocate_registers(Kernel& kernel, std::span<const VirtualRegister> registers);

}  // namespace polywell::simulator
