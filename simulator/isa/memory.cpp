// Loads, stores and the conversion of addresses.
#include <cstring>

#include "simulator/isa/addressing.h"
#include "simulator/isa/instruction_set.h"
#include "simulator/isa/lanewise.h"
#include "simulator/machine/launch.h"

namespace polywell::simulator {
namespace {

// Calls visit(count) with a count that the compiler knows, which lets it interleave in vectors.
template <typename Visit>
[[gnu::always_inline]] inline void with_vector_length(int count, Visit visit) {
  if (count == 1) return visit(std::integral_constant<int, 1>());
  if (count == 2) return visit(std::integral_constant<int, 2>());
  if (count == 4) return visit(std::integral_constant<int, 4>());
  visit(std::integral_constant<int, 8>());
}

template <typename Element, typename Register>
void execute_load(Warp& warp, const Instruction& instruction, Mask lanes) {
  Addresses addresses;
  LaneBytes buffer;
  compute_addresses(warp, instruction, addresses);
  const auto* data = reinterpret_cast<const Element*>(
      load({warp, instruction, instruction.access, addresses, lanes}, buffer));
  with_vector_length(instruction.output_count,
                     [&]<int kCount>(std::integral_constant<int, kCount>) {
                       PerLane<Register> rows[kCount];
                       for (int lane = 0; lane < kLanes; ++lane) {
#pragma GCC unroll 8
                         for (int i = 0; i < kCount; ++i) {
                           rows[i][lane] = int64_t{0} + data[lane * kCount + i];
                         }
                       }
                       for (int i = 0; i < kCount; ++i) {
                         Register* row = warp.at<Register>(instruction.operands[i]);
                         if (lanes == kAllLanes) {
                           std::memcpy(row, &rows[i], sizeof(rows[i]));
                         } else {
                           blend_row(row, rows[i].data(), lanes);
                         }
                       }
                     });
}

// Every warp starts with a few of these, so they skip the general path.
template <typename Element, typename Register>
void execute_parameter_load(Warp& warp, const Instruction& instruction, Mask lanes) {
  const auto* data = reinterpret_cast<const Element*>(warp.worker->launch.parameters.data() +
                                                      instruction.immediate);
  for (int i = 0; i < instruction.output_count; ++i) {
    const auto value = static_cast<Register>(int64_t{0} + data[i]);
    write_register<Register>(warp, instruction.operands[i], lanes, [=](int) { return value; });
  }
}

template <typename Element>
void execute_store(Warp& warp, const Instruction& instruction, Mask lanes) {
  Addresses addresses;
  LaneBytes buffer;
  compute_addresses(warp, instruction, addresses);
  with_vector_length(instruction.operand_count - 1,
                     [&]<int kCount>(std::integral_constant<int, kCount>) {
                       const Stored<Element>* rows[kCount];
                       for (int i = 0; i < kCount; ++i) {
                         rows[i] = warp.at<Stored<Element>>(instruction.operands[i + 1]);
                       }
                       auto* data = reinterpret_cast<Element*>(buffer.data());
#ifndef __clang__
#pragma GCC ivdep
#endif
                       for (int lane = 0; lane < kLanes; ++lane) {
#pragma GCC unroll 8
                         for (int i = 0; i < kCount; ++i) data[lane * kCount + i] = rows[i][lane];
                       }
                     });
  store({warp, instruction, instruction.access, addresses, lanes}, buffer);
}

// Takes the element type, and completes the access with the size of the whole vector.
Type take_vector(Decoder& d, Access& access, size_t length) {
  const auto modifier = d.take_one_of({"v2", "v4", "v8"});
  const Type type = d.take_type();
  if (length != (modifier ? 2U << *modifier : 1) || type == kPredicate ||
      length * type.bits / 8 > kMaxAccessBytes) {
    d.reject("the operands do not match the type");
  }
  access.bytes = length * type.bits / 8;
  return type;
}

void decode_load(Decoder& d) {
  Access access = take_access(d, Order::Weak);
  const auto results = d.elements(0);
  const Type type = take_vector(d, access, results.size());
  const Type register_type = d.register_type(results[0], type);
  std::vector<Slot> outputs;
  for (const Operand& result : results) outputs.push_back(d.destination(result, register_type));

  const Decoder::Address address = d.address(1, access.space);
  const bool is_known_parameter = address.space == Space::Param &&
                                  d.describe(address.base).constant && address.offset >= 0 &&
                                  address.offset + access.bytes <= d.kernel().parameter_bytes &&
                                  address.offset % access.bytes == 0;
  with_type<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t>(
      d, type, [&]<typename T>(T) {
        with_word(register_type, [&]<typename Register>(Register) {
          // Without an extension to make, the sign and any excess width do not matter.
          using Element = std::conditional_t<sizeof(T) >= sizeof(Register), Register, T>;
          if (sizeof(T) > sizeof(Register)) d.reject("the result's register is too narrow");
          emit_access(d,
                      is_known_parameter ? execute_parameter_load<Element, Register>
                                         : execute_load<Element, Register>,
                      access, 1, outputs, {});
        });
      });
}

void decode_store(Decoder& d) {
  Access access = take_access(d, Order::Weak);
  const auto values = d.elements(1);
  const Type type = take_vector(d, access, values.size());
  std::vector<Slot> inputs;
  for (const Operand& value : values) inputs.push_back(d.source(value, type));
  with_type<uint8_t, uint16_t, uint32_t, uint64_t>(
      d, type, [&]<typename T>(T) { emit_access(d, execute_store<T>, access, 0, {}, inputs); });
}

void decode_convert_address(Decoder& d) {
  const bool from_generic = d.take("to");
  const uint64_t window = generic_window(d.take_space());
  if (d.take_type().bits != 64) d.reject();
  assign(
      d, d.destination(0, kDoubleWord), [](uint64_t x, uint64_t y) { return x + y; },
      d.source(1, kDoubleWord), d.constant(kDoubleWord, from_generic ? -window : window));
}

void decode_is_in_space(Decoder& d) {
  const Slot window = d.constant(kDoubleWord, generic_window(d.take_space()));
  assign(
      d, d.destination(0, kPredicate), [](uint64_t x, uint64_t y) { return (x ^ y) >> 56 == 0; },
      d.source(1, kDoubleWord), window);
}

void decode_map_to_peer(Decoder& d) {
  d.take_space();
  with_word(d.take_type(), [&]<typename T>(T) {
    lanewise(d, [](T address, uint32_t rank) -> T {
      constexpr T kPeerBits = T{0xff} << kSharedPeerShift;
      return (address & ~kPeerBits) | std::min(rank + 1, 0xffU) << kSharedPeerShift;
    });
  });
}

// Caches are not modelled, so prefetches do nothing and every policy is the same one.
void decode_cache_control(Decoder& d) {
  d.ignore({""});
  d.opcode() == "createpolicy"
      ? emit_move(d, d.destination(0, kDoubleWord), d.constant(kDoubleWord, 0))
      : emit_nothing(d);
}

constexpr Opcode kOpcodes[] = {
    {"ld", decode_load},
    {"ldu", decode_load},
    {"st", decode_store},
    {"cvta", decode_convert_address},
    {"isspacep", decode_is_in_space},
    {"mapa", decode_map_to_peer},
    {"createpolicy", decode_cache_control},
    {"prefetch", decode_cache_control},
};

}  // namespace

std::span<const Opcode> memory_opcodes() { return kOpcodes; }

}  // namespace polywell::simulator
