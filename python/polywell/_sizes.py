"""Arithmetic between a Size and a float or a Tensor."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

from polywell import _core
from polywell._tensor import call


def _size_operator(op: str, name: str, reflected: bool) -> Callable[[_core.Size, Any], Any]:
    """Where the result is no Size, it is a Tensor that promotes like a Python number."""
    on_sizes = getattr(_core.Size, name, None)

    def method(size: _core.Size, other: Any) -> Any:
        if on_sizes and isinstance(other, _core.Size | numbers.Integral):
            return on_sizes(size, other)
        return call(op, other, size) if reflected else call(op, size, other)

    return method


for _op, _stem in {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "div": "truediv",
    "pow": "pow",
}.items():
    for _name, _reflected in ((f"__{_stem}__", False), (f"__r{_stem}__", True)):
        setattr(_core.Size, _name, _size_operator(_op, _name, _reflected))
