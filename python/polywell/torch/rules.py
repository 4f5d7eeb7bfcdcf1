"""The form of the rules in `lowering`, and how one is applied to a node.

A rule takes the result that PyTorch expects, then the op's arguments in the order of its schema.
It need not convert its result to the expected dtype. A symbolic integer arrives as a Size, or as a
scalar Tensor if the op only calculates with it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch._ops import OpOverload

from polywell._core import DType, Size
from polywell._tensor import Tensor, call
from polywell.torch import dtypes

aten: Any = torch.ops.aten
prims: Any = torch.ops.prims

CONVOLUTION = "a convolution"  # As a reason for leaving a node to PyTorch.

# These say where and how a result is stored, which its expected strides already do.
_STORAGE_ARGUMENTS = {"layout", "device", "pin_memory", "memory_format", "non_blocking"}
_STORAGE_ARGUMENTS |= {"requires_grad", "generator", "sparse_grad"}
# Here PyTorch refuses a number that an integer result cannot hold. Polywell does so only of a Size.
_CHECKED_ARGUMENTS = {"fill_value", "value", "s", "alpha", "exponent", "min", "max"}
_NARROW_INTEGERS = {torch.uint8, torch.int8, torch.int16, torch.int32}


@dataclass(frozen=True)
class Expected:
    dtype: DType
    shape: list[Size | int]
    is_written_back: bool = False  # Whether it becomes the contents of an argument.


@dataclass(frozen=True)
class Rule:
    lower: Callable[..., Any]
    # "compute", "reduction", "product", "attention", "random", "view", or "source" for what costs
    # nothing to recompute.
    kind: str = "compute"
    # Given the arguments as fake tensors: why this call must stay with PyTorch, or None.
    objection: Callable[..., str | None] | None = None
    # Given the arguments, with nodes for tensors: others that mean the same.
    simplify: Callable[..., list[Any]] | None = None
    promotes: bool = False  # Whether integer tensors may turn into floats.
    is_foreach: bool = False  # Whether it applies to each position of the lists.
    only_first_result: bool = False  # The others are private to PyTorch's gradient of the op.
    sees_all_results: bool = False  # Whether it takes a list of those expected, not the first.
    # Parameters that are numbers although the schema has them as sizes, and the reverse.
    numbers: tuple[str, ...] = ()
    sizes: tuple[str, ...] = ()

    def calculates_with(self, parameter: Any, results: list[torch.Tensor]) -> bool:
        """Whether an integer may come as a run-time scalar, and need not be a Size."""
        is_checked = parameter.name in _CHECKED_ARGUMENTS and any(
            result.dtype in _NARROW_INTEGERS for result in results
        )
        if is_checked or parameter.name in self.sizes:
            return False
        kind = str(parameter.type)
        return parameter.name in self.numbers or "number" in kind or "Tensor" in kind

    def apply(self, wanted: list[Expected], operands: list[Any]) -> Tensor | list[Tensor]:
        if not self.is_foreach:
            return self._apply_once(wanted[:1] if self.only_first_result else wanted, operands)
        return [
            self._apply_once([out], [x[k] if isinstance(x, list) else x for x in operands])
            for k, out in enumerate(wanted)
        ]

    def _apply_once(self, wanted: list[Expected], operands: list[Any]) -> Any:
        if self.promotes:
            operands = dtypes.promote(operands, wanted[0].dtype)
        result = self.lower(wanted if self.sees_all_results else wanted[0], *operands)
        if isinstance(result, Tensor):
            return dtypes.convert(result, wanted[0].dtype)
        # A gradient that is not asked for is None, and is not among those expected.
        places = [k for k, x in enumerate(result) if x is not None]
        given = {k: dtypes.convert(result[k], o.dtype) for k, o in zip(places, wanted, strict=True)}
        return [given.get(k) for k in range(len(result))]


RULES: dict[OpOverload, Rule] = {}


def parameters_of(op: OpOverload) -> list[Any]:
    """Those that a rule takes."""
    return [each for each in op._schema.arguments if each.name not in _STORAGE_ARGUMENTS]


def bind(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    return [
        args[k] if k < len(args) else kwargs.get(parameter.name, parameter.default_value)
        for k, parameter in enumerate(op._schema.arguments)
        if parameter.name not in _STORAGE_ARGUMENTS
    ]


def rule(*targets: Any, **traits: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(lower: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update(dict.fromkeys(targets, Rule(lower, **traits)))
        return lower

    return register


def same_as(op: str, *targets: Any, **traits: Any) -> None:
    """For ATen ops whose arguments are those of Polywell's op, in their order."""
    rule(*targets, **traits)(lambda _, *values: call(op, *values))
