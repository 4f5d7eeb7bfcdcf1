"""How the integers that PyTorch knows only symbolically reach a region.

One that follows from the shapes of the region's inputs is traced as a Size. Any other is computed
before each call. If an op only calculates with it, it is passed as a number, whatever its value. If
it decides a shape or a position it must be a Size, and only tensors have those: so it travels in
two empty ones, whose lengths differ by it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch

from polywell import _core
from polywell._tensor import Tensor
from polywell.torch.metadata import can_evaluate, evaluate, expression_of

_LONGEST_AXIS = 2**48
_I64 = range(-(2**63), 2**63)


@dataclass(frozen=True)
class Number:
    """An integer that is passed as a run-time scalar."""

    expression: sympy.Expr
    meets_floats: bool


class Integers:
    def __init__(self, inputs: Sequence[torch.Tensor]) -> None:
        self._shapes = [[expression_of(size) for size in tensor.shape] for tensor in inputs]
        extents = {size for shape in self._shapes for size in shape if not size.is_Integer}
        # What stands for each extent of an input, and for each part that travels as a length.
        self._extents = {extent: _symbol_for(extent) for extent in extents}
        self._carried: dict[sympy.Expr, sympy.Symbol] = {}
        self._in_shapes: set[sympy.Expr] = set()
        self._numbers: dict[Number, None] = {}

    def as_operand(self, value: int | torch.SymInt, meets_floats: bool) -> Any:
        """What `bind` will have a value for, or a constant."""
        expression = expression_of(value)
        if expression.is_Integer:
            return _fit(int(expression), meets_floats)
        if self._follows_from_inputs(expression):
            return self.as_size(value, is_extent=False)
        self._numbers[Number(expression, meets_floats)] = None
        return Number(expression, meets_floats)

    def as_size(self, value: int | torch.SymInt, is_extent: bool) -> sympy.Expr:
        """An expression over symbols that `bind` will have values for."""
        return self._split(expression_of(value), is_extent)

    def _follows_from_inputs(self, expression: sympy.Expr) -> bool:
        return _has_small_constants(expression) and can_evaluate(expression, self._extents)

    def _split(self, expression: sympy.Expr, is_extent: bool) -> sympy.Expr:
        """Carries the parts that the inputs do not give.

        `n` and `n + 4` share one, so that Polywell knows their distance. `a - b` and `t % 8` are
        carried whole, as they may be small where their operands are beyond any size.
        """
        if expression.is_Integer:
            return expression
        if expression in self._extents:
            return self._extents[expression]
        if _has_small_constants(expression) and not expression.is_Symbol:
            unknown = [each for each in expression.args if not self._follows_from_inputs(each)]
            if not unknown or expression.is_Mul or (expression.is_Add and len(unknown) == 1):
                return expression.func(*(self._split(each, is_extent) for each in expression.args))
        if is_extent:
            self._in_shapes.add(expression)
        return self._carried.setdefault(expression, _symbol_for(expression))

    @property
    def needed(self) -> list[sympy.Expr]:
        """What a call must compute."""
        return [*(number.expression for number in self._numbers), *self._carried]

    def arguments(self, values: Sequence[int], device: torch.device) -> list[Any]:
        """The numbers and tensors that convey the values of `needed`."""
        arguments: list[Any] = [
            _fit(value, number.meets_floats)
            for number, value in zip(self._numbers, values, strict=False)
        ]
        for part, value in zip(self._carried, values[len(self._numbers) :], strict=True):
            if part not in self._in_shapes:  # Then it is a position, and this is past every axis.
                value = max(-_LONGEST_AXIS, min(value, _LONGEST_AXIS))
            for length in (max(value, 0), max(-value, 0)):
                arguments.append(torch.empty((length, 0), dtype=torch.uint8, device=device))
        return arguments

    def bind(self, arguments: Sequence[Tensor]) -> dict[Any, Any]:
        """The value of each symbol and Number, in a trace of the inputs and `arguments`."""
        rest = iter(arguments[len(self._shapes) :])
        known: dict[Any, Any] = {number: next(rest) for number in self._numbers}
        for symbol in self._carried.values():
            known[symbol] = next(rest).shape[0] - next(rest).shape[0]
        axes = [
            pair
            for shape, tensor in zip(self._shapes, arguments, strict=False)
            for pair in zip(shape, tensor.shape, strict=True)
        ]
        known |= {self._extents[size]: actual for size, actual in axes if not size.is_Integer}
        # Comparing tells Polywell all that PyTorch knows: which sizes are static, and which equal.
        for size, actual in axes:
            claims = [self._extents.get(size, size)]
            if not size.is_Atom and can_evaluate(size, known):
                claims.append(size)
            if any(actual != evaluate(claim, known) for claim in claims):
                raise _core.InternalError(f"an input's axis is not {size}, as it was when traced")
        return known


def _symbol_for(expression: sympy.Expr) -> sympy.Symbol:
    return expression if expression.is_Symbol else sympy.Dummy(integer=True)


def _has_small_constants(expression: sympy.Expr) -> bool:
    return all(abs(constant) < 2**20 for constant in expression.atoms(sympy.Integer))


def _fit(value: int, meets_floats: bool) -> int | float:
    """PyTorch also takes integers from 2^63 to 2^64, which wrap unless they meet floats."""
    if value in _I64:
        return value
    return float(value) if meets_floats else value - 2**64
