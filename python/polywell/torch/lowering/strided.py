"""Reads and writes by positions in memory.

A value in a region has no memory. But a dense tensor's is its elements in their memory order.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true as is_known

from polywell import ops
from polywell._tensor import Tensor
from polywell.torch import dtypes
from polywell.torch.metadata import memory_order, value_of
from polywell.torch.rules import Expected, aten, rule


def _order_of(x: torch.Tensor) -> list[int] | None:
    return memory_order(x.as_strided(x.shape, x.stride(), 0))


def _start_within(x: torch.Tensor, offset: Any) -> Any:
    return 0 if offset is None else offset - x.storage_offset()


def _leaves_its_operand(x: Any, *others: Any) -> str | None:
    *_, sizes, strides, offset = others
    if _order_of(x) is None:
        return "its operand is not dense in memory"
    start = _start_within(x, offset)
    last = start + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    is_inside = is_known(start >= 0) and is_known(last < x.numel())
    return None if is_inside else "it may reach memory outside its operand"


def _with_layout(x: Any, *others: Any) -> list[Any]:
    """In place of the offset: the start within the operand, and the operand's memory order."""
    tensor = value_of(x)
    return [x, *others[:-1], [_start_within(tensor, others[-1]), _order_of(tensor)]]


def _positions(sizes: list[Any], strides: list[Any], start: Any) -> Tensor:
    positions = ops.full([], start)
    for size, stride in zip(sizes, strides, strict=True):
        positions = ops.unsqueeze(positions, -1) + ops.arange(size) * stride
    return positions


_TRAITS: dict[str, Any] = {"objection": _leaves_its_operand, "simplify": _with_layout}


@rule(aten.as_strided.default, kind="view", **_TRAITS)
@rule(aten.as_strided_copy.default, **_TRAITS)
def _as_strided(
    _: Expected, x: Tensor, sizes: list[Any], strides: list[Any], layout: list[Any]
) -> Tensor:
    start, order = layout
    return ops.index(ops.flatten(ops.permute(x, order)), [_positions(sizes, strides, start)])


def _nested_axes(sizes: list[Any], strides: list[Any]) -> list[int] | None:
    """Those longer than 1, outermost first, if each steps over all that the later ones reach."""
    axes = sorted((k for k, size in enumerate(sizes) if size != 1), key=strides.__getitem__)
    reach = 0
    for axis in axes:
        if strides[axis] <= reach or sizes[axis] == 0:
            return None
        reach += (sizes[axis] - 1) * strides[axis]
    return axes[::-1]


def _overwritten(memory: Tensor, source: Tensor, strides: list[Any], start: Any) -> Tensor:
    """Where it can, each place works out which element lands on it. A scatter would sort."""
    sizes = list(source.shape)
    if not (axes := _nested_axes(sizes, strides)):
        return ops.index_put(memory, [_positions(sizes, strides, start)], source)
    rest = ops.arange(memory.shape[0]) - start
    indices = []
    for axis in axes:
        indices.append(ops.clamp(rest // strides[axis], 0, sizes[axis] - 1))
        rest = rest - indices[-1] * strides[axis]
    nested = ops.permute(source, [*axes, *(k for k in range(source.ndim) if k not in axes)])
    nested = ops.reshape(nested, [sizes[axis] for axis in axes])
    return ops.where(rest == 0, ops.index(nested, indices), memory)


@rule(aten.as_strided_scatter.default, **_TRAITS)
def _as_strided_scatter(
    out: Expected, x: Tensor, source: Tensor, _: Any, strides: list[Any], layout: list[Any]
) -> Tensor:
    start, order = layout
    stored = ops.permute(x, order)
    memory = _overwritten(ops.flatten(stored), dtypes.convert(source, out.dtype), strides, start)
    return ops.permute(ops.reshape(memory, stored.shape), [order.index(k) for k in range(x.ndim)])
