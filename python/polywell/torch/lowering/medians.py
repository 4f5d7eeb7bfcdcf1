"""The median of a whole tensor. It needs no index, and counting digits finds it faster than a sort.

Along an axis, PyTorch's selection is the faster.
"""

from __future__ import annotations

import math
from typing import Any

from torch.fx.experimental.symbolic_shapes import statically_known_true as is_known

from polywell import ops
from polywell._core import DType
from polywell._tensor import Tensor
from polywell.torch import dtypes
from polywell.torch.rules import Expected, aten, rule

_DIGIT_BITS = 11


def _ordering_bits(bits: Tensor, width: int) -> Tensor:
    """Turns a float's bits into an integer that orders as the float does, and back."""
    return ops.where(bits < 0, bits ^ (2 ** (width - 1) - 1), bits)


def _key_at(rank: Tensor, keys: Tensor, is_running: Tensor, width: int) -> Tensor:
    """From the highest digit down, only the keys that share the wanted one's stay running."""
    sign, radix = -(2 ** (width - 1)), 2**_DIGIT_BITS
    keys, found = keys ^ sign, ops.full([], 0, dtype=keys.dtype)
    for shift in reversed(range(0, width, _DIGIT_BITS)):
        digits = (keys >> shift) & (min(radix, 2 ** (width - shift)) - 1)
        counts = ops.index_add(ops.full([radix], 0), 0, digits, ops.cast(is_running, DType.i64))
        is_below = ops.cumsum(counts, 0) <= rank
        digit = ops.cast(ops.sum(is_below), keys.dtype)
        rank = rank - ops.sum(ops.where(is_below, counts, 0))
        is_running, found = is_running & (digits == digit), found | (digit << shift)
    return found ^ sign


def _median_of_numbers(out: Expected, x: Tensor) -> Tensor:
    x, is_wide = ops.flatten(x), x.dtype in (DType.f64, DType.i64)
    width, integer = (64, DType.i64) if is_wide else (32, DType.i32)
    is_number = ~ops.isnan(x)
    rank = (ops.sum(is_number) - 1) // 2
    if not dtypes.is_float(x.dtype):
        return _key_at(rank, ops.cast(x, integer), is_number, width)
    x = dtypes.widen(x)
    key = _key_at(rank, _ordering_bits(ops.bitcast(x, integer), width), is_number, width)
    return ops.where(rank < 0, math.nan, ops.bitcast(_ordering_bits(key, width), x.dtype))


def _median(out: Expected, x: Tensor) -> Tensor:
    median = _median_of_numbers(out, x)
    return ops.where(ops.any(x != x), math.nan, median) if dtypes.is_float(x.dtype) else median


def _has_no_integers(x: Any) -> str | None:
    is_undefined = not x.is_floating_point() and is_known(x.numel() == 0)
    return "the median of no integers is undefined" if is_undefined else None


rule(aten.median.default, kind="reduction", objection=_has_no_integers)(_median)
rule(aten.nanmedian.default, kind="reduction", objection=_has_no_integers)(_median_of_numbers)
