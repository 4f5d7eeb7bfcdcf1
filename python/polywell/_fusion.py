"""Functions that are traced, compiled and cached as calls need."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Callable
from typing import Any, Literal, overload

from polywell import _core
from polywell._arrays import CallArrays, device_named, is_array, records_gradients
from polywell._outlines import Argument, Parameters, fill, leaves_of
from polywell._pickling import is_found_by_name, picklable
from polywell._snapshot import Snapshots, Traced
from polywell._specializations import Key, Specialization, Specializations
from polywell._tensor import Tensor
from polywell._torch_functions import tracing_factories
from polywell._tracing import this_thread, under_way

_DEFAULT_OPTIONS = {
    "device": None,
    "arch": "",
    "fast_math": False,
    "batch_invariant": False,
    "products": "fastest",
    "tf32": False,
}
# A copy makes these anew.
_DERIVED = {"_snapshots", "_specializations", "__wrapped__", *functools.WRAPPER_ASSIGNMENTS}


class Fusion(Traced):
    """A function over arrays that runs as fused kernels.

    Arrays, ints and floats among the arguments, also within lists, tuples and dicts, are traced as
    Tensors. Any other argument is a constant. Each value of it compiles anew, and so does each
    value of an attribute, a global or an enclosing function's variable that the function reads.
    A call on PyTorch's tensors takes part in autograd. One in another fusion's trace is inlined.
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
        name = name or str(getattr(function, "__name__", "fusion")).strip("<>")
        self._options: dict[str, Any] = {
            "name": name,
            "fast_math": fast_math,
            "batch_invariant": batch_invariant,
            "products": products,
            "tf32": tf32,
        }
        self._start_without_plans()

    def _start_without_plans(self) -> None:
        self._snapshots = Snapshots(self._function)
        self._specializations = Specializations(_core.CompileOptions(**self._options))

    def __call__(self, *args: Any, stream: Any = None, **kwargs: Any) -> Any:
        """`stream` is a CUDA stream or its handle; by default the library's current stream."""
        parameters = Parameters(args, kwargs)
        if this_thread.is_under_way and not _has_only_real_arrays(parameters):
            return self._function(*args, **kwargs)
        if records_gradients(parameters.arguments):
            return self._call_recording(parameters, stream)
        call, arrays, specialization = self._prepare(parameters, stream)
        outputs = arrays.run(call)
        return fill(specialization.results[len(outputs)], parameters.arguments, outputs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """As a method, its `self` is a constant like any other."""
        return self if instance is None else functools.partial(self, instance)

    def __repr__(self) -> str:
        given = {"device": self._device, "arch": self._arch, **self._options}
        options = [
            f", {k}={given[k]!r}" for k, usual in _DEFAULT_OPTIONS.items() if given[k] != usual
        ]
        return (
            f"<polywell.Fusion {given['name']}{''.join(options)}, compilations={self.compilations}>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _DERIVED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        functools.update_wrapper(self, state["_function"], updated=())
        vars(self).update(state)
        self._start_without_plans()

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickles by name, like a function, or else as its function and options."""
        if is_found_by_name(self):
            return str(vars(self)["__qualname__"])
        state = self.__getstate__() | {"_function": picklable(self._function)}
        return object.__new__, (type(self),), state

    def __copy__(self) -> Fusion:
        twin = object.__new__(type(self))
        twin.__setstate__(self.__getstate__())
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Fusion:
        # The function may be a method of an object that holds this fusion.
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin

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

    def _key_for(self, parameters: Parameters, arrays: CallArrays) -> Key:
        return *self._snapshots.take(parameters.constants), parameters.outline, arrays.are_pytorchs

    def _call_recording(self, parameters: Parameters, stream: Any) -> Any:
        from polywell.torch.autograd import FusionNode

        outline = None

        def prepare(positions: list[int]) -> tuple[_core.Call, CallArrays]:
            nonlocal outline
            call, arrays, specialization = self._prepare(parameters, stream, gradients=positions)
            outline = specialization.results[call.pair.outputs]
            for leaf in leaves_of(outline):
                if isinstance(leaf, Argument) and leaf.position not in positions:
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
        arrays = CallArrays(parameters.arguments, self._device, stream)
        key = self._key_for(parameters, arrays)
        specialization = self._specializations.find_or_add(key)

        def trace(handles: list[_core.Tensor]) -> list[_core.Tensor]:
            with under_way(arrays.are_pytorchs), tracing_factories():
                outputs = specialization.trace(self._function, parameters, handles)
            if (after := self._key_for(parameters, arrays)) != key:
                self._specializations.follow_side_effects(key, after)
            return outputs

        device = device_named(self._device or arrays.device, self._arch)
        call = _core.Call(
            specialization.fusion, trace, arrays.shared(), device, is_for_saving, gradients
        )
        return call, arrays, specialization


def _has_only_real_arrays(parameters: Parameters) -> bool:
    """Such a call cannot be inlined, but can run, so that a trace reads numbers from its result."""
    is_traced = any(isinstance(each, Tensor) for each in parameters.constants)
    return not is_traced and any(map(is_array, parameters.arguments))


@overload
def fuse(function: Callable[..., Any], /, **options: Any) -> Fusion: ...
@overload
def fuse(**options: Any) -> Callable[[Callable[..., Any]], Fusion]: ...
def fuse(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """A decorator that makes a Fusion, with or without options."""
    return Fusion(function, **options) if function else functools.partial(Fusion, **options)
