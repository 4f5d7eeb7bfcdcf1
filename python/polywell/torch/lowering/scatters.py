"""Writes to a part of a tensor.

Only a scatter with no view or cast around it or its base can update an argument in place.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true as is_known

from polywell import ops
from polywell._core import DType
from polywell._tensor import Tensor, call
from polywell._views import is_whole_axis
from polywell.torch import dtypes
from polywell.torch.lowering.indexing import has_mask
from polywell.torch.lowering.views import end_of_slice
from polywell.torch.rules import Expected, aten, rule, same_as

same_as("index_copy", aten.index_copy.default)
same_as("index_add", aten.index_add.default)
same_as("index_fill", aten.index_fill.int_Scalar, aten.index_fill.int_Tensor)


# Writes to what a view shows.


@rule(aten.slice_scatter.default)
def _slice_scatter(
    out: Expected, x: Tensor, source: Tensor, dim: int, start: Any, end: Any, step: Any
) -> Tensor:
    source, end = dtypes.convert(source, out.dtype), end_of_slice(end)
    if is_whole_axis(start, end, step):
        return source
    return ops.slice_scatter(x, source, dim, start, end, step)


@rule(aten.select_scatter.default)
def _select_scatter(out: Expected, x: Tensor, source: Tensor, dim: int, index: Any) -> Tensor:
    return ops.select_scatter(x, dtypes.convert(source, out.dtype), dim, index)


@rule(aten.diagonal_scatter.default)
def _diagonal_scatter(
    out: Expected, x: Tensor, source: Tensor, offset: Any, dim1: int, dim2: int
) -> Tensor:
    steps = ops.arange(source.shape[-1])
    given = {dim1 % x.ndim: steps + max(-offset, 0), dim2 % x.ndim: steps + max(offset, 0)}
    # The source has the diagonal last, and an index has it where its axes were, or else first.
    order = list(range(source.ndim - 1))
    order.insert(min(given) if max(given) - min(given) == 1 else 0, source.ndim - 1)
    values = ops.permute(dtypes.convert(source, out.dtype), order)
    return ops.index_put(x, [given.get(axis) for axis in range(max(given) + 1)], values)


# Writes by a list of indices.


def _needs_size_of_mask(x: Any, indices: list[Any], values: Any, accumulate: bool) -> str | None:
    """A lone mask is only a `where`, if each of its places takes the same values."""
    (axis, index), *others = [(k, each) for k, each in enumerate(indices) if each is not None]
    if index.dtype == torch.bool and not others:
        leading = values.shape[: max(values.ndim - (x.ndim - axis - index.ndim), 0)]
        if all(is_known(size == 1) for size in leading):
            return None
    return has_mask(x, indices)


@rule(aten.index_put.default, aten._unsafe_index_put.default, objection=_needs_size_of_mask)
def _index_put(
    out: Expected, x: Tensor, indices: list[Tensor | None], values: Tensor, accumulate: bool
) -> Tensor:
    return ops.index_put(x, indices, dtypes.convert(values, out.dtype), accumulate)


@rule(aten.put.default)
def _put(out: Expected, x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    base, positions, values = map(ops.flatten, (x, index, source))
    return ops.reshape(ops.index_put(base, [positions], values, accumulate), out.shape)


@rule(aten.embedding_dense_backward.default)
def _embedding_backward(
    out: Expected, gradient: Tensor, ids: Tensor, rows: Any, padding: Any, by_frequency: bool
) -> Tensor:
    gradient = dtypes.widen(gradient)
    if by_frequency:
        counts = ops.index_put(ops.full([rows], 0, dtype=DType.i32), [ids], 1, True)
        gradient = gradient / ops.unsqueeze(ops.index(counts, [ids]), -1)
    if padding >= 0:
        gradient = ops.where(ops.unsqueeze(ids != padding, -1), gradient, 0)
    return ops.index_put(ops.full(out.shape, 0, dtype=gradient.dtype), [ids], gradient, True)


# Writes with a position for each element.


def _by_element(op: str, *names: str) -> Callable[..., Tensor]:
    def lower(_: Expected, x: Tensor, dim: int, index: Tensor, *values: Any) -> Tensor:
        # An empty index may have any dtype.
        return call(op, x, dim, ops.cast(index, DType.i64), **dict(zip(names, values, strict=True)))

    return lower


rule(aten.scatter.src)(_by_element("scatter", "src"))
rule(aten.scatter.reduce)(_by_element("scatter", "src", "reduce"))
rule(aten.scatter.value_reduce)(_by_element("scatter", "value", "reduce"))
rule(aten.scatter_add.default)(_by_element("scatter_add", "src"))
rule(aten.scatter_reduce.two)(_by_element("scatter_reduce", "src", "reduce", "include_self"))


@rule(aten.index_reduce.default)
def _index_reduce(
    _: Expected, x: Tensor, dim: int, index: Tensor, source: Tensor, *how: Any
) -> Tensor:
    along = [size if k == dim % source.ndim else 1 for k, size in enumerate(source.shape)]
    positions = ops.expand(ops.reshape(ops.cast(index, DType.i64), along), source.shape)
    return ops.scatter_reduce(x, dim, positions, source, *how)


@rule(aten.max_unpool2d.default, aten.max_unpool3d.default)
def _max_unpool(
    out: Expected, x: Tensor, winners: Tensor, size: list[Any], *ignored: Any
) -> Tensor:
    zeros = ops.full(out.shape, 0, dtype=out.dtype)
    base, index, source = (ops.flatten(each, -len(size)) for each in (zeros, winners, x))
    return ops.reshape(ops.scatter(base, -1, index, source), out.shape)


def _is_one_per_row(x: Tensor, dim: int, index: Tensor) -> bool:
    return x.ndim == index.ndim > 0 and all(
        index.shape[k] == (1 if k == dim % x.ndim else x.shape[k]) for k in range(x.ndim)
    )


@rule(aten.scatter.value)
def _scatter_value(out: Expected, x: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    """One element of each row, as in the gradient of a loss, is a comparison, which fuses."""
    if out.is_written_back or not _is_one_per_row(x, dim, index):
        return _by_element("scatter", "value")(out, x, dim, index, value)
    positions = ops.reshape(ops.arange(x.shape[dim]), [-1] + [1] * (x.ndim - 1 - dim % x.ndim))
    # Gathering the index from the positions changes nothing, but reports one that is out of range.
    checked = ops.gather(ops.expand(positions, out.shape), dim, index)
    return ops.masked_fill(x, positions == checked, value)
