"""Finding the place of each value among others, or among bins."""

from __future__ import annotations

from typing import Any

from polywell import ops
from polywell._core import DType
from polywell._tensor import Tensor
from polywell.torch import dtypes
from polywell.torch.rules import Expected, aten, rule, same_as

_MOST_TO_COMPARE = 64  # More candidates than this are sorted and searched.

same_as("searchsorted", aten.searchsorted.Tensor, aten.searchsorted.Scalar)
same_as("bucketize", aten.bucketize.Tensor, aten.bucketize.Scalar)


@rule(aten.isin.Tensor_Tensor)
def _isin(_: Expected, x: Tensor, candidates: Tensor, unique: bool, invert: bool) -> Tensor:
    candidates = ops.flatten(candidates)
    if candidates.shape[0] <= _MOST_TO_COMPARE:
        return ops.any(ops.unsqueeze(x, -1) == candidates, -1) != invert
    common = (ops.flatten(x)[:0] + candidates[:0]).dtype
    x, (ordered, _indices) = ops.cast(x, common), ops.sort(ops.cast(candidates, common))
    nearest = ops.clamp(ops.searchsorted(ordered, x), max=ordered.shape[0] - 1)
    return (ops.index(ordered, [nearest]) == x) != invert


rule(aten.isin.Tensor_Scalar)(lambda _, x, value, unique, invert: (x == value) != invert)
rule(aten.isin.Scalar_Tensor, kind="reduction")(
    lambda _, value, candidates, unique, invert: ops.any(candidates == value) != invert
)


def _range_of_bins(x: Tensor) -> tuple[Tensor, Tensor]:
    """That of the data, which is widened if it is one value."""
    low, high = ops.amin(x), ops.amax(x)
    return ops.where(low == high, low - 1, low), ops.where(low == high, high + 1, high)


@rule(aten.histc.default, kind="reduction", sizes=("min", "max"))
def _histc(out: Expected, x: Tensor, bins: Any, low: Any, high: Any) -> Tensor:
    counts = ops.full(out.shape, 0, dtype=DType.i64)
    if 0 in x.shape:
        return counts
    x = ops.flatten(x if dtypes.is_float(x.dtype) else ops.cast(x, DType.i64))
    if low == high:
        low, high = _range_of_bins(x)
    else:
        low, high = (ops.full([], bound, dtype=x.dtype) for bound in (low, high))
    scaled, width = (x - low) * bins, high - low
    places = ops.cast(scaled / width, DType.i64) if dtypes.is_float(x.dtype) else scaled // width
    is_counted = ops.cast((x >= low) & (x <= high), counts.dtype)
    return ops.index_add(counts, 0, ops.clamp(places, 0, bins - 1), is_counted)
