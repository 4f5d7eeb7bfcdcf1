// What loads, stores, atomics and copies have in common.
#pragma once

#include "simulator/machine/access.h"
#include "simulator/ptx/decoder.h"

namespace polywell::simulator {

// Takes the modifiers for space, order, scope and caching.
Access take_access(Decoder& decoder, Order default_order);
Scope take_scope(Decoder& decoder, Scope default_scope);

// Emits a step whose first input is the base of the address in operand `index`, and whose
// `immediate` is its offset.
Instruction& emit_access(Decoder& decoder, Handler handler, Access access, size_t index,
                         std::span<const Slot> outputs, std::vector<Slot> other_inputs);

// Each lane's address for such a step.
inline void compute_addresses(const Warp& warp, const Instruction& instruction,
                              Addresses& __restrict addresses) {
  const Slot base = instruction.operands[instruction.output_count];
  const int64_t offset = instruction.immediate;
  if (instruction.has_narrow_address) {
    const uint32_t* row = warp.at<uint32_t>(base);
    for (int lane = 0; lane < kLanes; ++lane) {
      addresses[lane] = row[lane] + static_cast<uint32_t>(offset);
    }
  } else {
    const uint64_t* row = warp.at<uint64_t>(base);
    for (int lane = 0; lane < kLanes; ++lane) addresses[lane] = row[lane] + offset;
  }
}

}  // namespace polywell::simulator
