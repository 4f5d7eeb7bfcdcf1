"""Embedding bags and their gradients.

Beside the bags, ATen's op gives what its gradient needs: each id's bag, each bag's size, and the
row of each maximum. Ours mean the same, so either side may stay with PyTorch.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from polywell import ops
from polywell._core import DType
from polywell._tensor import Tensor
from polywell.torch import dtypes
from polywell.torch.rules import Expected, aten, rule

_MODES = ("sum", "mean", "max")


def _bag_of_each(ids: Tensor, offsets: Tensor) -> Tensor:
    places = ops.arange(ids.shape[0])
    return ops.searchsorted(ops.cast(offsets, DType.i64), places, right=True) - 1


def _of_own_bag(rows: Tensor, bags: Tensor) -> Tensor:
    """For each id, its bag's row. An id beyond the last offset is in no bag, and gets zeros."""
    if rows.shape[0] == 0:
        return ops.full([bags.shape[0], rows.shape[1]], 0, dtype=rows.dtype)
    nearest = ops.clamp(bags, 0, rows.shape[0] - 1)
    return ops.where(ops.unsqueeze(bags == nearest, 1), ops.embedding(nearest, rows), 0)


@dataclass(frozen=True)
class _Bags:
    ids: Tensor
    offsets: Tensor
    has_end: bool
    padding: int  # The row that does not count, or -1.

    def joined(self, table: Tensor, mode: str, weights: Tensor | None = None) -> Tensor:
        return ops.embedding_bag(
            self.ids,
            table,
            self.offsets,
            mode=mode,
            per_sample_weights=weights,
            include_last_offset=self.has_end,
            padding_idx=None if self.padding < 0 else self.padding,
        )

    def sizes(self, table: Tensor) -> Tensor:
        ones = ops.full([table.shape[0], 1], 1, dtype=DType.f64)
        return ops.flatten(self.joined(ones, "sum"))

    def rows_of(self, maxima: Tensor, table: Tensor) -> Tensor:
        """Of equals, the first in its bag. Places are negated, for a maximum to find it."""
        count = self.ids.shape[0]
        if count == 0:
            return ops.zeros_like(maxima)
        rows, places = ops.embedding(self.ids, table), ops.arange(count)
        wins = (rows == _of_own_bag(maxima, _bag_of_each(self.ids, self.offsets))) | ops.isnan(rows)
        wins = wins & ops.unsqueeze(self.ids != self.padding, 1)
        ranks = ops.where(wins, ops.unsqueeze(ops.cast(-places, DType.f64), 1), -math.inf)
        first = -_Bags(places, self.offsets, self.has_end, -1).joined(ranks, "max")
        return ops.index(self.ids, [ops.cast(ops.clamp(first, max=count - 1), DType.i64)])


@rule(aten._embedding_bag.default, aten._embedding_bag_forward_only.default, sees_all_results=True)
def _embedding_bag(
    outs: list[Expected], table: Tensor, ids: Tensor, offsets: Tensor, *others: Any
) -> list[Tensor]:
    _, mode, _, weights, has_end, padding = others
    bags = _Bags(ids, offsets, has_end, padding)
    result, sizes = bags.joined(table, _MODES[mode], weights), bags.sizes(table)
    # Where PyTorch's kernel for the device has no use for a record, it is empty or undefined.
    _, no_bags, _, no_rows = (ops.full(out.shape, 0, dtype=out.dtype) for out in outs)
    return [
        result,
        no_bags if outs[1].shape[0] == 0 else _bag_of_each(ids, offsets),
        ops.pad(sizes, [0, outs[2].shape[0] - sizes.shape[0]]),
        bags.rows_of(result, table) if _MODES[mode] == "max" else no_rows,
    ]


def _scales_by_frequency(*arguments: Any) -> str | None:
    by_frequency = next(each for each in arguments if isinstance(each, bool))
    return "PyTorch's kernel has its own way to scale by frequency" if by_frequency else None


@rule(aten._embedding_bag_dense_backward.default, objection=_scales_by_frequency)
def _table_gradient(
    out: Expected, gradient: Tensor, ids: Tensor, bags: Tensor, *others: Any
) -> Tensor:
    sizes, winners, _, _, mode, weights, padding = others
    gradient = dtypes.widen(gradient)
    zeros = ops.full(out.shape, 0, dtype=gradient.dtype)
    if _MODES[mode] != "sum":
        sizes = ops.unsqueeze(sizes[: gradient.shape[0]], 1)
    if _MODES[mode] == "max":
        winners = ops.cast(ops.clamp(winners, min=0), DType.i64)
        return ops.scatter_add(zeros, 0, winners, ops.where(sizes > 0, gradient, 0))
    if _MODES[mode] == "mean":
        gradient = gradient / ops.clamp(sizes, min=1)
    rows = _of_own_bag(gradient, bags)
    if weights is not None:
        rows = rows * ops.unsqueeze(weights, 1)
    if padding >= 0:
        rows = ops.where(ops.unsqueeze(ids != padding, 1), rows, 0)
    return ops.index_put(zeros, [ids], rows, True)


@rule(aten._embedding_bag_backward.default, objection=_scales_by_frequency)
def _table_gradient_from_offsets(
    out: Expected, gradient: Tensor, ids: Tensor, offsets: Tensor, _: Tensor, *others: Any
) -> Tensor:
    *before, _is_sparse, weights, padding = others
    bags = _bag_of_each(ids, offsets)
    return _table_gradient(out, gradient, ids, bags, *before, weights, padding)


@rule(aten._embedding_bag_per_sample_weights_backward.default, kind="reduction")
def _weights_gradient(
    _: Expected, gradient: Tensor, table: Tensor, ids: Tensor, offsets: Tensor, *others: Any
) -> Tensor:
    padding = others[-1]
    shares = _of_own_bag(dtypes.widen(gradient), _bag_of_each(ids, offsets))
    return ops.where(ids != padding, ops.sum(shares * ops.embedding(ids, table), 1), 0)
