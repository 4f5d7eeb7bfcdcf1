"""How to share, allocate and order the arrays of the libraries that a call is given."""

from __future__ import annotations

import functools
import numbers
import sys
from typing import Any, Protocol

from polywell import _core

_DLPACK_CUDA = (2, 13)  # Device memory and managed memory.
_DLPACK_VERSION = (1, 0)  # The first with a read-only flag.
_DLPACK_UNORDERED = -1
_LEGACY_STREAM = 1  # CUDA's other handle for the stream 0, and DLPack's only one.


@functools.cache
def device_named(name: str, arch: str = "") -> _core.Device:
    return _core.Device.named(name, arch)


def synchronize(device: object = None) -> None:
    """Waits for a GPU's work, then raises if a kernel met an index outside its axis.

    `device` is a name such as "cuda:1", or a torch.device. By default, and for "cuda", it means
    every GPU that Polywell has run on.
    """
    _core.synchronize(
        None if device is None or str(device) == "cuda" else device_named(str(device))
    )


def is_array(value: Any) -> bool:
    return hasattr(value, "__dlpack__")


def is_torch_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def records_gradients(arguments: list[Any]) -> bool:
    """Whether PyTorch would, for a result of the first array's library."""
    torch = sys.modules.get("torch")
    return (
        torch is not None
        and torch.is_grad_enabled()
        and any(isinstance(each, torch.Tensor) and each.requires_grad for each in arguments)
        and is_torch_tensor(next(filter(is_array, arguments)))
    )


def is_immutable(array: Any) -> bool:
    """Whether `array += 1` makes a new array, as in JAX."""
    return not hasattr(array, "__iadd__") and hasattr(array, "__add__")


class Library(Protocol):
    @property
    def device(self) -> str:
        """Where the arrays are: "cpu" or "cuda:N"."""

    def current_stream(self) -> int:
        """On that GPU."""

    def run(self, call: _core.Call, stream: int | None, key: Any) -> list[Any]:
        """Queues the call, and returns its outputs as this library's arrays."""


class ArrayApiLibrary:
    """NumPy, CuPy, JAX, and anything else with `__dlpack__`."""

    def __init__(self, example: Any) -> None:
        self.device = "cpu" if example is None else _device_of(example)
        self._example = example
        self._namespace = _namespace_of(example)

    def current_stream(self) -> int:
        if self._namespace.__name__ != "cupy":
            return 0
        with self._example.device:
            return self._namespace.cuda.get_current_stream().ptr

    def run(self, call: _core.Call, stream: int | None, key: Any) -> list[Any]:
        def allocate(dtype: _core.DType, sizes: list[int], strides: list[int]) -> object:
            return _core.empty(dtype, sizes, strides, device_named(self.device))

        if stream is not None and _core.is_capturing(device_named(self.device), stream):
            raise _core.Error(
                "only a call whose first array is a PyTorch tensor can be captured in a CUDA "
                "graph; with other arrays a call waits for its stream"
            )
        outputs = call.run(allocate, lambda array: array, stream or 0, key, wait=True)
        return [self._namespace.from_dlpack(output) for output in outputs]


class CallArrays:
    """The arguments of one call. Its results belong to the library of the first array."""

    def __init__(
        self, arguments: list[Any], device: str | None, stream: Any, like: Any = None
    ) -> None:
        """With `like`, they belong to that array's library."""
        self._arguments = arguments
        arrays = [argument for argument in arguments if is_array(argument)]
        if not arrays and device and device.startswith("cuda"):
            raise _core.Error("a fusion without array arguments cannot return CUDA arrays")
        self._library = _library_of(arrays[0] if arrays and like is None else like)
        self._tensors = {k: each for k, each in enumerate(arguments) if is_torch_tensor(each)}
        self._has_other_arrays = len(self._tensors) < len(arrays)
        self.are_pytorchs = type(self._library) is not ArrayApiLibrary
        self.device = self._library.device
        self._stream: int | None = None  # Unless the arrays are on a GPU.
        if self.device.startswith("cuda"):
            self._stream = self._library.current_stream() if stream is None else _handle_of(stream)

    def shared(self) -> list[Any]:
        """The arguments, in forms from which DLPack reads the arrays."""
        shared = list(self._arguments)
        if self._has_other_arrays and self._stream is not None:
            for position, each in enumerate(shared):
                if is_array(each) and position not in self._tensors:
                    shared[position] = self._export(each)
        if self._tensors:
            from polywell.torch.lending import LentTensors

            self._lent = LentTensors(self._tensors)
            for position, capsule in self._lent.capsules():
                shared[position] = capsule
        return shared

    def run(self, call: _core.Call, key: Any = None) -> list[Any]:
        """`key` is an array with the seed and the offset of the call's random numbers."""
        if self._tensors:
            self._lent.prepare(call.updated(), self._stream)
        outputs = self._library.run(call, self._stream, key)
        # Nothing tells another library that its memory is in use, so the call must finish first.
        if self._has_other_arrays and self._stream is not None and not self._is_captured():
            _core.synchronize_stream(device_named(self.device), self._stream)
        return outputs

    def _is_captured(self) -> bool:
        return _core.is_capturing(device_named(self.device), self._stream or 0)

    def _export(self, array: Any) -> Any:
        """Has the array's library order the call's stream after the work that produces it."""
        if _device_of(array) != self.device:
            return array
        # A capture cannot wait for work outside it.
        stream = _DLPACK_UNORDERED if self._is_captured() else self._stream or _LEGACY_STREAM
        try:
            return array.__dlpack__(stream=stream, max_version=_DLPACK_VERSION)
        except TypeError:  # As DLPack prescribes for a library from before its version 1.
            return array.__dlpack__(stream=stream)


def _handle_of(stream: Any) -> int:
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, numbers.Integral) or int(handle) < 0:
        raise _core.Error(f"stream= takes a stream of PyTorch or CuPy, or a handle, not {stream!r}")
    return 0 if handle == _LEGACY_STREAM else int(handle)


def _device_of(array: Any) -> str:
    kind, index = array.__dlpack_device__()
    return f"cuda:{index}" if kind in _DLPACK_CUDA else "cpu"


def _namespace_of(array: Any) -> Any:
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    home = sys.modules.get(type(array).__module__.partition(".")[0])
    return home if hasattr(home, "from_dlpack") else __import__("numpy")


def _library_of(array: Any) -> Library:
    if is_torch_tensor(array):
        from polywell.torch.tensors import TorchLibrary

        return TorchLibrary(array.device)
    return ArrayApiLibrary(array)
