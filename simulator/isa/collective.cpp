// Exchanges among the lanes of a warp. The interpreter has gathered the members beforehand.
#include <algorithm>
#include <functional>

#include "simulator/isa/instruction_set.h"
#include "simulator/isa/lanewise.h"

namespace polywell::simulator {
namespace {

enum class Shuffle : uint8_t { Up, Down, Butterfly, Index };

// Outputs: the value, and whether its lane was in range. Inputs: value, lane, bounds, members.
template <Shuffle kMode>
void execute_shuffle(Warp& warp, const Instruction& instruction, Mask lanes) {
  // What a lane that takes no part would give is undefined; here it is NaN.
  PerLane<uint32_t> values;
  const uint32_t* row = warp.at<uint32_t>(instruction.operands[2]);
  for (int lane = 0; lane < kLanes; ++lane) {
    values[lane] = row[lane] | ((lanes & kLaneBit[lane]) != 0 ? 0 : ~0U);
  }

  const int32_t* selectors = warp.at<int32_t>(instruction.operands[3]);
  const int32_t* bounds = warp.at<int32_t>(instruction.operands[4]);
  PerLane<int32_t> sources;
  Mask in_range = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    const int32_t selector = selectors[lane] & 31;
    const int32_t segment = bounds[lane] >> 8 & 31;
    const int32_t edge = (lane & segment) | (bounds[lane] & 31 & ~segment);
    const int32_t source = kMode == Shuffle::Up          ? lane - selector
                           : kMode == Shuffle::Down      ? lane + selector
                           : kMode == Shuffle::Butterfly ? lane ^ selector
                                                         : (lane & segment) | (selector & ~segment);
    const bool is_valid = kMode == Shuffle::Up ? source >= edge : source <= edge;
    sources[lane] = is_valid ? source : lane;
    in_range |= kLaneBit[lane] & -Mask{is_valid};
  }
  write_register<uint32_t>(warp, instruction.operands[0], lanes,
                           [&](int lane) { return values[sources[lane]]; });
  write_predicate(warp, instruction.operands[1], lanes, in_range);
}

// Emits a collective whose last PTX operand is the member mask.
Instruction& emit_collective(Decoder& d, Handler handler, std::initializer_list<Slot> outputs,
                             std::vector<Slot> inputs) {
  if (!d.take("sync")) d.reject();
  inputs.push_back(d.source(d.operand_count() - 1, kWord));
  Instruction& step = d.emit(handler, outputs, inputs);
  step.flow = Flow::Collective;
  return step;
}

// The p of `d|p`.
Slot optional_predicate(Decoder& d) {
  const auto results = d.elements(0);
  return results.size() > 1 ? d.destination(results[1], kPredicate) : d.temporary(kPredicate);
}

void decode_shuffle(Decoder& d) {
  constexpr Handler kHandlers[] = {execute_shuffle<Shuffle::Up>, execute_shuffle<Shuffle::Down>,
                                   execute_shuffle<Shuffle::Butterfly>,
                                   execute_shuffle<Shuffle::Index>};
  d.take_type();
  emit_collective(d, kHandlers[d.require_one_of({"up", "down", "bfly", "idx"})],
                  {d.destination(d.elements(0)[0], kWord), optional_predicate(d)},
                  {d.source(1, kWord), d.source(2, kWord), d.source(3, kWord)});
}

// Gives each lane answer(members, input slot), asking once for each distinct member mask.
template <typename Result, typename Answer>
void execute_per_group(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Mask* members = warp.at<Mask>(instruction.operands[2]);
  for (Mask rest = lanes; rest != 0;) {
    const Mask group = members[first_lane(rest)] & rest;
    const Result result = Answer()(warp, instruction.operands[1], group);
    write_register<Result>(warp, instruction.operands[0], group, [=](int) { return result; });
    rest &= ~group;
  }
}

template <typename Answer>
void emit_per_group(Decoder& d, Type input, Answer /*answer*/) {
  using Result = std::invoke_result_t<Answer, Warp&, Slot, Mask>;
  emit_collective(d, execute_per_group<Result, Answer>, {d.destination(0, kTypeOf<Result>)},
                  {d.source(1, input)});
}

Mask votes(const Warp& warp, Slot predicate, Mask group) {
  return *warp.at<Mask>(predicate) & group;
}

void decode_vote(Decoder& d) {
  d.take_type();
  const auto emit = [&](auto answer) { emit_per_group(d, kPredicate, answer); };
  if (d.take("ballot")) {
    emit([](Warp& warp, Slot p, Mask group) { return votes(warp, p, group); });
  } else if (d.take("any")) {
    emit([](Warp& warp, Slot p, Mask group) { return votes(warp, p, group) != 0; });
  } else if (d.take("all")) {
    emit([](Warp& warp, Slot p, Mask group) { return votes(warp, p, group) == group; });
  } else if (d.take("uni")) {
    emit([](Warp& warp, Slot p, Mask group) {
      return votes(warp, p, group) == 0 || votes(warp, p, group) == group;
    });
  } else {
    d.reject();
  }
}

template <typename T, typename Combine>
void emit_reduction(Decoder& d, Combine /*combine*/) {
  emit_per_group(d, kWord, [](Warp& warp, Slot values, Mask group) {
    T total = warp.at<T>(values)[first_lane(group)];
    for (const int lane : LanesOf{group & (group - 1)}) {
      total = Combine()(total, warp.at<T>(values)[lane]);
    }
    return total;
  });
}

void decode_reduce(Decoder& d) {
  const Type type = d.take_type();
  if (type.is_floating()) d.reject();
  if (d.take("add")) return emit_reduction<uint32_t>(d, std::plus<>());
  if (d.take("and")) return emit_reduction<uint32_t>(d, std::bit_and<>());
  if (d.take("or")) return emit_reduction<uint32_t>(d, std::bit_or<>());
  if (d.take("xor")) return emit_reduction<uint32_t>(d, std::bit_xor<>());
  const bool is_max = d.require_one_of({"min", "max"}) == 1;
  with_type<uint32_t, int32_t>(d, type, [&]<typename T>(T) {
    is_max ? emit_reduction<T>(d, [](T x, T y) { return std::max(x, y); })
           : emit_reduction<T>(d, [](T x, T y) { return std::min(x, y); });
  });
}

// Outputs: the matching lanes, and whether all match. `immediate` is 1 for match.all.
template <typename T>
void execute_match(Warp& warp, const Instruction& instruction, Mask lanes) {
  const T* values = warp.at<T>(instruction.operands[2]);
  const Mask* members = warp.at<Mask>(instruction.operands[3]);
  PerLane<uint32_t> matches{};
  Mask unanimous = 0;
  for (const int lane : LanesOf{lanes}) {
    for (const int other : LanesOf{members[lane] & lanes}) {
      if (values[other] == values[lane]) matches[lane] |= kLaneBit[other];
    }
    if (matches[lane] == (members[lane] & lanes)) {
      unanimous |= kLaneBit[lane];
    } else if (instruction.immediate != 0) {
      matches[lane] = 0;
    }
  }
  blend_row(warp.at<uint32_t>(instruction.operands[0]), matches.data(), lanes);
  write_predicate(warp, instruction.operands[1], lanes, unanimous);
}

void decode_match(Decoder& d) {
  const Type type = d.take_type();
  const int needs_all = d.require_one_of({"any", "all"});
  emit_collective(d, type.bits == 64 ? execute_match<uint64_t> : execute_match<uint32_t>,
                  {d.destination(d.elements(0)[0], kWord), optional_predicate(d)},
                  {d.source(1, type)})
      .immediate = needs_all;
}

void execute_active_mask(Warp& warp, const Instruction& instruction, Mask lanes) {
  write_register<uint32_t>(warp, instruction.operands[0], lanes, [=](int) { return lanes; });
}

void decode_active_mask(Decoder& d) {
  d.emit(execute_active_mask, {d.destination(0, d.take_type())}, {});
}

constexpr Opcode kOpcodes[] = {{"shfl", decode_shuffle},
                               {"vote", decode_vote},
                               {"redux", decode_reduce},
                               {"match", decode_match},
                               {"activemask", decode_active_mask}};

}  // namespace

std::span<const Opcode> collective_opcodes() { return kOpcodes; }

}  // namespace polywell::simulator
