// Comparisons: setp, set and testp.
#include <cmath>
#include <limits>

#include "simulator/isa/float_steps.h"
#include "simulator/isa/instruction_set.h"
#include "simulator/isa/lanewise.h"

namespace polywell::simulator {
namespace {

// A comparison is one of these, perhaps with its operands swapped or its result inverted.
enum class Test : uint8_t { Equal, Less, LessOrEqual, LessOrGreater, Unordered };

struct Comparison {
  std::string_view name;
  Test test;
  bool swaps = false;
  bool inverts = false;
};

constexpr Comparison kComparisons[] = {
    {"eq", Test::Equal},
    {"ne", Test::LessOrGreater},
    {"lt", Test::Less},
    {"le", Test::LessOrEqual},
    {"gt", Test::Less, true},
    {"ge", Test::LessOrEqual, true},
    {"lo", Test::Less},
    {"ls", Test::LessOrEqual},
    {"hi", Test::Less, true},
    {"hs", Test::LessOrEqual, true},
    {"equ", Test::LessOrGreater, false, true},
    {"neu", Test::Equal, false, true},
    {"ltu", Test::LessOrEqual, true, true},
    {"leu", Test::Less, true, true},
    {"gtu", Test::LessOrEqual, false, true},
    {"geu", Test::Less, false, true},
    {"nan", Test::Unordered},
    {"num", Test::Unordered, false, true},
};

template <typename T>
void emit_test(Decoder& d, Test test, Slot to, Slot a, Slot b) {
  switch (test) {
    case Test::Equal: assign(d, to, [](T x, T y) { return x == y; }, a, b); break;
    case Test::Less: assign(d, to, [](T x, T y) { return x < y; }, a, b); break;
    case Test::LessOrEqual: assign(d, to, [](T x, T y) { return x <= y; }, a, b); break;
    case Test::LessOrGreater:
      assign(d, to, [](T x, T y) -> bool { return (x < y) | (y < x); }, a, b);
      break;
    case Test::Unordered:
      if constexpr (std::is_floating_point_v<T>) {
        assign(d, to, [](T x, T y) { return std::isunordered(x, y); }, a, b);
        break;
      }
      d.reject();
  }
}

// The modifiers and last three operands that setp and set have in common.
class Condition {
 public:
  Condition(Decoder& d, Type type)
      : d_(d), type_(type), flushes_(d.take("ftz")), join_(d.take_one_of({"and", "or", "xor"})) {
    for (const Comparison& comparison : kComparisons) {
      if (d.take(comparison.name)) comparison_ = &comparison;
    }
    if (comparison_ == nullptr) d.reject();
  }

  void emit(Slot to, int element, bool inverts = false) const {
    Slot a = operand(1, element);
    Slot b = operand(2, element);
    if (comparison_->swaps) std::swap(a, b);
    inverts ^= comparison_->inverts;
    Slot result = inverts || join_ ? d_.temporary(kPredicate) : to;
    if (!type_.is_floating()) {
      with_integer(d_, type_,
                   [&]<typename T>(T) { emit_test<T>(d_, comparison_->test, result, a, b); });
    } else {
      (type_ == kDouble ? emit_test<double> : emit_test<float>)(d_, comparison_->test, result, a,
                                                                b);
    }
    if (inverts) result = emit_not(d_, result);
    if (join_) {
      const Slot other = d_.source(3, kPredicate);
      if (*join_ == 0) assign(d_, to, [](bool x, bool y) -> bool { return x & y; }, result, other);
      if (*join_ == 1) assign(d_, to, [](bool x, bool y) -> bool { return x | y; }, result, other);
      if (*join_ == 2) assign(d_, to, [](bool x, bool y) { return x != y; }, result, other);
    } else if (inverts) {
      emit_move(d_, to, result);
    }
  }

 private:
  Slot operand(size_t index, int element) const {
    const Slot whole = d_.source(index, type_);
    if (!type_.is_floating()) return whole;
    const Slot value = emit_unpack(d_, whole, type_, element);
    return flushes_ ? emit_flush(d_, value, type_) : value;
  }

  Decoder& d_;
  Type type_;
  bool flushes_;
  std::optional<int> join_;
  const Comparison* comparison_ = nullptr;
};

// A second result is the upper element's if the type is packed, and otherwise the opposite.
void decode_set_predicate(Decoder& d) {
  const Type type = d.take_type();
  const Condition condition(d, type);
  const auto results = d.elements(0);
  const Slot to = d.destination(results[0], kPredicate);
  if (results.size() == 1) return condition.emit(to, 0);
  const Slot first = d.temporary(kPredicate);
  condition.emit(first, 0);
  condition.emit(d.destination(results[1], kPredicate), type.packed ? 1 : 0, !type.packed);
  emit_move(d, to, first);
}

void decode_set(Decoder& d) {
  const Type result = d.take_type();
  const Type type = d.take_type();
  const Condition condition(d, type);
  const int bits = result.bits / element_count(type);
  uint32_t truth = ~0U >> (32 - bits);
  if (result.kind == Type::Kind::Float) truth = bits == 32 ? 0x3f800000 : 0x3c00;
  if (result.kind == Type::Kind::BFloat) truth = 0x3f80;
  Slot value = d.constant(kWord, 0);
  for (int element = 0; element < element_count(type); ++element) {
    const Slot holds = d.temporary(kPredicate);
    condition.emit(holds, element);
    value = compute(
        d, [](uint32_t x, uint32_t y, bool adds) { return adds ? x | y : x; }, value,
        d.constant(kWord, truth << (element * bits)), holds);
  }
  emit_move(d, d.destination(0, result), value);
}

template <typename T>
void emit_classification(Decoder& d, int kind) {
  const auto is_of_kind = [](T x, uint32_t which) {
    const bool subnormal = x != 0 && std::fabs(x) < std::numeric_limits<T>::min();
    const bool answers[] = {std::isfinite(x),
                            std::isinf(x),
                            !std::isnan(x),
                            std::isnan(x),
                            std::isfinite(x) && !subnormal,
                            subnormal};
    return answers[which];
  };
  assign(d, d.destination(0, kPredicate), is_of_kind, d.source(1, kTypeOf<T>),
         d.constant(kWord, kind));
}

void decode_classify(Decoder& d) {
  const int kind =
      d.require_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  (d.take_type() == kDouble ? emit_classification<double> : emit_classification<float>)(d, kind);
}

constexpr Opcode kOpcodes[] = {
    {"setp", decode_set_predicate}, {"set", decode_set}, {"testp", decode_classify}};

}  // namespace

std::span<const Opcode> comparison_opcodes() { return kOpcodes; }

Slot emit_equal(Decoder& d, Slot word, Slot other) {
  const Slot result = d.temporary(kPredicate);
  emit_test<uint32_t>(d, Test::Equal, result, word, other);
  return result;
}

}  // namespace polywell::simulator
