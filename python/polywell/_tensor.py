"""The values that a traced function works with."""

from __future__ import annotations

import functools
import numbers
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NoReturn

from polywell import _core

_PACKAGE = str(Path(__file__).parent) + "/"
_OP_NAMES = frozenset(name for op in _core.list_ops() for name in (op.name, *op.aliases))

# Where ops come from, for an importer that replays code which ran elsewhere.
source_line: ContextVar[tuple[str, int] | None] = ContextVar("source_line", default=None)


def _operator(op: str, reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def apply(tensor: Tensor, other: Any) -> Tensor:
        result: Tensor = call(op, other, tensor) if reflected else call(op, tensor, other)
        return result

    return apply


def _unary(op: str) -> Callable[[Tensor], Tensor]:
    return lambda tensor: call(op, tensor)


class Tensor:
    """A value in a graph. It holds no data, and every op is also a method of it."""

    # Makes NumPy's scalars defer to the reflected operators.
    __array_ufunc__ = None

    def __init__(self, handle: _core.Tensor) -> None:
        self._handle = handle
        # If this is an argument's new contents: that argument.
        self._updates: Tensor | None = None

    @property
    def dtype(self) -> _core.DType:
        return self._handle.dtype

    @property
    def shape(self) -> tuple[_core.Size, ...]:
        return tuple(self._handle.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"<traced {self.dtype.name} tensor with {self.ndim} axes>"

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _OP_NAMES:
            raise AttributeError(f"a traced Tensor has no attribute or op named {name!r}")
        return functools.partial(call, name, self)

    def __bool__(self) -> NoReturn:
        raise _core.Error("a traced Tensor has no value to branch on; use where()")

    def __iter__(self) -> Iterator[Tensor]:
        return (self[k] for k in range(self.shape[0]))

    def __getitem__(self, key: Any) -> Tensor:
        """Takes integers, slices, None and `...`."""
        parts = key if isinstance(key, tuple) else (key,)
        indexed = sum(part is not None and part is not ... for part in parts)
        if indexed > self.ndim:
            raise IndexError(f"{indexed} indices for a tensor with {self.ndim} axes")
        result, axis = self, 0
        for part in parts:
            if part is ...:
                axis += self.ndim - indexed
            elif part is None:
                result, axis = result.unsqueeze(axis), axis + 1
            elif isinstance(part, slice):
                start = 0 if part.start is None else part.start
                step = 1 if part.step is None else part.step
                result, axis = result.slice(axis, start, part.stop, step), axis + 1
            elif isinstance(part, Tensor | bool | list):
                raise IndexError("to index with tensors, use index_select() or gather()")
            else:
                result = result.select(axis, part)
        return result

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", True)
    __lshift__, __rshift__ = _operator("bitwise_left_shift"), _operator("bitwise_right_shift")
    __matmul__ = _operator("matmul")
    __lt__, __le__ = _operator("lt"), _operator("le")
    __gt__, __ge__ = _operator("gt"), _operator("ge")
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]
    __neg__, __abs__, __invert__ = _unary("neg"), _unary("abs"), _unary("bitwise_not")
    __hash__ = object.__hash__


def _size_operator(op: str, name: str, reflected: bool) -> Callable[[_core.Size, Any], Any]:
    """Where the result is no Size, it is a Tensor that promotes like a Python number."""
    on_sizes = getattr(_core.Size, name, None)

    def apply(size: _core.Size, other: Any) -> Any:
        if on_sizes and isinstance(other, _core.Size | numbers.Integral):
            return on_sizes(size, other)
        return call(op, other, size) if reflected else call(op, size, other)

    return apply


for _op, _stem in {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "div": "truediv",
    "pow": "pow",
}.items():
    for _name, _reflected in ((f"__{_stem}__", False), (f"__r{_stem}__", True)):
        setattr(_core.Size, _name, _size_operator(_op, _name, _reflected))


def _unwrap(value: Any) -> object:
    if isinstance(value, Tensor):
        return value._handle
    if isinstance(value, list | tuple):
        return [_unwrap(item) for item in value]
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    return value


def _wrap(value: object) -> Any:
    if isinstance(value, list):
        return [_wrap(item) for item in value]
    return Tensor(value) if isinstance(value, _core.Tensor) else value


def _callers_line() -> tuple[str, int]:
    caller = sys._getframe()
    while caller.f_back and caller.f_code.co_filename.startswith(_PACKAGE):
        caller = caller.f_back
    return caller.f_code.co_filename, caller.f_lineno


def call(op: str, /, *args: Any, **kwargs: Any) -> Any:
    """Applies an op by name, within the function being traced."""
    keywords = {name: _unwrap(value) for name, value in kwargs.items()}
    place = source_line.get() or _callers_line()
    result = _wrap(_core.call(op, [_unwrap(arg) for arg in args], keywords, *place))
    if op == "update" or op.endswith("_"):
        targets = args[0] if args else next(iter(kwargs.values()))
        many = isinstance(result, list)
        for new, old in zip(result, targets, strict=True) if many else [(result, targets)]:
            new._updates = old if old._updates is None else old._updates
    return result
