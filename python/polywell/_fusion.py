"""Functions that are traced, compiled and cached as calls need."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any, Literal, overload

from polywell import _core
from polywell._arrays import CallArrays, device_named, records_gradients
from polywell._outlines import Argument, Parameters, fill, leaves_of
from polywell._snapshot import Snapshots
from polywell._specializations import Key, Specialization, Specializations


class Fusion:
    """A function over arrays that runs as fused kernels.

    Arrays, ints and floats among the arguments, also within lists, tuples and dicts, are traced as
    Tensors. Any other argument is a constant. Each value of it compiles anew, and so does each
    value of an attribute, a global or an enclosing function's variable that the function reads.
    A call on PyTorch's tensors takes part in autograd.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        device: str | None = None,
        arch: str = "",
        fast_math: bool = False,
        batch_invariant: bool = False,
        products: Literal["fastest", "generated", "library"] = "fastest",
        tf32: bool = False,
    ) -> None:
        """`device="sim"` runs the CUDA kernels for `arch` on arrays in host memory."""
        functools.update_wrapper(self, function)
        self._function = function
        self._device = device
        self._arch = arch
        self._snapshots = Snapshots(function)
        name = name or str(getattr(function, "__name__", "fusion")).strip("<>")
        self._specializations = Specializations(
            _core.CompileOptions(name, fast_math, batch_invariant, products, tf32)
        )

    def __call__(self, *args: Any, stream: Any = None, **kwargs: Any) -> Any:
        """`stream` is a CUDA stream or its handle; by default the library's current stream."""
        parameters = Parameters(args, kwargs)
        if records_gradients(parameters.arguments):
            return self._call_recording(parameters, stream)
        call, arrays, specialization = self._prepare(parameters, stream)
        outputs = arrays.run(call)
        return fill(specialization.results[len(outputs)], parameters.arguments, outputs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """As a method, its `self` is a constant like any other."""
        return self if instance is None else functools.partial(self, instance)

    def launches(self, *args: Any, **kwargs: Any) -> list[_core.Launch]:
        """The kernels that such a call would launch."""
        return self._prepare(Parameters(args, kwargs))[0].launches()

    def graph_text(self, *args: Any, **kwargs: Any) -> str:
        """What such a call compiles, as a graph file for the `polywell` command."""
        return self._prepare(Parameters(args, kwargs))[0].graph_text

    def save(self, path: str | os.PathLike[str], /, *args: Any, **kwargs: Any) -> None:
        """Writes the plan of such a call, for C++ or the `polywell` command to load."""
        self._prepare(Parameters(args, kwargs), is_for_saving=True)[0].save(os.fspath(path))

    @property
    def compilations(self) -> int:
        """How many plans it has compiled or read from the disk cache."""
        return self._specializations.compilations

    def _key_for(self, parameters: Parameters) -> Key:
        return *self._snapshots.take(parameters.constants), parameters.outline

    def _call_recording(self, parameters: Parameters, stream: Any) -> Any:
        from polywell.torch.autograd import FusionNode

        outline = None

        def prepare(positions: list[int]) -> tuple[_core.Call, CallArrays]:
            nonlocal outline
            call, arrays, specialization = self._prepare(parameters, stream, gradients=positions)
            outline = specialization.results[call.pair.outputs]
            for leaf in leaves_of(outline):
                if isinstance(leaf, Argument):
                    raise _core.Error(
                        f"argument {leaf.position} is updated and returned, so no gradient would "
                        "flow through it; return its clone()"
                    )
            return call, arrays

        outputs = FusionNode.apply(prepare, *parameters.arguments)
        return fill(outline, parameters.arguments, list(outputs))

    def _prepare(
        self,
        parameters: Parameters,
        stream: Any = None,
        is_for_saving: bool = False,
        gradients: list[int] | None = None,
    ) -> tuple[_core.Call, CallArrays, Specialization]:
        key = self._key_for(parameters)
        specialization = self._specializations.find_or_add(key)

        def trace(handles: list[_core.Tensor]) -> list[_core.Tensor]:
            outputs = specialization.trace(self._function, parameters, handles)
            if (after := self._key_for(parameters)) != key:
                self._specializations.follow_side_effects(key, after)
            return outputs

        arrays = CallArrays(parameters.arguments, self._device, stream)
        device = device_named(self._device or arrays.device, self._arch)
        call = _core.Call(
            specialization.fusion, trace, arrays.shared(), device, is_for_saving, gradients
        )
        return call, arrays, specialization


@overload
def fuse(function: Callable[..., Any], /, **options: Any) -> Fusion: ...
@overload
def fuse(**options: Any) -> Callable[[Callable[..., Any]], Fusion]: ...
def fuse(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """A decorator that makes a Fusion, with or without options."""
    return Fusion(function, **options) if function else functools.partial(Fusion, **options)
