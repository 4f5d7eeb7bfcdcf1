"""The gradient of a padding folds each margin back onto the elements that it repeats."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from polywell import ops
from polywell._tensor import Tensor
from polywell.torch import dtypes
from polywell.torch.rules import Expected, aten, rule


def pad_axis(x: Tensor, axis: int, before: Any, after: Any) -> Tensor:
    """With zeros. The axis counts from the end, and a negative amount crops."""
    return ops.pad(x, [*[0, 0] * (-1 - axis), before, after])


def _mirrored(margin: Tensor, axis: int) -> tuple[Tensor, int]:
    """What a margin adds, and how far from its edge that begins."""
    return ops.flip(margin, [axis]), 1


def _summed(margin: Tensor, axis: int) -> tuple[Tensor, int]:
    return ops.sum(margin, axis, keepdim=True), 0


def _fold_margins(
    fold: Callable[[Tensor, int], tuple[Tensor, int]],
    out: Expected,
    gradient: Tensor,
    _: Tensor,
    padding: list[Any],
) -> Tensor:
    gradient = dtypes.widen(gradient)
    for k, (before, after) in enumerate(zip(padding[::2], padding[1::2], strict=True)):
        axis, extent = -1 - k, out.shape[-1 - k]
        whole = pad_axis(gradient, axis, max(-before, 0), max(-after, 0))
        before = max(before, 0)
        gradient = ops.narrow(whole, axis, before, extent)
        if before > 0:
            share, gap = fold(ops.narrow(whole, axis, 0, before), axis)
            gradient = gradient + pad_axis(share, axis, gap, extent - gap - share.shape[axis])
        if after > 0:
            share, gap = fold(ops.narrow(whole, axis, before + extent, after), axis)
            gradient = gradient + pad_axis(share, axis, extent - gap - share.shape[axis], gap)
    return gradient


for _prefix, _fold in (("reflection", _mirrored), ("replication", _summed)):
    rule(*(getattr(aten, f"{_prefix}_pad{rank}d_backward").default for rank in (1, 2, 3)))(
        functools.partial(_fold_margins, _fold)
    )
