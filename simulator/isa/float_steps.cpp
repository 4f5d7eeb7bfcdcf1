#include "simulator/isa/float_steps.h"

#include <cfenv>
#include <cmath>

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

#include "simulator/isa/instruction_set.h"
#include "simulator/isa/lanewise.h"
#include "simulator/isa/small_float.h"

namespace polywell::simulator {
namespace {

void set_host_rounding(Rounding rounding) {
#ifdef __SSE2__  // Several times as fast as fesetround, and expf rounds down once per call.
  constexpr unsigned kModes[] = {_MM_ROUND_NEAREST, _MM_ROUND_TOWARD_ZERO, _MM_ROUND_DOWN,
                                 _MM_ROUND_UP};
  _mm_setcsr(_MM_MASK_MASK | kModes[static_cast<int>(rounding)]);
#else
  constexpr int kModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(kModes[static_cast<int>(rounding)]);
#endif
}

void execute_with_rounding(Warp& warp, const Instruction& instruction, Mask lanes) {
  set_host_rounding(static_cast<Rounding>(instruction.immediate));
  instruction.inner(warp, instruction, lanes);
  set_host_rounding(Rounding::Nearest);
}

template <typename Visit>
void with_small_float(Type type, Visit visit) {
  if (type.kind == Type::Kind::Float) visit(Half());
  if (type.kind == Type::Kind::BFloat) visit(BFloat());
  if (type.kind == Type::Kind::E4M3) visit(E4M3());
  if (type.kind == Type::Kind::E5M2) visit(E5M2());
}

// The neighbour of `value` in Format that lies in the given direction, as a float.
template <typename Format>
float round_directed(float value, Rounding rounding) {
  const uint32_t nearest = Format::round(value);
  const float error = std::fabs(Format::widen(nearest)) - std::fabs(value);
  const bool outward = rounding == (value < 0 ? Rounding::Down : Rounding::Up);
  if (outward && error < 0) return Format::widen(nearest + 1);
  return Format::widen(!outward && error > 0 ? nearest - 1 : nearest);
}

}  // namespace

Rounding take_rounding(Decoder& d) {
  return static_cast<Rounding>(d.take_one_of({"rn", "rz", "rm", "rp"}).value_or(0));
}

void set_rounding(Instruction& step, Rounding rounding) {
  if (rounding == Rounding::Nearest) return;
  step.inner = std::exchange(step.execute, execute_with_rounding);
  step.immediate = static_cast<int64_t>(rounding);
}

void emit_unpack_into(Decoder& d, Slot to, Slot value, Type type, int element) {
  const Slot shift = d.constant(kWord, static_cast<uint64_t>(element) * type.element_bits());
  if (!is_small_float(type)) {
    assign(d, to, [](uint64_t x, uint32_t count) -> uint32_t { return x >> count; }, value, shift);
    return;
  }
  with_small_float(type, [&]<typename Format>(Format) {
    assign(
        d, to, [](uint32_t x, uint32_t count) { return Format::widen(x >> count); }, value, shift);
  });
}

Slot emit_unpack(Decoder& d, Slot value, Type type, int element) {
  if (type == computed_as(type)) return value;
  const Slot result = d.temporary(kSingle);
  emit_unpack_into(d, result, value, type, element);
  return result;
}

void emit_pack(Decoder& d, Slot to, Type type, Slot low, Slot high, Packing packing) {
  if (type == computed_as(type)) return emit_move(d, to, low);
  if (!is_small_float(type)) {
    assign(d, to, [](uint32_t x, uint32_t y) { return x | uint64_t{y} << 32; }, low, high);
    return;
  }
  with_small_float(type, [&]<typename Format>(Format) {
    if (packing.rounding != Rounding::Nearest) {
      const auto directed = [](float x, uint32_t mode) {
        return round_directed<Format>(x, static_cast<Rounding>(mode));
      };
      const Slot mode = d.constant(kWord, static_cast<uint64_t>(packing.rounding));
      low = compute(d, directed, low, mode);
      if (type.packed) high = compute(d, directed, high, mode);
    }
    const Slot limit = d.constant(kWord, Format::kLargest + (packing.stays_finite ? 0 : 1));
    const auto one = [](float x, uint32_t most) { return Format::round(x, most); };
    const auto two = [](float x, float y, uint32_t most) {
      return Format::round(x, most) | Format::round(y, most) << Format::kBits;
    };
    type.packed ? assign(d, to, two, low, high, limit) : assign(d, to, one, low, limit);
  });
}

Slot emit_flush(Decoder& d, Slot value, Type type) {
  if (type == kDouble) return value;
  const bool is_half = type.kind == Type::Kind::Float && type.element_bits() == 16;
  const Slot smallest =
      d.constant(kSingle, std::bit_cast<uint32_t>(is_half ? 0x1p-14F : 0x1p-126F));
  const auto flush = [](float x, float least) {
    return std::fabs(x) < least ? std::copysign(0.0F, x) : x;
  };
  return compute(d, flush, value, smallest);
}

Slot Clamps::emit(Decoder& d, Slot value, Type type) const {
  if (to_positive) value = compute(d, [](float x) { return x <= 0 ? 0.0F : x; }, value);
  if (!to_unit) return value;
  return type == kDouble ? compute(
                               d, [](double x) { return x > 0 ? std::min(x, 1.0) : 0; }, value)
                         : compute(d, [](float x) { return x > 0 ? std::min(x, 1.0F) : 0; }, value);
}

}  // namespace polywell::simulator
