// Steps that arithmetic, comparison and conversion share. All of them compute on f32 or f64: a
// narrower or packed operand is unpacked first, and the result is packed afterwards.
#pragma once

#include "simulator/ptx/decoder.h"

namespace polywell::simulator {

enum class Rounding : uint8_t { Nearest, TowardZero, Down, Up };

Rounding take_rounding(Decoder& decoder);
void set_rounding(Instruction& step, Rounding rounding);

inline bool is_small_float(Type type) { return type.is_floating() && type.element_bits() < 32; }
inline Type computed_as(Type type) { return type == kDouble ? kDouble : kSingle; }
inline int element_count(Type type) { return type.packed ? 2 : 1; }

// One element of `value` as computed_as(type); `value` itself where it is that already.
Slot emit_unpack(Decoder& decoder, Slot value, Type type, int element);
void emit_unpack_into(Decoder& decoder, Slot to, Slot value, Type type, int element);

struct Packing {
  Rounding rounding = Rounding::Nearest;
  bool stays_finite = false;  // .satfinite
};
// `high` is ignored unless the type is packed.
void emit_pack(Decoder& decoder, Slot to, Type type, Slot low, Slot high, Packing packing = {});

// .ftz: an f32 that would be subnormal in `type` becomes a zero.
Slot emit_flush(Decoder& decoder, Slot value, Type type);
// Applies .sat and .relu, if the instruction has them, to a value of computed_as(type).
struct Clamps {
  bool to_unit = false;
  bool to_positive = false;

  static Clamps take(Decoder& decoder) { return {decoder.take("sat"), decoder.take("relu")}; }
  bool any() const { return to_unit || to_positive; }
  Slot emit(Decoder& decoder, Slot value, Type type) const;
};

// to = the decoder's opcode of `inputs`, for the .approx and .full forms.
void emit_approximation(Decoder& decoder, Slot to, std::span<const Slot> inputs, Type type,
                        bool flushes);

}  // namespace polywell::simulator
