#include "codegen_llvm/lanes.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace polywell::codegen_llvm {
namespace {

constexpr int kAnyLane = -1;

Value poison(Builder& builder, ir::Type type) { return {builder, type, "poison"}; }

/// Lanes of `a`, then of `b`, by their position among both.
Value rearrange(const Value& a, const Value& b, std::span<const int> picks) {
  std::string mask;
  for (const int pick : picks) {
    mask += mask.empty() ? "i32 " : ", i32 ";
    mask += pick == kAnyLane ? "poison" : std::to_string(pick);
  }
  return a.builder->pure({a.dtype(), static_cast<int>(picks.size())},
                         fmt::format("shufflevector {}, {}, <{} x i32> <{}>", a.typed(), b.typed(),
                                     picks.size(), mask));
}

Value rearrange(const Value& a, std::span<const int> picks) {
  return rearrange(a, poison(*a.builder, a.type), picks);
}

Value extract(const Value& vector, const Value& position) {
  return vector.builder->pure(
      {vector.dtype()}, fmt::format("extractelement {}, {}", vector.typed(), position.typed()));
}

Value insert(const Value& vector, const Value& scalar, const Value& position) {
  return vector.builder->pure(vector.type, fmt::format("insertelement {}, {}, {}", vector.typed(),
                                                       scalar.typed(), position.typed()));
}

Value position_of(Builder& builder, int lane) {
  return builder.constant(ir::Number::of_integer(i32, lane));
}

Value concatenate(const Value& low, const Value& high) {
  std::vector<int> picks(2 * static_cast<size_t>(low.lanes()));
  std::iota(picks.begin(), picks.end(), 0);
  return rearrange(low, high, picks);
}

/// Whether these are one column of a matrix whose rows are vectors.
bool is_column(std::span<const Lane> lanes) {
  return lanes[0].source.lanes() > 1 && std::ranges::all_of(lanes, [&](const Lane& lane) {
           return lane.position == lanes[0].position && lane.source.type == lanes[0].source.type;
         });
}

/// The row `k` once every square tile of `rows` has been transposed. Each level of the recursion
/// swaps one bit of the row's number with that of the lane's, so n rows take n log n shuffles.
Value transposed_row(std::span<const Lane> rows, int k) {
  if (rows.size() == 1) return rows[0].source;
  const int half = static_cast<int>(rows.size() / 2);
  const Value upper = transposed_row(rows.first(half), k % half);
  const Value lower = transposed_row(rows.last(half), k % half);
  std::vector<int> picks;
  for (int lane = 0; lane < upper.lanes(); ++lane) {
    picks.push_back(((lane & half) != 0 ? upper.lanes() : 0) + ((lane & ~half) | (k & half)));
  }
  return rearrange(upper, lower, picks);
}

Value column(std::span<const Lane> rows) {
  const int count = static_cast<int>(rows.size());
  if (count > rows[0].source.lanes()) {
    const Value low = column(rows.first(count / 2));
    return concatenate(low, column(rows.last(count / 2)));
  }
  const int position = rows[0].position;
  return slice(transposed_row(rows, position % count), position / count * count, count);
}

/// Brings in one source after another.
Value blend_sources(std::span<const Lane> lanes) {
  const int count = static_cast<int>(lanes.size());
  Builder& builder = *lanes[0].source.builder;
  Value result = poison(builder, {lanes[0].source.dtype(), count});
  std::vector<bool> placed(count);
  for (int first = 0; first < count; ++first) {
    if (placed[first]) continue;
    const Value& source = lanes[first].source;
    if (source.lanes() == 1) {
      result = insert(result, source, position_of(builder, first));
      continue;
    }
    std::vector<int> spread(count, kAnyLane);
    std::vector<int> blend(count);
    std::iota(blend.begin(), blend.end(), 0);
    for (int k = first; k < count; ++k) {
      if (lanes[k].source.text != source.text || lanes[k].source.type != source.type) continue;
      spread[k] = lanes[k].position;
      blend[k] += count;
      placed[k] = true;
    }
    const Value moved = rearrange(source, spread);
    result = first == 0 ? moved : rearrange(result, moved, blend);
  }
  return result;
}

}  // namespace

Value broadcast(const Value& value, int lanes) {
  if (value.lanes() == lanes) return value;
  Builder& builder = *value.builder;
  const ir::Type type{value.dtype(), lanes};
  if (value.is_constant()) return {builder, type, fmt::format("splat ({})", value.typed())};
  return rearrange(insert(poison(builder, type), value, position_of(builder, 0)),
                   std::vector<int>(lanes, 0));
}

Value slice(const Value& vector, int first, int lanes) {
  if (lanes == vector.lanes()) return vector;
  if (lanes == 1) return extract(vector, position_of(*vector.builder, first));
  std::vector<int> picks(lanes);
  std::iota(picks.begin(), picks.end(), first);
  return rearrange(vector, picks);
}

Value assemble(std::span<const Lane> lanes) {
  if (lanes.size() == 1) return slice(lanes[0].source, lanes[0].position, 1);
  return is_column(lanes) ? column(lanes) : blend_sources(lanes);
}

Value any(const Value& conditions) {
  if (conditions.lanes() == 1) return conditions;
  return conditions.builder->call("llvm.vector.reduce.or." + type_suffix(conditions.type),
                                  {boolean}, {&conditions, 1});
}

Value lane_by_lane(const std::vector<Value>& operands, DType result,
                   const std::function<Value(const std::vector<Value>&)>& function) {
  const int lanes = operands[0].lanes();
  if (lanes == 1) return function(operands);
  Builder& builder = *operands[0].builder;
  const Variable results = builder.variable({result, lanes});
  builder.loop(0, position_of(builder, lanes), [&](const Value& lane) {
    std::vector<Value> scalars;
    for (const Value& operand : operands) scalars.push_back(extract(operand, lane));
    const Value scalar = function(scalars);
    const Value address =
        builder.pure(kPointer, fmt::format("getelementptr {}, {}, {}", type_text(scalar.type),
                                           results.address.typed(), lane.typed()));
    Variable{address, scalar.type}.set(scalar);
  });
  return results.get();
}

Value except_where(const Value& exceptional, const Value& usual,
                   const std::function<Value()>& general) {
  const Variable result = usual.builder->variable(usual.type);
  result.set(usual);
  usual.builder->branch(any(exceptional), Likelihood::Rare,
                        [&] { result.set(select(exceptional, general(), usual)); });
  return result.get();
}

}  // namespace polywell::codegen_llvm
