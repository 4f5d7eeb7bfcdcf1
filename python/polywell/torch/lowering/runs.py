"""Ops that lay runs of different lengths end to end. A mask is runs of length 0 or 1.

Each place of the result finds its run by searching the running total of the lengths.
"""

from __future__ import annotations

import math
from typing import Any

from polywell import ops
from polywell._core import DType
from polywell._tensor import Tensor
from polywell.torch.rules import Expected, aten, rule


def _totals(lengths: Tensor) -> Tensor:
    return ops.cumsum(ops.flatten(lengths), 0, dtype=DType.i64)


def _run_of_each(places: Any, lengths: Tensor) -> Tensor:
    """For a place beyond the last run, the number of runs."""
    return ops.searchsorted(_totals(lengths), ops.arange(places), right=True)


def _has_no_size(repeats: Any, output_size: Any) -> str | None:
    return "its size depends on data" if output_size is None else None


@rule(aten.repeat_interleave.Tensor, objection=_has_no_size)
def _repeat_interleave(out: Expected, repeats: Tensor, _: Any) -> Tensor:
    return _run_of_each(out.shape[0], repeats)


@rule(aten.nonzero_static.default)
def _nonzero_static(out: Expected, x: Tensor, size: Any, fill: Any) -> Tensor:
    if 0 in x.shape or x.ndim == 0:
        return ops.full(out.shape, fill)
    found = _run_of_each(size, x != 0)
    indices = [found // math.prod(x.shape[k + 1 :]) % x.shape[k] for k in range(x.ndim)]
    return ops.where(ops.unsqueeze(found < math.prod(x.shape), 1), ops.stack(indices, 1), fill)


@rule(aten.masked_scatter.default)
def _masked_scatter(out: Expected, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    mask = ops.expand(mask, out.shape)
    # The element put in front serves the places that take none, also of an empty source.
    taken = ops.where(mask, ops.reshape(_totals(mask), out.shape), 0)
    return ops.where(mask, ops.index(ops.pad(ops.flatten(source), [1, 0]), [taken]), x)


@rule(aten.masked_scatter_backward.default)
def _masked_scatter_backward(out: Expected, gradient: Tensor, mask: Tensor, _: Any) -> Tensor:
    found = _run_of_each(math.prod(out.shape), ops.expand(mask, gradient.shape))
    return ops.reshape(ops.index(ops.pad(ops.flatten(gradient), [0, 1]), [found]), out.shape)


def indices_of_spans(count: Any, begins: Tensor, ends: Tensor) -> list[Tensor]:
    """The rows and columns of `count` elements, of which each row has one span."""
    rows = _run_of_each(count, ends - begins)
    return [rows, ops.arange(count) + ops.index(ends - _totals(ends - begins), [rows])]


@rule(aten.tril_indices.default)
def _tril_indices(out: Expected, rows: Any, columns: Any, offset: Any, _: Any) -> Tensor:
    ends = ops.clamp(ops.arange(rows) + offset + 1, 0, columns)
    return ops.stack(indices_of_spans(out.shape[1], ops.zeros_like(ends), ends))


@rule(aten.triu_indices.default)
def _triu_indices(out: Expected, rows: Any, columns: Any, offset: Any, _: Any) -> Tensor:
    begins = ops.clamp(ops.arange(rows) + offset, 0, columns)
    return ops.stack(indices_of_spans(out.shape[1], begins, ops.full_like(begins, columns)))
