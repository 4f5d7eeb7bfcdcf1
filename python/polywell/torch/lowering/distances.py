"""Distances between all pairs of rows, whose differences are never stored."""

from __future__ import annotations

import math
from typing import Any

from polywell import ops
from polywell._tensor import Tensor
from polywell.torch import dtypes
from polywell.torch.lowering.runs import indices_of_spans
from polywell.torch.rules import Expected, aten, rule


def _differences(a: Tensor, b: Tensor) -> Tensor:
    return ops.unsqueeze(dtypes.widen(a), -2) - ops.unsqueeze(dtypes.widen(b), -3)


def _length(differences: Tensor, p: float) -> Tensor:
    sizes = abs(differences)
    if p == 0 or sizes.shape[-1] == 0:
        return ops.sum(ops.clamp(ops.ceil(sizes), max=1), -1)
    return ops.amax(sizes, -1) if p == math.inf else ops.sum(sizes**p, -1) ** (1 / p)


@rule(aten._cdist_forward.default, kind="reduction")
def _cdist(_: Expected, a: Tensor, b: Tensor, p: float, mode: Any) -> Tensor:
    return _length(_differences(a, b), p)


@rule(aten._pdist_forward.default, kind="reduction")
def _pdist(out: Expected, x: Tensor, p: float) -> Tensor:
    begins = ops.arange(x.shape[0]) + 1
    pairs = indices_of_spans(out.shape[0], begins, ops.full_like(begins, x.shape[0]))
    first, second = (ops.index(dtypes.widen(x), [rows]) for rows in pairs)
    return _length(first - second, p)
