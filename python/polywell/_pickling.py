"""Pickles a function whose name has gone to its decorator's result."""

from __future__ import annotations

import functools
import importlib
import sys
from dataclasses import dataclass
from typing import Any


def _under_name_of(value: object) -> Any:
    found = sys.modules.get(getattr(value, "__module__", ""))
    for name in getattr(value, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found


def is_found_by_name(value: object) -> bool:
    return _under_name_of(value) is value


def _unwrapped(module: str, name: str, depth: int) -> Any:
    path = [*name.split("."), *["__wrapped__"] * depth]
    return functools.reduce(getattr, path, importlib.import_module(module))


@dataclass(frozen=True)
class _Decorated:
    """Is unpickled as the function beneath so many decorators."""

    module: str
    name: str
    depth: int

    def __reduce__(self) -> tuple[Any, ...]:
        return _unwrapped, (self.module, self.name, self.depth)


def picklable(function: Any) -> object:
    found, depth = _under_name_of(function), 0
    while found is not function and hasattr(found, "__wrapped__"):
        found, depth = found.__wrapped__, depth + 1
    if found is function and depth:
        return _Decorated(function.__module__, function.__qualname__, depth)
    return function
