"""Takes nested arguments and results apart, and puts them together again."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from polywell._arrays import is_array, is_immutable
from polywell._contents import Kind


# Tuples hash quickly, and their lengths keep these three apart.
class Argument(NamedTuple):
    position: int
    kind: Kind


class Other(NamedTuple):
    """A constant among the arguments, or an output among the results."""

    position: int


class _Container(NamedTuple):
    kind: type
    keys: tuple[Hashable, ...] | None
    items: tuple[Any, ...]


def outline_of(
    value: Any, replace: Callable[[Any], Hashable], replace_key: Callable[[Any], Hashable]
) -> Hashable:
    """A hashable picture of nested lists, tuples and dicts, with their leaves replaced."""
    if isinstance(value, dict):
        items = tuple([outline_of(item, replace, replace_key) for item in value.values()])
        return _Container(dict, tuple(map(replace_key, value)), items)
    if isinstance(value, (list, tuple)):
        items = tuple([outline_of(item, replace, replace_key) for item in value])
        return _Container(type(value), None, items)
    return replace(value)


def fill(outline: Any, arguments: list[Any], others: list[Any]) -> Any:
    if isinstance(outline, Argument):
        return arguments[outline.position]
    if isinstance(outline, Other):
        return others[outline.position]
    if not isinstance(outline, _Container):
        return outline
    items = [fill(item, arguments, others) for item in outline.items]
    if outline.keys is not None:
        keys = [fill(key, arguments, others) for key in outline.keys]
        return dict(zip(keys, items, strict=True))
    return getattr(outline.kind, "_make", outline.kind)(items)


def leaves_of(outline: Any) -> list[Any]:
    if not isinstance(outline, _Container):
        return [outline]
    return [leaf for item in outline.items for leaf in leaves_of(item)]


class Parameters:
    """What a call was given, split into the arguments to trace and the constants."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.arguments: list[Any] = []
        self.leaves: list[Argument] = []
        self.constants: list[Any] = []
        self.outline = outline_of((args, kwargs), self._add, self._add_constant)

    def _add(self, value: Any) -> Hashable:
        if is_array(value):
            kind = Kind.IMMUTABLE if is_immutable(value) else Kind.ARGUMENT
        elif isinstance(value, numbers.Real) and not isinstance(value, bool):
            value = int(value) if isinstance(value, numbers.Integral) else float(value)
            kind = Kind.IMMUTABLE
        else:
            return self._add_constant(value)
        self.leaves.append(Argument(len(self.arguments), kind))
        self.arguments.append(value)
        return self.leaves[-1]

    def _add_constant(self, value: Any) -> Hashable:
        if type(value) is str:
            return value
        self.constants.append(value)
        return Other(len(self.constants) - 1)
