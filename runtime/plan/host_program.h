#pragma once

#include <cstdint>
#include <span>

#include "polywell/view.h"

namespace polywell::runtime {

/// The result of the instruction at that position: 64 bits that hold an integer or a double.
using Register = uint32_t;

/// The values are stored in saved plans: add new ones at the end.
enum class HostOp : uint8_t {
  // Without operands.
  Constant,  ///< The bits `b << 32 | a`.
  Size,      ///< Of argument `a`, on axis `b`.
  Stride,
  IntArgument,  ///< Argument `a`.
  RealArgument,
  // On sizes; overflow refuses the call. Division rounds down, and x / 0 is 0.
  Add,
  Sub,
  Mul,
  Div,
  Mod,
  Min,
  Max,
  // The constants by which a kernel divides by `a`; see ir::Magic.
  MagicShift,
  MagicMultiplier32,
  MagicMultiplier64,
  // On scalar arguments. An op of one operand has it as both `a` and `b`.
  WrappingAdd,
  WrappingSub,
  WrappingMul,
  RealAdd,
  RealSub,
  RealMul,
  RealDiv,
  RealPow,
  RealNeg,
  RealSqrt,
  RealExp,
  RealLog,
  IntToReal,
  IntToFloat,  ///< An f32 in the low bits.
  RealToFloat,
};

inline constexpr HostOp kLastHostOp = HostOp::RealToFloat;

struct HostInstruction {
  HostOp op = HostOp::Constant;
  uint32_t a = 0;
  uint32_t b = 0;
};

/// Fills a register for each instruction, from arguments whose kinds and ranks are known to fit.
/// False if a size overflowed.
bool evaluate(std::span<const HostInstruction> code, std::span<const Argument> arguments,
              int64_t* registers);

}  // namespace polywell::runtime
