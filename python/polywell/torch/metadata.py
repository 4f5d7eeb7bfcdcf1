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


def value_of(node: Node) -> Any:
    return node.meta.get("val")


def tensors_of(node: Node) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value_of(node)) if isinstance(leaf, torch.Tensor)]


def is_symbolic_number(node: Node) -> bool:
    return isinstance(value_of(node), torch.SymInt | torch.SymFloat | torch.SymBool | int)


def expression_of(size: int | torch.SymInt) -> sympy.Expr:
    return size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)


def can_evaluate(expression: sympy.Expr, symbols: Mapping[sympy.Symbol, object]) -> bool:
    if expression.is_Integer or expression in symbols:
        return True
    if expression.is_Pow and not (expression.exp.is_Integer and expression.exp > 0):
        return False
    return type(expression).__name__ in _SIZE_FUNCTIONS and all(
        can_evaluate(part, symbols) for part in expression.args
    )


def evaluate(
    expression: sympy.Expr,
    symbols: Mapping[sympy.Symbol, Any],
    apply: Callable[[Callable[..., Any], tuple[Any, Any]], Any] = lambda f, pair: f(*pair),
) -> Any:
    """With a graph's `call_function` as `apply`, and nodes for the symbols, it builds nodes."""
    if expression.is_Integer:
        return int(expression)
    if expression.is_Symbol:
        return symbols[expression]
    function = _SIZE_FUNCTIONS[type(expression).__name__]
    parts = [evaluate(part, symbols, apply) for part in expression.args]
    return functools.reduce(lambda *pair: apply(function, pair), parts)


def memory_order(tensor: torch.Tensor) -> list[int] | None:
    """The axes from outermost to innermost, or None unless the elements fill their memory."""

    def example(size: Any) -> Any:
        return size.node.hint if isinstance(size, torch.SymInt) else size

    sizes, strides = [*map(example, tensor.shape)], [*map(example, tensor.stride())]
    if None in sizes + strides or example(tensor.storage_offset()) != 0:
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
