// Moves, logic, shifts and bit fields.
#include <algorithm>
#include <functional>

#include "simulator/isa/instruction_set.h"
#include "simulator/isa/lanewise.h"

namespace polywell::simulator {
namespace {

template <typename T>
constexpr uint32_t kBitsOf = sizeof(T) * 8;

template <typename T>
T shifted_left(T x, uint32_t count) {
  return count < kBitsOf<T> ? x << (count % kBitsOf<T>) : 0;
}

template <typename T>
T low_bits(uint32_t count) {
  return shifted_left<T>(1, count) - 1;
}

// Predicates are combined for all lanes at once.
template <typename F>
void on_predicates(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Mask a = *warp.at<Mask>(instruction.operands[1]);
  const Mask b = *warp.at<Mask>(instruction.operands[2]);
  write_predicate(warp, instruction.operands[0], lanes, F()(a, b));
}

void decode_pack(Decoder& d, Type type) {
  const auto parts = d.elements(1);
  const Type part{Type::Kind::Bits, type.bits / static_cast<int>(parts.size())};
  const Slot to = d.destination(0, type);
  std::vector<Slot> in;
  for (const Operand& element : parts) in.push_back(d.source(element, part));
  const auto join_bytes = [](uint8_t low, uint8_t high) -> uint16_t { return low | high << 8; };
  const auto join_halves = [](uint16_t low, uint32_t high) -> uint32_t { return low | high << 16; };
  const auto join_words = [](uint32_t low, uint32_t high) { return low | uint64_t{high} << 32; };
  if (in.size() == 4 && part.bits == 16) {
    in = {compute(d, join_halves, in[0], in[1]), compute(d, join_halves, in[2], in[3])};
  } else if (in.size() == 4 && part.bits == 8) {
    in = {compute(d, join_bytes, in[0], in[1]), compute(d, join_bytes, in[2], in[3])};
  }
  if (in.size() != 2) d.reject();
  if (type.bits == 64) assign(d, to, join_words, in[0], in[1]);
  if (type.bits == 32) assign(d, to, join_halves, in[0], in[1]);
  if (type.bits == 16) assign(d, to, join_bytes, in[0], in[1]);
}

void decode_unpack(Decoder& d, Type type) {
  const auto parts = d.elements(0);
  const Slot whole = d.source(1, type);
  uint32_t shift = 0;
  for (const Operand& element : parts) {
    with_word(type, [&]<typename T>(T) {
      const auto extract = [](T x, uint32_t count) -> uint32_t { return x >> count; };
      assign(d, d.destination(element, kWord), extract, whole, d.constant(kWord, shift));
    });
    shift += type.bits / parts.size();
  }
}

void decode_move(Decoder& d) {
  const Type type = d.take_type();
  if (d.elements(0).size() > 1) return decode_unpack(d, type);
  if (d.elements(1).size() > 1) return decode_pack(d, type);
  const Slot from = d.source(d.elements(1)[0], type);
  if (!d.describe(from).constant) d.leave_uncounted();  // ptxas only renames a register.
  emit_move(d, d.destination(d.elements(0)[0], type), from);
}

template <typename F>
void decode_logic(Decoder& d) {
  const Type type = d.take_type();
  const Slot a = d.source(1, type);
  const Slot b = d.opcode() == "not" ? d.constant(type, ~uint64_t{0}) : d.source(2, type);
  const Slot to = d.destination(0, type);
  if (type == kPredicate) {
    d.emit(on_predicates<F>, {to}, {a, b});
  } else {
    with_word(type,
              [&]<typename T>(T) { assign(d, to, [](T x, T y) -> T { return F()(x, y); }, a, b); });
  }
}

void decode_logical_not(Decoder& d) {
  with_type<uint16_t, uint32_t, uint64_t>(
      d, d.take_type(), [&]<typename T>(T) { lanewise(d, [](T x) -> T { return x == 0; }); });
}

void decode_three_input_logic(Decoder& d) {
  d.take_type();
  lanewise(d, [](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
    const auto choose = [](uint32_t by, uint32_t one, uint32_t zero) {
      return (by & one) | (~by & zero);
    };
    const auto by_c = [&](int row) {
      return choose(c, -(table >> (row + 1) & 1), -(table >> row & 1));
    };
    return choose(a, choose(b, by_c(6), by_c(4)), choose(b, by_c(2), by_c(0)));
  });
}

void decode_shift_left(Decoder& d) {
  with_word(d.take_type(), [&]<typename T>(T) {
    lanewise(d, [](T x, uint32_t count) { return shifted_left(x, count); });
  });
}

void decode_shift_right(Decoder& d) {
  with_integer(d, d.take_type(), [&]<typename T>(T) {
    lanewise(d, [](T x, uint32_t count) -> T {
      const T shifted = x >> std::min(count, kBitsOf<T> - 1);
      return std::is_signed_v<T> || count < kBitsOf<T> ? shifted : 0;
    });
  });
}

// A bit count under .clamp or .wrap.
Slot limited_count(Decoder& d, size_t operand, bool clamps) {
  const Slot count = d.source(operand, kWord);
  return clamps ? compute(
                      d, [](uint32_t n) { return std::min(n, 32U); }, count)
                : compute(d, [](uint32_t n) { return n % 32; }, count);
}

void decode_funnel_shift(Decoder& d) {
  d.take_type();
  const Slot count = limited_count(d, 3, d.require_one_of({"wrap", "clamp"}) == 1);
  const Slot low = d.source(1, kWord);
  const Slot high = d.source(2, kWord);
  const auto left = [](uint32_t a, uint32_t b, uint32_t n) -> uint32_t {
    return (uint64_t{b} << 32 | a) << (n % 64) >> 32;
  };
  const auto right = [](uint32_t a, uint32_t b, uint32_t n) -> uint32_t {
    return (uint64_t{b} << 32 | a) >> (n % 64);
  };
  d.require_one_of({"l", "r"}) == 0 ? assign(d, d.destination(0, kWord), left, low, high, count)
                                    : assign(d, d.destination(0, kWord), right, low, high, count);
}

void decode_bit_mask(Decoder& d) {
  d.take_type();
  const bool clamps = d.require_one_of({"wrap", "clamp"}) == 1;
  const auto mask = [](uint32_t start, uint32_t count) {
    return shifted_left(low_bits<uint32_t>(count), start);
  };
  assign(d, d.destination(0, kWord), mask, limited_count(d, 1, clamps),
         limited_count(d, 2, clamps));
}

void decode_permute(Decoder& d) {
  d.take_type();
  lanewise(d, [](uint32_t a, uint32_t b, uint32_t selectors) {
    const auto byte = [&](int position) {
      const uint32_t selector = selectors >> (4 * position);
      const uint32_t chosen = ((selector & 4) != 0 ? b : a) >> (selector % 4 * 8);
      return (((selector & 8) != 0 ? -(chosen >> 7 & 1) : chosen) & 0xff) << (8 * position);
    };
    return byte(0) | byte(1) | byte(2) | byte(3);
  });
}

void decode_extract_field(Decoder& d) {
  with_type<uint32_t, int32_t, uint64_t, int64_t>(d, d.take_type(), [&]<typename T>(T) {
    lanewise(d, [](T x, uint8_t start, uint8_t length) -> T {
      using Unsigned = std::make_unsigned_t<T>;
      constexpr uint32_t kTop = kBitsOf<T> - 1;
      const Unsigned mask = low_bits<Unsigned>(length);
      const T shifted = x >> std::min<uint32_t>(start, kTop);
      if (std::is_unsigned_v<T>) return start > kTop ? 0 : shifted & mask;
      const bool negative = length != 0 && (x >> std::min(start + length - 1U, kTop) & 1) != 0;
      return negative ? shifted | ~mask : shifted & mask;
    });
  });
}

void decode_insert_field(Decoder& d) {
  with_word(d.take_type(), [&]<typename T>(T) {
    lanewise(d, [](T field, T base, uint8_t start, uint8_t length) -> T {
      const T mask = shifted_left(low_bits<T>(length), start);
      return (base & ~mask) | (shifted_left(field, start) & mask);
    });
  });
}

void decode_count(Decoder& d) {
  with_word(d.take_type(), [&]<typename T>(T) {
    d.opcode() == "popc" ? lanewise(d, [](T x) -> uint32_t { return std::popcount(x); })
                         : lanewise(d, [](T x) -> uint32_t { return std::countl_zero(x); });
  });
}

void decode_find_top_bit(Decoder& d) {
  const Type type = d.take_type();
  const Slot as_shift = d.constant(kWord, d.take("shiftamt") ? 1 : 0);
  with_type<uint32_t, int32_t, uint64_t, int64_t>(d, type, [&]<typename T>(T) {
    const auto find = [](T x, uint32_t wants_shift) -> uint32_t {
      const std::make_unsigned_t<T> bits = std::cmp_less(x, 0) ? ~x : x;
      if (bits == 0) return ~0U;
      return wants_shift != 0 ? std::countl_zero(bits) : std::bit_width(bits) - 1;
    };
    assign(d, d.destination(0, kWord), find, d.source(1, type), as_shift);
  });
}

void decode_find_nth_bit(Decoder& d) {
  d.take_type();
  lanewise(d, [](uint32_t bits, uint32_t base, int32_t offset) -> uint32_t {
    if (offset == 0) return base < 32 && (bits >> base & 1) != 0 ? base : ~0U;
    const int step = offset > 0 ? 1 : -1;
    for (uint32_t position = base; position < 32; position += step) {
      if ((bits >> position & 1) != 0) offset -= step;
      if (offset == 0) return position;
    }
    return ~0U;
  });
}

void decode_reverse(Decoder& d) {
  with_word(d.take_type(), [&]<typename T>(T) {
    lanewise(d, [](T x) {
      T reversed = 0;
      for (uint32_t bit = 0; bit < kBitsOf<T>; ++bit) reversed = reversed << 1 | (x >> bit & 1);
      return reversed;
    });
  });
}

void decode_copy_sign(Decoder& d) {
  with_word(d.take_type(), [&]<typename T>(T) {
    lanewise(d, [](T sign, T magnitude) -> T {
      constexpr T kSign = T{1} << (kBitsOf<T> - 1);
      return (sign & kSign) | (magnitude & ~kSign);
    });
  });
}

void decode_select(Decoder& d) {
  with_word(d.take_type(), [&]<typename T>(T) {
    lanewise(d, [](T a, T b, bool first) { return first ? a : b; });
  });
}

constexpr Opcode kOpcodes[] = {
    {"mov", decode_move},
    {"and", decode_logic<std::bit_and<>>},
    {"or", decode_logic<std::bit_or<>>},
    {"xor", decode_logic<std::bit_xor<>>},
    {"not", decode_logic<std::bit_xor<>>},
    {"cnot", decode_logical_not},
    {"lop3", decode_three_input_logic},
    {"shl", decode_shift_left},
    {"shr", decode_shift_right},
    {"shf", decode_funnel_shift},
    {"bmsk", decode_bit_mask},
    {"prmt", decode_permute},
    {"bfe", decode_extract_field},
    {"bfi", decode_insert_field},
    {"popc", decode_count},
    {"clz", decode_count},
    {"bfind", decode_find_top_bit},
    {"fns", decode_find_nth_bit},
    {"brev", decode_reverse},
    {"copysign", decode_copy_sign},
    {"selp", decode_select},
};

}  // namespace

std::span<const Opcode> bit_opcodes() { return kOpcodes; }

void emit_move(Decoder& d, Slot to, Slot from) {
  switch (d.describe(to).kind) {
    case RegisterClass::DoubleWord: assign(d, to, [](uint64_t x) { return x; }, from); break;
    case RegisterClass::Word: assign(d, to, [](uint32_t x) { return x; }, from); break;
    case RegisterClass::Predicate: d.emit(on_predicates<std::bit_or<>>, {to}, {from, from}); break;
  }
}

Slot emit_low_word(Decoder& d, Slot double_word) {
  return compute(d, [](uint64_t x) -> uint32_t { return x; }, double_word);
}

Slot emit_not(Decoder& d, Slot predicate) {
  const Slot result = d.temporary(kPredicate);
  d.emit(on_predicates<std::bit_xor<>>, {result}, {predicate, d.constant(kPredicate, kAllLanes)});
  return result;
}

}  // namespace polywell::simulator
