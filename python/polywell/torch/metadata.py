"""What PyTorch's fake tensors say of a node: its dtypes, symbolic sizes and memory order."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import sympy
import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves


def _power(base: Any, exponent: int) -> Any:
    """By products, which keep a Size symbolic."""
    return math.prod([base] * exponent)


# By the name of SymPy's or PyTorch's class. Each is folded over any number of operands.
_SIZE_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Pow": _power,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Max": max,
    "Min": min,
}


def op_name(node: Node) -> str:
    target: Any = getattr(node.target, "overloadpacket", node.target)
    return str(getattr(target, "__name__", target))


def value_of(node: Node) -> Any:
    return node.meta.get("val")


def tensors_of(node: Node) -> list[torch.Tensor]:
    if isinstance(value := value_of(node), torch.Tensor):
        return [value]
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def is_symbolic_number(node: Node) -> bool:
    return isinstance(value_of(node), torch.SymInt | torch.SymFloat | torch.SymBool | int)


def expression_of(number: int | torch.SymInt | torch.SymFloat) -> sympy.Expr:
    return sympy.Integer(number) if isinstance(number, int) else number.node.expr


def is_size_arithmetic(expression: sympy.Expr) -> bool:
    """Whether Polywell's sizes have its outermost operation."""
    if expression.is_Pow and not (expression.exp.is_Integer and expression.exp > 0):
        return False
    return type(expression).__name__ in _SIZE_FUNCTIONS


def can_evaluate(expression: sympy.Expr, symbols: Mapping[sympy.Symbol, object]) -> bool:
    if expression.is_Integer or expression in symbols:
        return True
    return is_size_arithmetic(expression) and all(
        can_evaluate(part, symbols) for part in expression.args
    )


def evaluate(expression: sympy.Expr, symbols: Mapping[sympy.Symbol, Any]) -> Any:
    if expression.is_Integer:
        return int(expression)
    if expression.is_Symbol:
        return symbols[expression]
    parts = [evaluate(part, symbols) for part in expression.args]
    return functools.reduce(_SIZE_FUNCTIONS[type(expression).__name__], parts)


def _examples(sizes: list[int | torch.SymInt]) -> list[int]:
    """Where one of the sizes depends on data, every symbol gets a large value of its own."""
    hints = [size.node.hint if isinstance(size, torch.SymInt) else size for size in sizes]
    if None not in hints:
        return hints
    expressions = [expression_of(size) for size in sizes]
    symbols = sorted({each for size in expressions for each in size.free_symbols}, key=str)
    values = {symbol: sympy.Integer(5040 * (k + 1)) for k, symbol in enumerate(symbols)}
    return [int(size.xreplace(values)) for size in expressions]


def memory_order(tensor: torch.Tensor) -> list[int] | None:
    """The axes from outermost to innermost, or None unless the elements fill their memory."""
    offset, *numbers = _examples([tensor.storage_offset(), *tensor.shape, *tensor.stride()])
    sizes, strides = numbers[: tensor.ndim], numbers[tensor.ndim :]
    if offset != 0:
        return None
    order = list(range(tensor.ndim))
    if 0 in sizes:
        return order
    # Axes of size 1 keep their places, so that row-major is always recognized as such.
    places = [axis for axis in order if sizes[axis] != 1]
    expected = 1
    for place, axis in zip(places[::-1], sorted(places, key=strides.__getitem__), strict=True):
        if strides[axis] != expected:
            return None
        order[place] = axis
        expected *= sizes[axis]
    return order
