"""Ops on lists of tensors that the op table's pointwise ops do not cover."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from polywell import ops
from polywell._tensor import Tensor
from polywell.torch import dtypes
from polywell.torch.rules import Expected, aten, rule

rule(aten._foreach_max.default, kind="reduction", is_foreach=True)(lambda _, x: ops.amax(x))
rule(aten._foreach_zero.default, is_foreach=True)(lambda _, x: ops.zeros_like(x))


def _has_integers(bases: list[Any], a: list[Any], b: list[Any], scales: Any) -> str | None:
    return None if all(x.is_floating_point() for x in (*bases, *a, *b)) else "it scales integers"


def _add_scaled(
    combine: Callable[[Tensor, Tensor], Tensor], _: Expected, *operands: Any
) -> list[Tensor]:
    """The last operand holds one number for each position of the lists."""
    *lists, scales = operands
    rows = (map(dtypes.widen, row) for row in zip(*lists, strict=True))
    return [x + combine(ops.cast(scales[k], a.dtype) * a, b) for k, (x, a, b) in enumerate(rows)]


for _op, _combine in (
    (aten._foreach_addcmul, operator.mul),
    (aten._foreach_addcdiv, operator.truediv),
):
    rule(_op.Tensor, objection=_has_integers)(functools.partial(_add_scaled, _combine))
