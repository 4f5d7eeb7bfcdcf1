// Makes an instruction out of a function of one lane's values:
//
//   lanewise(decoder, [](int32_t a, int32_t b) { return a < b ? a : b; });
//
// The function's signature gives the operands' types, with bool for a predicate. It is computed
// for all 32 lanes, in a loop that vectorizes, so it must be harmless on any bits.
#pragma once

#include <cmath>
#include <type_traits>
#include <utility>

#include "simulator/machine/state.h"
#include "simulator/ptx/decoder.h"

namespace polywell::simulator {

// How a register holds a T.
template <typename T>
using Stored = std::conditional_t<std::is_floating_point_v<T>, T,
                                  std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>;

template <typename T>
inline constexpr Type kTypeOf =
    std::is_same_v<T, bool>       ? kPredicate
    : std::is_floating_point_v<T> ? Type{Type::Kind::Float, sizeof(T) * 8}
                                  : Type{Type::Kind::Bits, sizeof(T) * 8};

template <typename T>
class Source {
 public:
  Source(const Warp& warp, Slot slot) : row_(warp.at<Stored<T>>(slot)) {}
  T operator[](int lane) const { return static_cast<T>(row_[lane]); }

 private:
  const Stored<T>* row_;
};

template <>
class Source<bool> {
 public:
  Source(const Warp& warp, Slot slot) : lanes_(*warp.at<Mask>(slot)) {}
  bool operator[](int lane) const { return (lanes_ & kLaneBit[lane]) != 0; }

 private:
  Mask lanes_;
};

inline void write_predicate(Warp& warp, Slot slot, Mask lanes, Mask value) {
  Mask& predicate = *warp.at<Mask>(slot);
  predicate = (predicate & ~lanes) | (value & lanes);
}

// Out of line, so that the many handlers need only the loop for a full warp.
void blend_row(uint32_t* row, const uint32_t* values, Mask lanes);
void blend_row(uint64_t* row, const uint64_t* values, Mask lanes);

// Sets a register in `lanes` to value(lane), which may read that register only in the same lane.
template <typename T, typename Value>
[[gnu::always_inline]] inline void write_register(Warp& warp, Slot slot, Mask lanes, Value value) {
  if constexpr (std::is_same_v<T, bool>) {
    Mask bits = 0;
    for (int lane = 0; lane < kLanes; ++lane) bits |= kLaneBit[lane] & -Mask{value(lane)};
    write_predicate(warp, slot, lanes, bits);
  } else {
    using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    PerLane<Bits> partial;
    Bits* row = warp.at<Bits>(slot);
    Bits* results = lanes == kAllLanes ? row : partial.data();
#if defined(__clang__)
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#pragma GCC unroll 4
#endif
    for (int lane = 0; lane < kLanes; ++lane) {
      const T result = value(lane);
      if constexpr (std::is_same_v<T, float>) {  // The GPU makes only this one NaN.
        results[lane] = std::isnan(result) ? 0x7fffffff : std::bit_cast<Bits>(result);
      } else if constexpr (std::is_same_v<T, double>) {
        results[lane] = std::bit_cast<Bits>(result);
      } else {
        results[lane] = static_cast<Bits>(
            static_cast<std::conditional_t<std::is_signed_v<T>, int64_t, Bits>>(result));
      }
    }
    if (lanes != kAllLanes) blend_row(row, results, lanes);
  }
}

template <typename F, typename Signature = decltype(&F::operator())>
struct Lanewise;

template <typename F, typename Out, typename... In>
struct Lanewise<F, Out (F::*)(In...) const> {
  using Result = Out;
  static constexpr std::array<Type, sizeof...(In)> kInputs = {kTypeOf<In>...};

  static void execute(Warp& warp, const Instruction& instruction, Mask lanes) {
    run(warp, instruction, lanes, std::index_sequence_for<In...>());
  }

 private:
  template <size_t... I>
  [[gnu::flatten]] static void run(Warp& warp, const Instruction& instruction, Mask lanes,
                                   std::index_sequence<I...> /*inputs*/) {
    [&](const Source<In>... sources) {
      write_register<Out>(warp, instruction.operands[0], lanes,
                          [=](int lane) { return F()(sources[lane]...); });
    }(Source<In>(warp, instruction.operands[I + 1])...);
  }
};

// Emits to = function(inputs...).
template <typename F, typename... Slots>
Instruction& assign(Decoder& decoder, Slot to, F /*function*/, Slots... inputs) {
  static_assert(sizeof...(Slots) == Lanewise<F>::kInputs.size());
  return decoder.emit(Lanewise<F>::execute, {to}, {inputs...});
}

// The same, into a new temporary.
template <typename F, typename... Slots>
Slot compute(Decoder& decoder, F function, Slots... inputs) {
  const Slot result = decoder.temporary(kTypeOf<typename Lanewise<F>::Result>);
  assign(decoder, result, function, inputs...);
  return result;
}

void emit_with_own_operands(Decoder& decoder, Handler handler, Type result,
                            std::span<const Type> inputs);

// The same, with the operands of the PTX instruction.
template <typename F>
void lanewise(Decoder& decoder, F /*function*/) {
  emit_with_own_operands(decoder, Lanewise<F>::execute, kTypeOf<typename Lanewise<F>::Result>,
                         Lanewise<F>::kInputs);
}

// Calls visit(T()) with the first of the C++ integer types that has `type`'s width and sign. If
// all are unsigned, the sign does not matter.
template <typename... Ts, typename Visit>
void with_type(Decoder& decoder, Type type, Visit visit) {
  constexpr bool kSignMatters = (std::is_signed_v<Ts> || ...);
  const bool found =
      ((type.bits == sizeof(Ts) * 8 &&
        (!kSignMatters || type.is_signed() == std::is_signed_v<Ts>) && (visit(Ts()), true)) ||
       ...);
  if (!found) decoder.reject();
}

template <typename Visit>
void with_integer(Decoder& decoder, Type type, Visit visit) {
  with_type<uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t>(decoder, type, visit);
}

// For operations whose low bits depend only on low bits, so that a word serves for 16 bits too.
template <typename Visit>
void with_word(Type type, Visit visit) {
  type.bits == 64 ? visit(uint64_t()) : visit(uint32_t());
}

}  // namespace polywell::simulator
