"""Functions that work on the encoding of a float."""

from __future__ import annotations

from polywell import ops
from polywell._core import DType
from polywell._tensor import Tensor
from polywell.torch.rules import Expected, aten, rule

_SAME_WIDTH = {
    DType.f16: DType.i16,
    DType.bf16: DType.i16,
    DType.f32: DType.i32,
    DType.f64: DType.i64,
}
# Of f64.
_FRACTION_BITS = 52
_EXPONENT_MASK = 0x7FF
_EXPONENT_OF_A_HALF = 1022


@rule(aten.nextafter.default)
def _nextafter(out: Expected, x: Tensor, toward: Tensor) -> Tensor:
    x, toward = ops.cast(x, out.dtype), ops.cast(toward, out.dtype)
    start = ops.where(x == 0, ops.copysign(x, toward), x)
    bits = ops.bitcast(start, _SAME_WIDTH[out.dtype])
    grows = (x == 0) | ((x < toward) == (x > 0))
    moved = ops.bitcast(ops.where(grows, bits + 1, bits - 1), out.dtype)
    return ops.where(x == toward, toward, ops.where((x < toward) | (x > toward), moved, x + toward))


@rule(aten.frexp.Tensor)
def _frexp(_: Expected, x: Tensor) -> list[Tensor]:
    x = ops.cast(x, DType.f64)
    is_subnormal = abs(x) < 2.0**-_EXPONENT_OF_A_HALF
    bits = ops.bitcast(ops.where(is_subnormal, x * 2.0**_FRACTION_BITS, x), DType.i64)
    exponent = (bits >> _FRACTION_BITS & _EXPONENT_MASK) - _EXPONENT_OF_A_HALF
    mantissa = ops.bitcast(bits - (exponent << _FRACTION_BITS), DType.f64)
    exponent = ops.where(is_subnormal, exponent - _FRACTION_BITS, exponent)
    is_ordinary = ops.isfinite(x) & (x != 0)
    return [ops.where(is_ordinary, mantissa, x), ops.where(is_ordinary, exponent, 0)]
