"""Each element of the input gathers its gradient from the few windows that may cover it.

A scatter would have to sort the windows, to add them in a fixed order. The spatial axes are taken
in turn, and counted from the end. Each has a table of candidates: a row of windows for each place.
"""

from __future__ import annotations

import functools
import math
from typing import Any

from torch.fx.experimental.symbolic_shapes import statically_known_true as is_known

from polywell import ops
from polywell._tensor import Tensor
from polywell.torch import dtypes
from polywell.torch.rules import Expected, aten, rule


def _places(extent: Any) -> Tensor:
    return ops.unsqueeze(ops.arange(extent), 1)


def _candidates(extent: Any, span: Any, step: Any, pad: Any) -> Tensor:
    """The last window that starts at or before each place, and as many before it as can overlap."""
    return (_places(extent) + pad) // step - ops.arange((span + step - 1) // step)


def _along(axis: int, table: Tensor) -> Tensor:
    return ops.reshape(table, [*table.shape, *[1] * (-1 - axis)])


def _gather(pooled: Tensor, axis: int, windows: Tensor) -> Tensor:
    """With the table's two axes in place of one. Candidates that do not exist give 0."""
    nearest = ops.clamp(windows, 0, pooled.shape[axis] - 1)
    values = ops.index(pooled, [*[None] * (pooled.ndim + axis), nearest])
    return ops.where(_along(axis, windows == nearest), values, 0)


def _max_pool_backward(axes: int, out: Expected, gradient: Tensor, *others: Any) -> Tensor:
    _, kernel, stride, padding, dilation, _, winners = others
    extents = out.shape[-axes:]
    for axis in range(-axes, 0):
        taps, step, pad, gap = (
            each[axis % len(each)] for each in (kernel, stride or kernel, padding, dilation)
        )
        windows = _candidates(extents[axis], (taps - 1) * gap + 1, step, pad)
        gradient, winners = (_gather(each, axis, windows) for each in (gradient, winners))
    own = ops.reshape(ops.arange(math.prod(extents)), [n for each in extents for n in (each, 1)])
    return ops.sum(ops.where(winners == own, gradient, 0), list(range(-1, -2 * axes, -2)))


rule(aten.max_pool2d_with_indices_backward.default)(functools.partial(_max_pool_backward, 2))
rule(aten.max_pool3d_with_indices_backward.default)(functools.partial(_max_pool_backward, 3))


def _collect(
    gradient: Tensor, axis: int, windows: Tensor, covers: Tensor, length: Tensor
) -> Tensor:
    """Each place's share of the means that it is part of."""
    shares = _gather(gradient, axis, windows) / _along(axis, ops.clamp(length, min=1))
    return ops.sum(ops.where(_along(axis, covers), shares, 0), axis)


def _avg_pool_backward(axes: int, out: Expected, gradient: Tensor, *others: Any) -> Tensor:
    _, kernel, stride, padding, _, counts_padding, divisor = others
    gradient = dtypes.widen(gradient)
    for axis in range(-axes, 0):
        taps, step, pad = (each[axis % len(each)] for each in (kernel, stride or kernel, padding))
        extent, margin = out.shape[axis], pad if counts_padding else 0
        windows = _candidates(extent, taps, step, pad)
        begin = windows * step - pad
        length = ops.clamp(begin + taps, max=extent + margin) - ops.clamp(begin, min=-margin)
        length = length if divisor is None else ops.ones_like(length)
        gradient = _collect(gradient, axis, windows, _places(extent) < begin + taps, length)
    return gradient if divisor is None else gradient / divisor


rule(aten.avg_pool2d_backward.default)(functools.partial(_avg_pool_backward, 2))
rule(aten.avg_pool3d_backward.default)(functools.partial(_avg_pool_backward, 3))


def _has_no_windows(gradient: Any, x: Any) -> str | None:
    return "its gradient is empty" if is_known(gradient.numel() == 0) else None


def _adaptive_avg_pool_backward(axes: int, out: Expected, gradient: Tensor, x: Tensor) -> Tensor:
    gradient = dtypes.widen(gradient)
    for axis in range(-axes, 0):
        extent, count = out.shape[axis], gradient.shape[axis]
        most = 1 if extent % count == 0 else (count + extent - 1) // extent + 1
        windows = _places(extent) * count // extent + ops.arange(most)
        begin, end = windows * extent // count, ((windows + 1) * extent + count - 1) // count
        gradient = _collect(gradient, axis, windows, begin <= _places(extent), end - begin)
    return gradient


def _adaptive_max_pool_backward(
    axes: int, out: Expected, gradient: Tensor, x: Tensor, winners: Tensor
) -> Tensor:
    """This one scatters, as its windows are usually few and large."""
    zeros = ops.full(out.shape, 0, dtype=out.dtype)
    base, index, source = (ops.flatten(each, -axes) for each in (zeros, winners, gradient))
    return ops.reshape(ops.scatter_add(base, -1, index, source), out.shape)


for _axes in (2, 3):
    rule(getattr(aten, f"_adaptive_avg_pool{_axes}d_backward").default, objection=_has_no_windows)(
        functools.partial(_adaptive_avg_pool_backward, _axes)
    )
    rule(getattr(aten, f"adaptive_max_pool{_axes}d_backward").default)(
        functools.partial(_adaptive_max_pool_backward, _axes)
    )
