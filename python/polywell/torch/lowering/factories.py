"""Tensors that are made from numbers alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from polywell import ops
from polywell._core import DType
from polywell._tensor import Tensor
from polywell.torch import dtypes
from polywell.torch.rules import Expected, aten, prims, rule


def _filled_with(position: int) -> Callable[..., Tensor]:
    def lower(out: Expected, *values: Any) -> Tensor:
        # The conversion of the result knows how this PyTorch overflows.
        dtype = DType.f32 if out.dtype == DType.f8e4m3 else out.dtype
        return ops.full(out.shape, values[position], dtype=dtype)

    return lower


rule(aten.scalar_tensor.default, kind="source")(_filled_with(0))
rule(aten.full.default, aten.full_like.default, aten.fill.Scalar, kind="source")(_filled_with(1))
rule(aten.new_full.default, kind="source")(_filled_with(2))


@rule(aten.zeros.default, aten.zeros_like.default, aten.new_zeros.default, kind="source")
@rule(aten.empty.memory_format, aten.empty_like.default, aten.new_empty.default, kind="source")
@rule(aten.empty_strided.default, aten.new_empty_strided.default, kind="source")
@rule(aten.empty_permuted.default, aten._efficientzerotensor.default, kind="source")
def _zeros(out: Expected, *ignored: Any) -> Tensor:
    return ops.full(out.shape, 0, dtype=out.dtype)


@rule(aten.ones.default, aten.ones_like.default, aten.new_ones.default, kind="source")
def _ones(out: Expected, *ignored: Any) -> Tensor:
    return ops.full(out.shape, 1, dtype=out.dtype)


def _arange(out: Expected, start: Any = 0, step: Any = 1) -> Tensor:
    steps = ops.arange(out.shape[0])
    if not dtypes.is_float(out.dtype):
        start, step = (int(x) if isinstance(x, float) else x for x in (start, step))
    if isinstance(start, float) or isinstance(step, float):
        steps = ops.cast(steps, DType.f64)
    return steps * step + start


rule(aten.arange.default, kind="source")(lambda out, end, dtype: _arange(out))
rule(aten.arange.start, kind="source")(lambda out, start, end, dtype: _arange(out, start))
rule(aten.arange.start_step, kind="source")(lambda out, a, b, step, dtype: _arange(out, a, step))
rule(prims.iota.default, kind="source", numbers=("start", "step"))(
    lambda out, n, a, step, dtype: _arange(out, a, step)
)


def _evenly_spaced(out: Expected, start: Any, end: Any, working: DType) -> Tensor:
    """Rounds where PyTorch does. Each half counts from its own end, which is thus exact."""
    if (count := out.shape[0]) <= 1:
        return ops.expand(ops.cast(start, working), out.shape)
    start, end = (ops.cast(ops.cast(bound, out.dtype), working) for bound in (start, end))
    places, step = ops.arange(count), (end - start) / ops.full([], count - 1, dtype=working)
    is_early = places < count // 2
    distance = ops.cast(ops.where(is_early, places, places - (count - 1)), working)
    return ops.addcmul(ops.where(is_early, start, end), step, distance)


def _linspace(out: Expected, start: Any, end: Any, *ignored: Any) -> Tensor:
    fits_f32 = dtypes.is_float(out.dtype) and out.dtype != DType.f64
    return _evenly_spaced(out, start, end, DType.f32 if fits_f32 else DType.f64)


def _logspace(out: Expected, start: Any, end: Any, steps: Any, base: float, _: Any) -> Tensor:
    return ops.pow(base, _evenly_spaced(out, start, end, DType.f64))


for _op, _lower in ((aten.linspace, _linspace), (aten.logspace, _logspace)):
    rule(_op.default, kind="source")(_lower)
    rule(_op.Tensor_Tensor, _op.Tensor_Scalar, _op.Scalar_Tensor)(_lower)


@rule(aten.eye.default, aten.eye.m, kind="source")
def _eye(out: Expected, *ignored: Any) -> Tensor:
    return ops.eye(out.shape[0], out.shape[1], dtype=out.dtype)
