#include "scheduler/cost/warp_sample.h"

#include <algorithm>
#include <cmath>

namespace polywell::scheduler {
namespace {

using namespace ir;
using Threads = WarpSample::Threads;

Threads all(int64_t value) {
  Threads threads;
  threads.fill(value);
  return threads;
}

/// Unsigned, since threads that are masked off may overflow.
template <class Function>
Threads wrapping(const Threads& a, const Threads& b, const Function& function) {
  Threads result;
  for (size_t k = 0; k < result.size(); ++k) {
    result[k] = static_cast<int64_t>(function(uint64_t(a[k]), uint64_t(b[k])));
  }
  return result;
}

template <class Function>
Threads each(const Threads& a, const Threads& b, const Function& function) {
  Threads result;
  std::ranges::transform(a, b, result.begin(), function);
  return result;
}

}  // namespace

WarpSample::WarpSample(const passes::BoundKernel& bound, const Sizes& sizes, int number, int count)
    : kernel_(bound.kernel),
      launch_(bound.launch),
      sizes_(sizes),
      number_(number),
      count_(count),
      slots_(bound.kernel.values.size(), -1) {}

/// Steps of the golden ratio leave no gaps, and never fall in with a period of the kernel's.
int64_t WarpSample::block_among(int64_t blocks) const {
  constexpr double kGolden = 0.6180339887;
  return static_cast<int64_t>(std::fmod(number_ * kGolden, 1) * static_cast<double>(blocks));
}

/// The middles of equal parts, in another order than the warps'.
int64_t WarpSample::step_among(int64_t steps) const {
  constexpr int kCoprime = 3;
  const int part = (number_ * kCoprime + number_ / count_) % count_;
  return (2 * part + 1) * steps / (int64_t{2} * count_);
}

const Threads& WarpSample::operator[](ValueId id) {
  if (slots_[id] < 0) {
    known_.push_back(evaluate(id));
    slots_[id] = static_cast<int>(known_.size()) - 1;
  }
  return known_[slots_[id]];
}

void WarpSample::move_to(ValueId loop, int64_t step) {
  // All that depends on the step was made after the loop.
  std::fill(slots_.begin() + loop, slots_.end(), -1);
  slots_[loop] = static_cast<int>(known_.size());
  known_.push_back(all(step));
}

Threads WarpSample::evaluate(ValueId id) {
  const Instruction& value = kernel_[id];
  switch (value.opcode) {
    case Opcode::Constant: return all(value.number.integer);
    case Opcode::Parameter: {
      const Binding& binding = launch_.bindings[value.immediate];
      if (const Magic* magic = std::get_if<Magic>(&binding)) {
        return all(sizes_.example(magic->divisor));
      }
      const Expr* size = std::get_if<Expr>(&binding);
      return all(size != nullptr ? sizes_.example(*size) : 1);
    }
    case Opcode::ThreadId: {
      const int warp = number_ % count_ * std::max(kernel_.threads / Target::kWarp, 1) / count_;
      Threads threads;
      for (int k = 0; k < Target::kWarp; ++k)
        threads[k] = (warp * Target::kWarp + k) % kernel_.threads;
      return threads;
    }
    case Opcode::BlockId: return all(block_among(sizes_.example(launch_.blocks)));
    case Opcode::Loop: return all(step_among(steps(value)));
    case Opcode::Index: return evaluate_index(value);
    case Opcode::Map: return evaluate_map(id);
    case Opcode::Carry: return (*this)[value.operands[0]];
    case Opcode::Shuffle:
    case Opcode::Load: return evaluate_exchange(id);
    default: return scramble(id);
  }
}

/// An index that threads exchange, such as the end of a mask, is about what each has of its own.
Threads WarpSample::evaluate_exchange(ValueId id) {
  const Instruction& value = kernel_[id];
  if (value.type != Type{kernel_.index_type}) return scramble(id);
  if (value.opcode == Opcode::Shuffle) return (*this)[value.operands[0]];
  for (ValueId other = id;
       kernel_[value.operands[0]].type.memory == Memory::Shared && other-- > 0;) {
    const Instruction& store = kernel_[other];
    if (store.opcode == Opcode::Store && store.operands[0] == value.operands[0])
      return (*this)[store.operands[2]];
  }
  return scramble(id);
}

Threads WarpSample::evaluate_index(const Instruction& index) {
  const Threads& a = (*this)[index.operands[0]];
  const Threads& b = (*this)[index.operands[1]];
  switch (index.index_op) {
    case IndexOp::Add: return wrapping(a, b, std::plus());
    case IndexOp::Sub: return wrapping(a, b, std::minus());
    case IndexOp::Mul: return wrapping(a, b, std::multiplies());
    // In place of a multiplier, the parameter gave its divisor.
    case IndexOp::MagicDiv:
    case IndexOp::Div: return wrapping(a, b, std::divides());
    case IndexOp::Mod: return wrapping(a, b, std::modulus());
    case IndexOp::ShiftRight: return each(a, b, [](int64_t x, int64_t y) { return x >> y; });
    case IndexOp::And: return each(a, b, std::bit_and());
    case IndexOp::Xor: return each(a, b, std::bit_xor());
    case IndexOp::Min: return each(a, b, std::ranges::min);
    case IndexOp::Max: break;
  }
  return each(a, b, std::ranges::max);
}

Threads WarpSample::evaluate_map(ValueId id) {
  const Instruction& map = kernel_[id];
  const auto operand = [&](int k) -> const Threads& { return (*this)[map.operands[k]]; };
  if (map.type.lanes > 1 || is_floating(kernel_[map.operands.back()].type.dtype)) {
    return scramble(id);
  }
  switch (map.op) {
    case ScalarOp::Cast: return operand(0);
    case ScalarOp::Not: return each(operand(0), all(0), std::equal_to());
    case ScalarOp::And: return each(operand(0), operand(1), std::bit_and());
    case ScalarOp::Min: return each(operand(0), operand(1), std::ranges::min);
    case ScalarOp::Max: return each(operand(0), operand(1), std::ranges::max);
    case ScalarOp::Lt: return each(operand(0), operand(1), std::less());
    case ScalarOp::Le: return each(operand(0), operand(1), std::less_equal());
    case ScalarOp::Where: {
      Threads chosen = operand(2);
      // A thread without a row has no bound of its own, and would get its neighbours'.
      const auto is_identity = [&](Combiner combiner) {
        return chosen[0] == identity_of(combiner, kernel_.index_type).integer;
      };
      if (is_identity(Combiner::Max) || is_identity(Combiner::Min)) return operand(1);
      for (size_t k = 0; k < chosen.size(); ++k) {
        if (operand(0)[k] != 0) chosen[k] = operand(1)[k];
      }
      return chosen;
    }
    default: return scramble(id);
  }
}

Threads WarpSample::scramble(ValueId id) {
  // Small enough to be a position in most tables.
  constexpr uint64_t kValues = 61;
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  Threads mixed = all(id);
  for (const ValueId operand : kernel_[id].operands) {
    mixed =
        wrapping(mixed, (*this)[operand], [](uint64_t a, uint64_t b) { return (a + b) * kOdd; });
  }
  return wrapping(mixed, mixed, [](uint64_t a, uint64_t) { return (a >> 32) % kValues; });
}

}  // namespace polywell::scheduler
