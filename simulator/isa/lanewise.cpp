#include "simulator/isa/lanewise.h"

namespace polywell::simulator {
namespace {

template <typename Bits>
void blend(Bits* __restrict row, const Bits* __restrict values, Mask lanes) {
  for (int lane = 0; lane < kLanes; ++lane) {
    const Bits chosen = -Bits{(lanes & kLaneBit[lane]) != 0};
    row[lane] = (values[lane] & chosen) | (row[lane] & ~chosen);
  }
}

}  // namespace

void blend_row(uint32_t* row, const uint32_t* values, Mask lanes) { blend(row, values, lanes); }
void blend_row(uint64_t* row, const uint64_t* values, Mask lanes) { blend(row, values, lanes); }

void emit_with_own_operands(Decoder& decoder, Handler handler, Type result,
                            std::span<const Type> inputs) {
  if (decoder.operand_count() != inputs.size() + 1) decoder.reject("wrong number of operands");
  std::vector<Slot> sources;
  for (const Type type : inputs) sources.push_back(decoder.source(sources.size() + 1, type));
  const Slot destination = decoder.destination(0, result);
  decoder.emit(handler, {&destination, 1}, sources);
}

}  // namespace polywell::simulator
