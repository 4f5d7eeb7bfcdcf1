"""Decompositions for the ops whose traced strides are not those of eager's CPU kernel.

One that returns NotImplemented leaves its op in the graph.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._prims_common import suggest_memory_format
from torch.fx.experimental.symbolic_shapes import statically_known_true as is_known

from polywell.torch.rules import aten


def _row_major(x: torch.Tensor) -> torch.Tensor:
    return x.clone(memory_format=torch.contiguous_format)


def _keeping_channels_last(op: Any, x: torch.Tensor, *others: Any) -> Any:
    if not x.is_cpu or (layout := suggest_memory_format(x)) == torch.contiguous_format:
        return NotImplemented
    return op(_row_major(x), *others).clone(memory_format=layout)


def _roll(x: torch.Tensor, shifts: list[Any], dims: list[int] | None = None) -> Any:
    """Eager joins two slices, and an empty one makes the result row-major."""
    if not dims or x.ndim < 4:
        return NotImplemented
    pairs = zip(shifts, (x.shape[dim] for dim in dims), strict=True)
    if any(is_known(extent == 0) or is_known(shift % extent == 0) for shift, extent in pairs):
        return NotImplemented
    return _keeping_channels_last(aten.roll.default, x, shifts, dims)


def _log_sigmoid(x: torch.Tensor) -> Any:
    results = torch._decomp.decomposition_table[aten.log_sigmoid_forward.default](x)
    return tuple(map(_row_major, results)) if x.is_cpu else results


WITH_EAGER_STRIDES: dict[Any, Callable[..., Any]] = {
    aten.roll.default: _roll,
    aten.zero.default: torch.zeros_like,
    aten.log_sigmoid_forward.default: _log_sigmoid,
    **{
        op.default: functools.partial(_keeping_channels_last, op.default)
        for op in (
            aten.reflection_pad2d,
            aten.reflection_pad3d,
            aten.replication_pad2d,
            aten.replication_pad3d,
        )
    },
}
