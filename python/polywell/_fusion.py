"""Functions that are traced, compiled and cached as calls need."""

from __future__ import annotations

import functools
import numbers
import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, overload

from polywell import _core
from polywell._arrays import Library, device_named, is_array, library_of
from polywell._tensor import Tensor


@dataclass(frozen=True)
class _Argument:
    position: int


@dataclass(frozen=True)
class _Output:
    position: int


@dataclass(frozen=True)
class _Container:
    kind: type
    keys: tuple[Hashable, ...] | None
    items: tuple[Any, ...]


def _outline(value: Any, replace: Callable[[Any], Hashable]) -> Hashable:
    """A hashable picture of nested lists, tuples and dicts, with their leaves replaced."""
    if isinstance(value, dict):
        return _Container(dict, tuple(value), tuple(_outline(v, replace) for v in value.values()))
    if isinstance(value, list | tuple):
        return _Container(type(value), None, tuple(_outline(v, replace) for v in value))
    return replace(value)


def _fill(outline: Any, arguments: list[Any], outputs: list[Any]) -> Any:
    if isinstance(outline, _Argument):
        return arguments[outline.position]
    if isinstance(outline, _Output):
        return outputs[outline.position]
    if not isinstance(outline, _Container):
        return outline
    items = [_fill(item, arguments, outputs) for item in outline.items]
    if outline.keys is not None:
        return dict(zip(outline.keys, items, strict=True))
    return getattr(outline.kind, "_make", outline.kind)(items)


class _Specialization:
    """The function for one outline of its arguments."""

    def __init__(self, name: str, function: Callable[..., Any], parameters: Hashable) -> None:
        self.fusion = _core.Fusion(name)
        self._function = function
        self._parameters = parameters
        # The outline of the results, by the number of outputs: `split` may give more or fewer.
        self.results: dict[int, Hashable] = {}

    def trace(self, handles: list[_core.Tensor]) -> list[_core.Tensor]:
        arguments = [Tensor(handle) for handle in handles]
        positions = {id(argument): k for k, argument in enumerate(arguments)}
        outputs: list[_core.Tensor] = []

        def collect(value: Any) -> Hashable:
            if value is None:
                return None
            if not isinstance(value, Tensor):
                raise _core.Error(f"a fusion returns Tensors, not a {type(value).__name__}")
            if id(value._updates) in positions:
                return _Argument(positions[id(value._updates)])
            outputs.append(value._handle)
            return _Output(len(outputs) - 1)

        args, kwargs = _fill(self._parameters, arguments, [])
        outline = _outline(self._function(*args, **kwargs), collect)
        if self.results.setdefault(len(outputs), outline) != outline:
            raise _core.Error("the function arranged its results differently when traced before")
        return outputs


class Fusion:
    """A function over arrays that runs as fused kernels.

    Arrays, ints and floats among the arguments, also within lists, tuples and dicts, are traced as
    Tensors. Any other argument is a constant, and each value of it compiles anew.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        device: str | None = None,
        arch: str = "",
    ) -> None:
        """`device="sim"` runs the CUDA kernels for `arch` on arrays in host memory."""
        functools.update_wrapper(self, function)
        self._function = function
        self._name = name or str(getattr(function, "__name__", "fusion")).strip("<>")
        self._device = device
        self._arch = arch
        self._specializations: dict[Hashable, _Specialization] = {}

    def __call__(self, *args: Any, stream: int | None = None, **kwargs: Any) -> Any:
        """`stream` is a CUDA stream's handle; by default the library's current stream."""
        call, library, specialization, arguments = self._prepare(args, kwargs, stream)
        outputs = library.run(call)
        return _fill(specialization.results[len(outputs)], arguments, outputs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """As a method, its `self` is a constant like any other."""
        return self if instance is None else functools.partial(self, instance)

    def launches(self, *args: Any, **kwargs: Any) -> list[_core.Launch]:
        """The kernels that such a call would launch."""
        return self._prepare(args, kwargs)[0].launches()

    def graph_text(self, *args: Any, **kwargs: Any) -> str:
        """What such a call compiles, as a graph file for the `polywell` command."""
        return self._prepare(args, kwargs)[0].graph_text

    def save(self, path: str | os.PathLike[str], /, *args: Any, **kwargs: Any) -> None:
        """Writes the plan of such a call, for C++ or the `polywell` command to load."""
        self._prepare(args, kwargs)[0].save(os.fspath(path))

    @property
    def compilations(self) -> int:
        """How many plans it has compiled or read from the disk cache."""
        return sum(each.fusion.compilations for each in self._specializations.values())

    def _prepare(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], stream: int | None = None
    ) -> tuple[_core.Call, Library, _Specialization, list[Any]]:
        arguments: list[Any] = []

        def collect(value: Any) -> Any:
            if isinstance(value, numbers.Real) and not isinstance(value, bool):
                value = int(value) if isinstance(value, numbers.Integral) else float(value)
            elif not is_array(value):
                return value
            arguments.append(value)
            return _Argument(len(arguments) - 1)

        outline = _outline((args, kwargs), collect)
        specialization = self._specializations.get(outline) or self._specializations.setdefault(
            outline, _Specialization(self._name, self._function, outline)
        )
        library = library_of(arguments, self._device, stream)
        shared = [library.share(each) if is_array(each) else each for each in arguments]
        device = device_named(self._device or library.device, self._arch)
        call = _core.Call(specialization.fusion, specialization.trace, shared, device)
        return call, library, specialization, arguments


@overload
def fuse(function: Callable[..., Any], /, **options: Any) -> Fusion: ...
@overload
def fuse(**options: Any) -> Callable[[Callable[..., Any]], Fusion]: ...
def fuse(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """A decorator that makes a Fusion, with or without options."""
    return Fusion(function, **options) if function else functools.partial(Fusion, **options)
