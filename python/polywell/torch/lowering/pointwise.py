"""Pointwise ops, most of which the op table has under the same name."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch._inductor import inductor_prims
from torch._ops import OpOverload, OpOverloadPacket

from polywell import _core, ops
from polywell._tensor import Tensor, call
from polywell.torch.rules import RULES, Expected, Rule, aten, parameters_of, rule, same_as


def _overloads(name: str) -> list[OpOverload]:
    packet = getattr(aten, name, None)
    names = packet.overloads() if isinstance(packet, OpOverloadPacket) else []
    return [op for each in names if not (op := getattr(packet, each))._schema.is_mutable]


def _adopt(overload: OpOverload, op: _core.OpDescription, is_foreach: bool = False) -> None:
    """Maps an ATen op to one of the op table, if that has all of its parameters."""
    ours = [parameter.name for parameter in op.parameters]
    theirs = parameters_of(overload)
    if len(theirs) > len(ours) or not overload._schema.returns:
        return
    names = [each.name if each.kwarg_only else ours[k] for k, each in enumerate(theirs)]
    if set(names) <= set(ours):
        RULES[overload] = Rule(
            lambda _, *values: call(
                op.name, **{n: v for n, v in zip(names, values, strict=True) if v is not None}
            ),
            promotes=True,
            is_foreach=is_foreach,
        )


def _adopt_pointwise_ops() -> None:
    for op in _core.list_ops():
        if op.category != "pointwise":
            continue
        for name in (op.name, *op.aliases):
            for overload in _overloads(name):
                if torch.Tag.pointwise in overload.tags:
                    _adopt(overload, op)
        for overload in _overloads(f"_foreach_{op.name}"):
            # There, a tensor holds one number for each position of the lists.
            if not (op.name.startswith("addc") and overload._overloadname == "Tensor"):
                _adopt(overload, op, is_foreach=True)


_adopt_pointwise_ops()
same_as("floor_divide", aten.floor_divide.default, aten.floor_divide.Scalar, promotes=True)
same_as("gelu", aten.gelu.default)
same_as("hardswish", aten.hardswish.default)
same_as("bitwise_left_shift", aten.__lshift__.Tensor, aten.__lshift__.Scalar)
same_as("bitwise_right_shift", aten.__rshift__.Tensor, aten.__rshift__.Scalar)
# Dynamo writes `addcmul_` and its kin with this one.
rule(inductor_prims.fma)(lambda _, a, b, c: ops.addcmul(c, a, b))


@rule(aten.angle.default, promotes=True)
def _angle(_: Expected, x: Tensor) -> Tensor:
    return ops.where(ops.isnan(x), x, ops.where(x < 0, math.pi, ops.zeros_like(x)))


@rule(aten.pow.Scalar, promotes=True)
@rule(aten._foreach_pow.ScalarAndTensor, promotes=True, is_foreach=True)
def _power_of_a_number(out: Expected, base: Any, exponent: Tensor) -> Tensor:
    """Unlike other numbers, it is rounded to a narrow dtype first."""
    return ops.pow(ops.cast(base, out.dtype), exponent)
